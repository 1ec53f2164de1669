import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from tests.toolbox.recorded import assert_fields, assert_replayed, assert_same, network, recording

QUIET = {"seed": 0, "verbose": False}
X = np.random.default_rng(0).random((2, 7, 8, 10))
LAYER = {"outputmaps": 3, "inputkernel": 3, "scale": 2}


@pytest.mark.parametrize("case", ["cae_pool", "cae_nopool_2ch"])
def test_every_step_matches_the_original(case, device):
    file, cae, losses = recording(case), network(case), []
    for x in [file["x"], *file["xs"]]:
        passed = dl.caebp(dl.caedown(dl.caeup(cae, x, device=device), device=device), x, device=device)
        cae = dl.caeapplygrads(passed, device=device)
        if not losses:
            assert_fields(passed, file["net_bp"], "i a o e L od ad dc db dok dik")
            assert_fields(dl.caebbp(passed, device=device), file["net_bbp"], "odd add ddc ddb ddok ddik")
            assert_fields(cae, file["net_1"], "ik ok b c vik vok vb vc sv")
        losses.append(passed.L)
    assert_fields(cae, file["net_n"], "ik ok b c sv")
    assert_same(losses, file["losses"])

    x = np.concatenate([file["x"], *file["xs"]], axis=1)
    trained = dl.caetrain(network(case), x, batchsize=x.shape[1] // 4, rounds=4, shuffle=False, device=device, **QUIET)
    assert_fields(trained, file["net_n"], "ik ok b c")
    assert_same(trained.rL, [losses[0], *losses])


def test_the_edge_mask_is_the_originals():
    file = recording("cae_pool")
    assert_same(dl.scaesetup([LAYER], file["x"], dtype=float).cae[0].edgemask, file["net0"]["edgemask"][0])


@settings(max_examples=12)
@given(*[st.integers(1, 2)] * 4, st.integers(1, 3), st.integers(1, 3))
def test_gradients_agree_with_differences(channels, maps, count, scale, h, w):
    x, y = np.random.default_rng(h).random((2, channels, count, 9 - h, 11 - w))
    cae = dl.scaesetup([{"outputmaps": maps, "inputkernel": (h, w), "scale": scale}], x, seed=w).cae[0]
    assert dl.caenumgradcheck(cae, x, y) < 1e-6


def test_every_layer_of_a_stack_learns_alike_on_every_device(device):
    scae = dl.scaesetup([LAYER | {"noise": 0.2}, LAYER], X, seed=0, dtype=np.float64)
    ours, plain = (dl.scaetrain(scae, X, batchsize=3, rounds=20, device=d, **QUIET) for d in (device, "numpy"))
    for cae, other in zip(ours.cae, plain.cae, strict=True):
        assert len(cae.rL) == 21 and cae.rL[-6:].mean() < cae.rL[:6].mean()
        assert_same(cae.ik, other.ik)


def test_the_steps_are_replayed():
    scae = dl.scaesetup([LAYER | {"noise": 0.2}, LAYER], X, seed=0)
    assert_replayed(lambda: dl.scaetrain(scae, X, batchsize=1, rounds=10, device="cpu", **QUIET))


def test_a_flat_block_has_one_winner_and_one_image_works():
    cae = dl.scaesetup([LAYER], X[0], seed=0).cae[0]
    assert np.count_nonzero(dl.caeup(cae, np.zeros((8, 10))).a) == 3 * 5 * 6
    assert cae.plot_kernels().axes and cae.plot_reconstructions(X[0]).axes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.scaesetup([LAYER | {"outputkernel": 2}], X), r"layers\[0\].*outputkernel equals"),
        (lambda: dl.scaesetup([LAYER | {"scale": 4}], X), "does not divide maps of 10x12"),
        (lambda: dl.scaesetup([LAYER | {"inputkernel": 5}], X), "leaves nothing"),
        (lambda: dl.scaesetup([LAYER | {"inputkernel": (2, 3, 3)}], X), r"\(1, rows, columns\)"),
        (lambda: dl.scaesetup([LAYER | {"nois": 0}], X), "Did you mean 'noise'"),
        (lambda: dl.scaesetup([LAYER], np.zeros((8, 8, 100))), "samples first"),
        (lambda: dl.scaetrain(dl.scaesetup([LAYER], X), 255 * X), "Divide pixels"),
        (lambda: dl.scaetrain(dl.scaesetup([LAYER], X), X[0]), "2 channel"),
    ],
)
def test_bad_input_is_named_with_its_fix(call, message):
    with pytest.raises(ValueError, match=message):
        call()
