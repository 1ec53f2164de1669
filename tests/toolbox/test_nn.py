import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn.toolbox.nn import nnbp, nnchecknumgrad
from tests.toolbox.recorded import FOLDER, assert_fields, assert_replayed, assert_same, network, recording, replaced

CASES = sorted(path.stem for path in FOLDER.glob("nn_*.mat"))
QUIET = {"seed": 0, "verbose": False}
rng = np.random.default_rng(0)
X, LABELS = rng.random((23, 9)), np.arange(23) % 3
Y = np.eye(3)[LABELS]


def assert_lists(nn, struct, names):
    for name in names.split():
        for ours, theirs in zip(getattr(nn, name), struct[name], strict=True):
            if ours is not None:
                assert_same(ours, theirs, name)


@pytest.mark.parametrize("case", CASES)
def test_every_step_matches_the_original(case, device):
    file, nn, losses = recording(case), network(case), []
    batches = zip([file["x"], *file["xs"]], [file["y"], *file["ys"]], file.get("masks", [None] * 4), strict=True)
    for x, y, masks in batches:
        passed = dl.nnbp(dl.nnff(nn, x, y, masks=masks, device=device), device=device)
        nn = dl.nnapplygrads(passed, device=device)
        if not losses:
            assert_lists(passed, file["net_bp"], "a p dW")
            assert_fields(passed, file["net_bp"], "e L")
            assert_lists(nn, file["net_1"], "W vW")
        losses.append(passed.L)
    assert_lists(nn, file["net_n"], "W vW p")
    assert_same(losses, file["losses"])

    x, y = np.concatenate(file["xs"]), np.concatenate(file["ys"])
    assert_same(dl.nnoutput(nn, x, device=device), file["out"])
    assert list(dl.nnpredict(nn, x, device=device) + 1) == list(file["labels"].ravel())
    er, bad = dl.nntest(nn, x, y, device=device)
    assert (er, list(bad + 1)) == (file["er"].item(), list(file["bad"].ravel()))
    loss = dl.nneval(nn, None, file["x"], file["y"], x, y, device=device)
    for name in ("train", "val"):
        for field, theirs in file["loss_eval"][name].items():
            assert_same(getattr(getattr(loss, name), field), theirs.ravel())


@pytest.mark.parametrize("case", [case for case in CASES if case != "nn_dropout"])
def test_training_matches_the_original(case, device):
    file = recording(case)
    options = {name: value.item() for name, value in file["opts"].items()}
    nn, L = dl.nntrain(network(case), file["x"], file["y"], **options, **QUIET, device=device)
    assert_lists(nn, file["net_train"], "W vW p")
    assert_fields(nn, file["net_train"], "learningRate")
    assert_same(L, file["L_train"])


@pytest.mark.parametrize("output", ["sigm", "linear", "softmax"])
@pytest.mark.parametrize(("activation", "sparsity"), [("tanh_opt", 0), ("sigm", 0), ("sigm", 0.1)])
def test_gradients_agree_with_differences(activation, sparsity, output):
    @given(st.lists(st.integers(2, 3), min_size=2, max_size=4), st.integers(1, 4), st.sampled_from([0, 0.4]))
    def check(size, count, dropout):
        settings = {"activation_function": activation, "nonSparsityPenalty": sparsity, "dropoutFraction": dropout}
        nn, rng = dl.nnsetup(size, output=output, seed=count, **settings), np.random.default_rng(count)
        nn.p = [None, *(rng.uniform(0.1, 0.9, units) for units in size[1:])]
        x, y = rng.normal(size=(count, size[0])), rng.dirichlet(np.ones(size[-1]), count)
        assert dl.nnchecknumgrad(nn, x, y, device="numpy") < 1e-6

    check()


@given(st.integers(0, 1000), st.floats(0.01, 1))
def test_the_l2_step_descends_the_penalised_loss_and_spares_the_biases(seed, penalty):
    nn = dl.nnsetup([9, 4, 3], weightPenaltyL2=penalty, learningRate=1, momentum=0, seed=seed, dtype=np.float64)
    direction = [np.random.default_rng(seed).normal(size=W.shape) for W in nn.W]

    def penalised(h):
        moved = nn.copy()
        moved.W = [W + h * D for W, D in zip(nn.W, direction, strict=True)]
        return dl.nnff(moved, X, Y).L + penalty / 2 * sum((W[:, 1:] ** 2).sum() for W in moved.W)

    after = dl.nnapplygrads(dl.nnbp(dl.nnff(nn, X, Y)))
    slope = sum(((W - new) * D).sum() for W, new, D in zip(nn.W, after.W, direction, strict=True))
    assert slope == pytest.approx((penalised(1e-6) - penalised(-1e-6)) / 2e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "settings"),
    [
        ("[:, 1:]", "[:, :-1]", {}),
        ('if "dropOutMask" in nn.values()', "if False", {"dropoutFraction": 0.5}),
        ("if nn.nonSparsityPenalty:", "if False:", {"nonSparsityPenalty": 0.01, "activation_function": "sigm"}),
    ],
)
def test_planted_mistakes_fail_the_check(monkeypatch, old, new, settings):
    nn = dl.nnsetup([9, 4, 3], seed=0, **settings)
    dl.nnchecknumgrad(dl.nnbp(dl.nnff(nn, X, Y, seed=0)), X, Y)
    monkeypatch.setattr(nnchecknumgrad, "nnbp", replaced(nnbp, old, new, "nnbp"))
    with pytest.raises(dl.WrongGradient, match=r"W\[0\]"):
        dl.nnchecknumgrad(nn, X, Y)


EVERYTHING = {"activation_function": "sigm", "output": "softmax", "learningRate": 0.1, "scaling_learningRate": 0.9}
EVERYTHING |= {"dropoutFraction": 0.3, "inputZeroMaskedFraction": 0.2, "weightPenaltyL2": 0.01}
EVERYTHING |= {"nonSparsityPenalty": 0.001, "seed": 0, "dtype": np.float64}


@pytest.mark.parametrize("batchsize", [1, 5, 100])
def test_every_device_trains_alike_with_all_regularisers(device, batchsize):
    nn = dl.nnsetup([9, 5, 4, 3], **EVERYTHING)
    options = {"batchsize": batchsize, "numepochs": 4} | QUIET
    (ours, L), (plain, plain_L) = (dl.nntrain(nn, X, LABELS, X, Y, **options, device=d) for d in (device, "numpy"))
    assert_same(L, plain_L)
    assert_same(ours.loss.val.e, plain.loss.val.e)
    assert_same(ours.loss.val.e[-1], dl.nneval(ours, None, X, Y).train.e)
    assert len(ours.loss.train.e_frac) == 4 and "loss" not in nn.values()


def test_the_steps_are_replayed():
    nn = dl.nnsetup([9, 5, 4, 3], **EVERYTHING)
    assert_replayed(lambda: dl.nntrain(nn, X, Y, batchsize=2, device="cpu", **QUIET))


def test_dropout_drops_its_fraction_and_testing_changes_nothing():
    nn = dl.nnsetup([9, 500, 3], **EVERYTHING)
    assert dl.nnff(nn, X, seed=0).dropOutMask[1].mean() == pytest.approx(0.7, abs=0.02)
    nn.testing = True
    assert not dl.nnff(nn, X).p[1].any()


def test_input_masking_zeroes_its_fraction_of_inputs_but_no_target():
    nn = dl.nnsetup([100, 100], output="linear", inputZeroMaskedFraction=0.3, learningRate=0)
    nn.W[0] = np.eye(100, 101, 1)
    x = np.ones((200, 100))
    assert dl.nntrain(nn, x, x, **QUIET)[1].mean() == pytest.approx(30 / 2, rel=0.05)


def test_the_softmax_loss_stays_finite_when_a_probability_underflows(device):
    nn = dl.nnsetup([1, 2], output="softmax")
    nn.W[0] = np.array([[0, 1000], [0, -1000]])
    assert dl.nnff(nn, [1.0], 1, device=device).L == 2000


def test_one_sample_and_bytes_work():
    pixels = (255 * X).astype(np.uint8)
    nn = dl.nnsetup([9, 4, 9], seed=0)
    one, _ = dl.nntrain(nn, X[0], X[0], **QUIET)
    np.testing.assert_allclose(dl.nnoutput(one, X[3])[0], dl.nnoutput(one, X)[3], atol=1e-6)
    for y in (pixels, pixels.copy()):
        wanted = dl.nntrain(nn, pixels / 255, pixels / 255, **QUIET)[1]
        np.testing.assert_allclose(dl.nntrain(nn, pixels, y, **QUIET)[1], wanted, rtol=1e-5)


NET = dl.nnsetup([9, 4, 3], seed=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.nntrain(NET, X.T, Y), r"transposed: pass x\.T"),
        (lambda: dl.nntrain(NET, X, Y.T), r"Pass y\.T"),
        (lambda: dl.nntrain(NET, X[:, :8], Y), r"\(N, 9\).*with 8 units"),
        (lambda: dl.nntrain(NET, X, Y[:, :2]), "as many outputs"),
        (lambda: dl.nntrain(NET, X.reshape(-1, 3, 3), Y), r"reshape\(-1, 9\)"),
        (lambda: dl.nntrain(NET, X, None), "y must hold"),
        (lambda: dl.nntrain(NET, X, Y, X), "both val_x and val_y"),
        (lambda: dl.nntrain(NET, X, Y, X.T, Y), "In the validation data"),
        (lambda: dl.nntest(dl.nntrain(NET, X, Y, **QUIET), X, Y), "nn, L = "),
        (lambda: dl.nntest(dl.nntrain(NET, X, Y, **QUIET)[0], 255 * X, Y), "Divide by 255"),
        (lambda: dl.nntrain(dl.nnsetup([9, 3], output="softmax"), X, 2 * Y), "sum to 1"),
        (lambda: dl.nnsetup([9]), "2 or more"),
        (lambda: dl.nnsetup([9, 0, 3]), "Each of size"),
        (lambda: dl.nnsetup([9, 3], learning_rate=1), "Did you mean 'learningRate'"),
        (lambda: dl.nnsetup([9, 4, 3], nonSparsityPenalty=1), 'to "sigm"'),
        (lambda: setattr(NET, "dropout_fraction", 0.5), "Did you mean 'dropoutFraction'"),
        (lambda: setattr(NET, "dropoutFraction", 1), "below 1"),
        (lambda: setattr(NET, "output", "sigmoid"), "Did you mean 'sigm'"),
        (lambda: dl.nnbp(dl.nnff(NET, X)), "nnff, given y, fills it"),
    ],
)
def test_bad_input_is_named_with_its_fix(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        call()


def test_unreachable_targets_are_refused_and_divergence_stops():
    with pytest.raises(ValueError, match='"linear"'):
        dl.nntrain(NET, X, 5 * Y, **QUIET)
    with pytest.raises(dl.Diverged, match="Lower learningRate"):
        dl.nntrain(dl.nnsetup([9, 30, 3], output="linear", seed=0), X, Y, batchsize=1, numepochs=9, **QUIET)


def test_the_pictures_are_drawn():
    nn, _ = dl.nntrain(dl.nnsetup([9, 4, 3], output="softmax", seed=0), X, Y, X, Y, numepochs=2, plot=True, **QUIET)
    assert len(nn.plot_loss().axes[0].lines) == 2 and nn.plot_weights().axes
    with pytest.raises(ValueError, match="size="):
        nn.plot_weights(size=(2, 2))


def test_outputs_stuck_at_zero_are_reported():
    x, y, _, _ = (part[:2000] for part in dl.datasets.mnist(layout="nn", dtype=np.uint8))
    with pytest.warns(UserWarning, match="of the 10 outputs are stuck near 0.*Lower learningRate") as caught:
        dl.nntrain(dl.nnsetup([784, 100, 10], learningRate=2, seed=0), x, y, **QUIET)
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="of the 784 outputs are stuck near 0.*Lower learningRate"):
        dl.saetrain(dl.saesetup([784, 100], activation_function="tanh_opt", learningRate=2, seed=0), x, **QUIET)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_learn_from_pixels_and_from_z_scores(seed):
    pixels, y, _, _ = (part[:10_000] for part in dl.datasets.mnist(layout="nn", dtype=np.uint8))
    options = {"seed": seed, "verbose": False}
    for x in (pixels, dl.zscore(pixels)[0]):
        for settings in ({}, {"output": "softmax"}, {"activation_function": "sigm"}):
            nn, _ = dl.nntrain(dl.nnsetup([784, 100, 10], seed=seed, **settings), x, y, numepochs=2, **options)
            assert dl.nntest(nn, x, y)[0] < 0.15, settings

    rows = pixels / np.float32(255)
    for ae in dl.saetrain(dl.saesetup([784, 100, 50], seed=seed), rows, numepochs=3, **options).ae:
        assert np.mean((dl.nnoutput(ae, rows) - rows) ** 2) < 0.5 * rows.var(axis=0).mean()
        rows = dl.nnoutput(ae, rows, layer=1)


def test_only_sigmoid_units_start_larger_and_faster_and_a_given_rate_is_obeyed():
    tanh, sigm = (dl.nnsetup([9, 4, 3], activation_function=kind, seed=0) for kind in ("tanh_opt", "sigm"))
    assert (tanh.learningRate, sigm.learningRate) == (0.2, 1)
    assert 0.9 < abs(tanh.W[0]).max() / np.sqrt(6 / 13) <= 1
    assert (sigm.W[0] == 4 * tanh.W[0]).all() and (sigm.W[1] == tanh.W[1]).all()
    assert dl.nnsetup([9, 4, 3], activation_function="sigm", learningRate=0.2).learningRate == 0.2
