import itertools
import signal

import numpy as np
import pytest

import deeplearn as dl
from tests.toolbox.recorded import assert_fields, assert_replayed, assert_same, network, recording

QUIET = {"seed": 0, "verbose": False}
X = np.random.default_rng(0).random((23, 9))
RBM_FIELDS = "W b c vW vb vc"


def test_a_stack_of_autoencoders_matches_the_original(device):
    file, sae = recording("sae"), network("sae")
    x = file["x"]
    for ae, codes in zip(sae.ae, file["codes"], strict=True):
        x = dl.nnoutput(ae, x, layer=1, device=device)
        assert_same(x, codes)
    sae = dl.saetrain(sae, file["x"], batchsize=6, numepochs=4, device=device, **QUIET)
    for ae, theirs in zip(sae.ae, file["net_train"]["ae"], strict=True):
        for ours, wanted in zip(ae.W + ae.vW, theirs["W"] + theirs["vW"], strict=True):
            assert_same(ours, wanted)


def test_an_unfolded_stack_computes_its_codes():
    sae = dl.saetrain(dl.saesetup([9, 6, 4], activation_function="sigm", seed=0), X, batchsize=5, **QUIET)
    codes = dl.nnoutput(sae.ae[1], dl.nnoutput(sae.ae[0], X, 1), 1)
    np.testing.assert_allclose(dl.nnoutput(dl.saeunfoldtonn(sae), X), codes, atol=1e-6)
    np.testing.assert_allclose(dl.nnoutput(dl.saeunfoldtonn(sae, 3), X, 2), codes, atol=1e-6)
    assert not np.shares_memory(dl.saeunfoldtonn(sae, 3).W[0], sae.ae[0].W[0])


def test_an_rbm_matches_the_original(device):
    file, rbm = recording("rbm"), network("rbm")
    assert_same(dl.rbmup(rbm, file["x"], device=device), file["up"])
    assert_same(dl.rbmdown(rbm, file["h"], device=device), file["down"])
    for step, (x, u_h, u_v) in enumerate(zip([file["x"], *file["xs"]], file["u_h"], file["u_v"], strict=True)):
        rbm = dl.rbmstep(rbm, x, u_h=u_h, u_v=u_v, device=device)
        assert_fields(rbm, file["net_1"], RBM_FIELDS if step == 0 else "")
    assert_fields(rbm, file["net_n"], RBM_FIELDS)


def test_a_dbn_matches_the_original(device, monkeypatch):
    file = recording("dbn")
    draws = iter(
        [u for hs, vs in zip(file["u_h"], file["u_v"], strict=True) for us in zip(hs, vs, strict=True) for u in us]
    )
    monkeypatch.setattr(dl.ops, "uniform", lambda *_: next(draws).T)
    dbn = dl.dbnsetup([6, 4], file["x"], alpha=1, momentum=0.5, dtype=np.float64)
    dbn = dl.dbntrain(dbn, file["x"], batchsize=6, numepochs=5, shuffle=False, device="numpy", **QUIET)
    x = file["x"]
    for rbm, theirs, up in zip(dbn.rbm, file["net_train"]["rbm"], file["ups"], strict=True):
        assert_fields(rbm, theirs, RBM_FIELDS)
        x = dl.rbmup(rbm, x, device=device)
        assert_same(x, up)
    for rbm, down in zip(dbn.rbm[::-1], file["downs"][::-1], strict=True):
        x = dl.rbmdown(rbm, x, device=device)
        assert_same(x, down)

    for ours, theirs in zip(dl.dbnunfoldtonn(dbn).W, file["nn_headless"]["W"], strict=True):
        assert_same(ours, theirs)
    nn = dl.dbnunfoldtonn(dbn, 3)
    nn.W[2] = file["nn_unfolded"]["W"][2]
    assert_same(dl.nnoutput(nn, file["x"], device=device), file["out"])


PATTERNS = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1, 0, 1, 0, 1, 0]], float)
STATES = np.array(list(itertools.product([0, 1], repeat=6)), float)


def log_probabilities(rbm, v):
    """Exact: the hidden units are summed out, and all 64 visible states are counted."""

    def unnormalised(v):
        return v @ rbm.b + np.logaddexp(0, v @ rbm.W.T + rbm.c).sum(axis=1)

    return unnormalised(v) - np.logaddexp.reduce(unnormalised(STATES))


@pytest.mark.parametrize("seed", range(3))
def test_training_raises_the_exact_likelihood(seed):
    x = np.tile(PATTERNS, (100, 1))
    rbm = dl.dbnsetup([4], x, alpha=0.1).rbm[0]
    likelihoods = [log_probabilities(rbm, PATTERNS).mean()]
    for epochs in (10, 90):
        rbm = dl.rbmtrain(rbm, x, batchsize=10, numepochs=epochs, seed=seed, verbose=False)
        likelihoods.append(log_probabilities(rbm, PATTERNS).mean())
    assert likelihoods == sorted(likelihoods) and likelihoods[0] == pytest.approx(-np.log(64))
    assert likelihoods[-1] > -np.log(6)  # a perfect model has -ln 3


def test_gibbs_samples_follow_the_exact_distribution(device):
    rbm, rng = dl.dbnsetup([3], PATTERNS).rbm[0], np.random.default_rng(0)
    rbm.W, rbm.b, rbm.c, rbm.trained = rng.normal(size=(3, 6)), rng.normal(size=6), rng.normal(size=3), True
    p, exact = dl.dbnsample(rbm, 4000, steps=30, seed=0, device=device), np.exp(log_probabilities(rbm, STATES))
    np.testing.assert_allclose(p.mean(axis=0), exact @ STATES, atol=0.02)
    assert (p[:, 0] * p[:, 1]).mean() == pytest.approx(exact @ (STATES[:, 0] * STATES[:, 1]), abs=0.02)


def test_every_device_runs_the_same_gibbs_chain(device):
    rbm, rng = dl.dbnsetup([3], PATTERNS, dtype=np.float64).rbm[0], np.random.default_rng(0)
    rbm.W, rbm.trained, start = rng.normal(size=(3, 6)), True, rng.random((20, 6))
    given, plain = start.copy(), dl.dbnsample(rbm, start, steps=12, seed=0, device="numpy")
    np.testing.assert_allclose(dl.dbnsample(rbm, start, steps=12, seed=0, device=device), plain, atol=1e-12)
    assert not np.allclose(dl.dbnsample(rbm, start, steps=13, seed=0, device=device), plain)
    np.testing.assert_array_equal(start, given)


@pytest.mark.parametrize("count", [1, 1024, 1025])
def test_rbmup_follows_its_formula_for_few_rows_and_for_many(device, count):
    rbm, rng = dl.dbnsetup([3], PATTERNS).rbm[0], np.random.default_rng(0)
    rbm.W, pixels = rng.normal(size=(3, 6)), rng.integers(0, 256, (count, 6), np.uint8)
    for v in pixels, pixels / 255, pixels / np.float32(255):
        np.testing.assert_allclose(dl.rbmup(rbm, v, device=device), dl.sigm(pixels / 255 @ rbm.W.T), atol=1e-6)


@pytest.mark.parametrize("batchsize", [1, 5, 100])
def test_every_device_trains_a_dbn_alike_at_any_batch_size(device, batchsize):
    dbn = dl.dbnsetup([5, 4], X, alpha=0.1, momentum=0.5, dtype=np.float64)
    ours, plain = (dl.dbntrain(dbn, X, batchsize=batchsize, numepochs=3, device=d, **QUIET) for d in (device, "numpy"))
    assert_same(ours.rbm[1].W, plain.rbm[1].W)
    assert len(set(ours.rbm[0].b)) == 9 and not dbn.rbm[0].W.any()


def test_the_steps_are_replayed():
    assert_replayed(lambda: dl.dbntrain(dl.dbnsetup([5], X), X, batchsize=2, device="cpu", **QUIET))


def test_ctrl_c_keeps_the_whole_stack(monkeypatch):
    tally = dl.ops.tally

    def press_in_the_second_rbm(log, clock, values, samples):
        tally(log, clock, values, samples)
        if next(steps) == 5:
            signal.raise_signal(signal.SIGINT)

    steps = itertools.count()
    monkeypatch.setattr(dl.ops, "tally", press_in_the_second_rbm)
    with pytest.raises(KeyboardInterrupt):
        dl.dbntrain(dl.dbnsetup([5, 4, 3], X), X, batchsize=5, device="numpy", **QUIET)
    assert [rbm.trained for rbm in dl.interrupted().rbm] == [True, True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.dbntrain(dl.dbnsetup([5], X), 255 * X), r"0\.\.1.*Divide pixels by 255"),
        (lambda: dl.dbntrain(dl.dbnsetup([5], X), X - 0.5), "z-score"),
        (lambda: dl.dbntrain(dl.dbnsetup([5], X), X.T), "transposed"),
        (lambda: dl.rbmdown(dl.dbnsetup([5], X).rbm[0], X), r"h must be \(N, 5\)"),
        (lambda: dl.rbmtrain(dl.dbnsetup([5], X), X), "kind RBM, but it is a DBN"),
        (lambda: dl.dbnsetup([], X), "1 or more"),
        (lambda: dl.saetrain(dl.saesetup([8, 4]), X), "with 9 units"),
        (lambda: dl.saeunfoldtonn(dl.saesetup([9, 4], activation_function="tanh_opt")), "outputsize"),
        (lambda: setattr(dl.saesetup([9, 4]), "learningRate", 1), "'ae'"),
    ],
)
def test_bad_input_is_named_with_its_fix(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        call()


def test_the_pictures_are_drawn():
    dbn = dl.dbntrain(dl.dbnsetup([5, 4], X), X, **QUIET)
    for stack in (dbn, dl.saetrain(dl.saesetup([9, 4]), X[0], **QUIET)):
        assert stack.plot_weights().axes and stack.plot_reconstructions(X, count=3).axes
    assert dbn.plot_samples(4, steps=2).axes
