import functools
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import ops
from deeplearn.classifiers.mlp import ACTIVATIONS, Perceptron
from deeplearn.classifiers.scaling import ZScore

mlp = functools.partial(dl.mlp, seed=0, verbose=False)


@given(st.tuples(*[st.integers(1, 4)] * 4), st.sampled_from(ACTIVATIONS), st.integers(0, 99))
def test_gradients_agree_with_finite_differences(sizes, activation, seed):
    (F, U, K, N), rng = sizes, np.random.default_rng(seed)
    net = Perceptron(*(rng.normal(size=shape) for shape in [(U, F), U, (K, U), K]), activation)
    x, dz2 = rng.normal(size=(F, N)), rng.normal(size=(K, N))
    with ops.using("numpy"):
        for w, dw in zip(net.arrays.values(), net.backward(x, net.forward(x)[0], dz2), strict=True):
            for place in np.ndindex(w.shape):
                w[place] += 1e-6
                above = net.forward(x)[1]
                w[place] -= 2e-6
                below = net.forward(x)[1]
                w[place] += 1e-6
                assert np.sum(dz2 * (above - below)) / 2e-6 == pytest.approx(dw[place], abs=1e-6)


def test_two_steps_follow_the_equations(fruit, device):
    x, labels = fruit
    start = mlp(x, labels, iters=1, dtype=np.float64, device="numpy")
    p = mlp(x, labels, init=start, iters=2, tsfrac=0, device=device)
    z, t = start[0].apply(x).T, labels == start.classes[:, None]
    w, m = list(start[1].arrays.values()), [0] * 4
    for _ in range(2):
        z1 = w[0] @ z + w[1][:, None]
        h = np.where(z1 > 0, z1, np.expm1(z1))
        e = np.exp(w[2] @ h + w[3][:, None])
        dz2 = (e / e.sum(axis=0) - t) / len(x)
        dz1 = w[2].T @ dz2 * np.where(z1 > 0, 1, h + 1)
        g = [dz1 @ z.T + 3e-4 * w[0], dz1.sum(axis=1), dz2 @ h.T + 3e-4 * w[2], dz2.sum(axis=1)]
        shrink = min(1, 0.25 / np.sqrt(sum(np.sum(part**2) for part in g)))
        m = [0.8 * old + 0.3 * shrink * part for old, part in zip(m, g, strict=True)]
        w = [old - change for old, change in zip(w, m, strict=True)]
    for got, wanted in zip(p[1].arrays.values(), w, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-9)


def test_the_defaults_learn_the_toy_set(fruit, device):
    p = mlp(*fruit, device=device)
    x, labels = dl.datasets.fruit(1300, seed=1)
    assert np.mean(p.classify(x, device=device) == labels) > 0.93
    assert (p.result.units, p.result.rate, p.result.momentum, p.result.iters[-1]) == (10, 0.3, 0.8, 1000)


def test_the_network_of_least_validation_error_is_returned(fruit):
    x, labels = dl.datasets.fruit(30, seed=2)
    p = mlp(x, labels, validation=fruit, test_each=7, iters=500)
    r = p.result
    assert r.iters.tolist() == [*range(7, 500, 7), 500] and len(r.Etr) == len(r.Ets) == len(r.iters)
    assert r.bestiter == r.iters[r.Ets.argmin()] < 500 and r["bestEts"] == r.Ets.min()
    for (rows, truth), error in ((fruit, r.bestEts), ((x, labels), r.Etr[r.Ets.argmin()])):
        assert np.mean((p.predict(rows) - (truth[:, None] == p.classes)) ** 2) == pytest.approx(error, rel=1e-4)


def test_init_keeps_its_scaling_and_its_held_out_rows_and_is_not_changed(fruit):
    x, labels = fruit
    first = mlp(x, labels, iters=10)
    before = first.predict(x)
    assert mlp(x, labels, init=first, iters=1, rate=0, seed=9).result.bestEts == pytest.approx(first.result.bestEts)
    further = mlp(x + 1, labels, init=first, iters=100)
    assert np.array_equal(further[0].mean, first[0].mean) and not np.shares_memory(further[0].mean, first[0].mean)
    assert further.result.bestEts < first.result.bestEts
    assert np.array_equal(first.predict(x), before)


def test_scale_false_leaves_the_scaling_out(fruit):
    p = mlp(*fruit, scale=False, iters=300)
    assert len(p) == 2 and np.mean(p.classify(fruit[0]) == fruit[1]) > 0.9


def test_steps_are_replayed(fruit):
    mlp(*fruit, iters=100, device="cpu")
    assert dl.replay_status() == "The steps were replayed."


def test_ctrl_c_leaves_a_pipeline(fruit, monkeypatch):
    backward = Perceptron.backward
    monkeypatch.setattr(Perceptron, "backward", lambda *args: signal.raise_signal(signal.SIGINT) or backward(*args))
    with pytest.raises(KeyboardInterrupt, match="interrupted"):
        mlp(*fruit)
    assert dl.interrupted().classify(fruit[0]).shape == (260,)


def test_the_progress_line_counts_epochs(fruit, capsys):
    mlp(*fruit, iters=35, verbose=True)
    assert "epoch 35/35" in capsys.readouterr().err


@pytest.mark.parametrize("batch", [52, 60, 200, 1000])
def test_how_often_the_error_is_measured_does_not_change_the_steps(fruit, batch):
    often, *others = (mlp(*fruit, batch=batch, iters=30, test_each=epochs).result for epochs in (1, 7, 10, 100))
    for seldom in others:
        assert np.array_equal(seldom.Etr, often.Etr[seldom.iters - 1])


def test_bad_options_are_refused(fruit):
    p = mlp(*fruit, iters=1)
    for options, message in [
        ({"init": p[:2]}, "whole pipeline"),
        ({"init": p, "units": 3}, "10 elu units"),
        ({"tsfrac": 1}, "tsfrac"),
        ({"validation": 0.2}, "pair"),
        ({"validation": (fruit[0], ["kiwi"] * 260)}, "'kiwi'"),
        ({"activation": "sigm"}, "Did you mean 'sigmoid'"),
        ({"iter": 5}, "Did you mean 'iters'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            mlp(*fruit, **options)


def test_standardising_each_batch_trains_as_a_standardised_copy_would(fruit, device, monkeypatch):
    x, labels = fruit
    by_batch = mlp(x, labels, iters=10, device=device)
    monkeypatch.setattr(ZScore, "survives_rounding", lambda *_: False)
    copied = mlp(x, labels, iters=10, device=device)
    np.testing.assert_allclose(by_batch.predict(x), copied.predict(x), atol=1e-5)
    np.testing.assert_allclose(by_batch.result.Ets, copied.result.Ets, rtol=1e-4)


def test_an_edited_backward_pass_runs_at_every_step(fruit, device, monkeypatch):
    calls, backward = [], Perceptron.backward
    monkeypatch.setattr(Perceptron, "backward", lambda *args: calls.append(1) or backward(*args))
    mlp(*fruit, iters=30, batch=104, device=device)
    assert len(calls) == 60
