"""An exploding loss is an error that leaves a usable network, and a healthy run is never taken for one."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import classifier, convnet, pictures, same_arrays, train
from tests.training.trainers import QUIET, TRAINERS, stored_arrays

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X @ [1, 2, 3]


def line(*hidden):
    return dl.Network([L.FeatureInput(3), *hidden, L.FullyConnected(1, name="fc"), L.Regression()], seed=0)


def rmse(net):
    return np.sqrt(np.mean((net.predict(X)[:, 0] - Y) ** 2))


def jump(epoch, factor):
    """A schedule that multiplies the rate from this epoch on."""
    return lambda now: factor if now >= epoch else 1


@pytest.mark.parametrize("rate", [1e7, 1e30])
@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_trainer_reports_an_explosion_and_keeps_weights_from_before_it(trainer, rate, device):
    run = trainer(rate, **QUIET | {"device": device})
    with pytest.raises(dl.Diverged, match="Lower") as caught:
        run()
    assert caught.value.__notes__ == ["dl.interrupted() gives the network so far."]
    assert max(abs(array).max() for array in stored_arrays(dl.interrupted())) < 100


@pytest.mark.parametrize("epochs", [12, 30, 1000])
def test_a_loss_that_explodes_is_an_error_while_it_is_still_finite(epochs):
    with pytest.raises(dl.Diverged, match="the loss grew"):
        train(line(), 20 * X, 20 * Y, batch_size=200, epochs=epochs)
    assert same_arrays(dl.interrupted(), line())


@pytest.mark.parametrize("factor", [1e7, 1e40])
@pytest.mark.parametrize("epochs", [1, 10])
def test_the_last_update_is_checked_too(epochs, factor, device):
    with pytest.raises(dl.Diverged, match=f"step {epochs},"):
        train(line(), X, Y, batch_size=200, epochs=epochs, schedule=jump(epochs - 1, factor), device=device)
    assert rmse(dl.interrupted()) <= rmse(line())


def test_the_last_update_of_the_toolbox_is_checked_too():
    nn = dl.nnsetup([3, 4, 1], output="linear", seed=0)
    nn.learningRate = 1e6
    with pytest.raises(dl.Diverged):
        dl.nntrain(nn, X, Y[:, None], batchsize=200, **QUIET)
    assert (dl.interrupted().W[0] == nn.W[0]).all() and not dl.interrupted().vW[0].any()


@pytest.mark.parametrize("numepochs", [4, 5, 20])
def test_the_curves_of_nntrain_end_before_the_explosion(numepochs):
    nn, y = dl.nnsetup([3, 1], output="linear", learningRate=1e-9, momentum=0, seed=0), Y[:, None]
    nn.scaling_learningRate = 5e3  # so the fourth update is the first that is too large
    with pytest.raises(dl.Diverged):
        dl.nntrain(nn, X, y, X, y, batchsize=200, numepochs=numepochs, **QUIET)
    loss = dl.interrupted().loss
    assert len(loss.train.e) == len(loss.val.e) == 3 and max(loss.train.e + loss.val.e) == loss.train.e[0]


@pytest.mark.parametrize("factor", [400, 1e5])
def test_the_network_from_before_the_explosion_is_that_of_its_step(factor, device):
    options = {"batch_size": 200, "device": device}
    with pytest.raises(dl.Diverged):
        train(line(), X, Y, epochs=500, schedule=jump(200, factor), **options)
    net = dl.interrupted()
    assert net.history.stop_reason == "diverged" and net.history.kept_step >= 100 and rmse(net) < 0.05
    assert same_arrays(net, train(line(), X, Y, epochs=net.history.kept_step, **options))


def test_batch_norm_suits_the_weights_from_before_the_explosion():
    x, labels = pictures()
    net, options = convnet(L.BatchNorm(decay=0.1)), {"batch_size": 24, "validation": (x, labels)}
    with pytest.raises(dl.Diverged):
        train(net, x, labels, epochs=60, schedule=jump(30, 1e12), **options)
    kept = dl.interrupted()
    assert same_arrays(kept, train(net, x, labels, epochs=kept.history.kept_step, **options))


def test_the_best_network_outlives_divergence():
    options = {"validation": (X, Y / 2), "keep": "best", "batch_size": 200}
    with pytest.raises(dl.Diverged):
        train(line(), X, Y, epochs=200, schedule=jump(100, 1e4), **options)
    assert same_arrays(dl.interrupted(), train(line(), X, Y, epochs=100, **options))


def test_a_best_network_that_had_already_exploded_is_not_kept():
    with pytest.raises(dl.Diverged):
        train(line(), 30 * X, 30 * Y, batch_size=50, epochs=30, validation=(X, Y), keep="best")
    assert same_arrays(dl.interrupted(), line())


def test_a_callback_that_ends_the_run_does_not_hide_an_explosion():
    with pytest.raises(dl.Diverged):
        train(line(), X, Y, batch_size=200, learn_rate=1e5, epochs=9, callbacks=lambda net: True)


def test_weights_that_have_exploded_get_no_checkpoint(tmp_path):
    with pytest.raises(dl.Diverged):
        train(line(), X, Y, batch_size=200, epochs=40, schedule=jump(3, 1e5), checkpoint=tmp_path)
    resumed = train(line(), X, Y, batch_size=200, epochs=40, resume=tmp_path)
    assert same_arrays(resumed, train(line(), X, Y, batch_size=200, epochs=40))


def perfect():
    net = line()
    net["fc"].weights = [[1, 2, 3]]
    return net


RAMP = np.linspace(0, 1, 200)[:, None] ** 4
OUTLIERS = np.where(np.arange(200)[:, None] >= 170, 1e5 * X, X)
HEALTHY = {
    "a first loss of 0": (perfect(), X, Y, {"solver": "adam", "learn_rate": 0.1}),
    "a first loss near 0 and large numbers": (perfect(), 1e6 * X, 1e6 * Y, {"solver": "adam"}),
    "targets that grow": (line(), X, 1e6 * RAMP, {"batch_size": 1, "shuffle": False}),
    "inputs that grow": (line(), 1e5 * RAMP * X, Y, {"batch_size": 1, "shuffle": False, "solver": "adam"}),
    "outliers at the end": (line(), OUTLIERS, Y, {"batch_size": 1, "shuffle": False, "clip": 1}),
    "weights that grow": (line(), X, 1e6 * Y, {"batch_size": 2}),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_run_with_a_wide_range_is_not_accused(case):
    net, x, y, options = HEALTHY[case]
    net = train(net, x, y, **options)
    assert net.history.stop_reason == "epochs"
    assert net.history.loss.max() > 1e4 * net.history.loss.min()


def test_a_run_that_recovers_from_a_spike_is_not_accused():
    net = train(line(), X, Y, batch_size=200, epochs=300, schedule=lambda epoch: 1e4 if epoch == 0 else 1)
    assert net.history.loss.max() > 1e4 * net.history.loss[0] and rmse(net) < 0.05


def test_a_spike_that_leaves_the_network_guessing_is_an_error():
    """The loss comes down again, but only because the ReLU units have died."""
    x, labels = pictures(240)
    net = classifier(L.FullyConnected(8), L.ReLU(), L.FullyConnected(8), L.ReLU())
    with pytest.raises(dl.Diverged, match="had not recovered"):
        train(net, x, labels, solver="adam", learn_rate=10, epochs=10)
    assert same_arrays(dl.interrupted(), train(net, x, labels, learn_rate=0))


def test_checking_a_suspect_loss_does_not_disturb_the_run(monkeypatch):
    net, x, y, options = HEALTHY["targets that grow"]
    checked = train(net, x, y, **options)
    monkeypatch.setattr(dl.training.divergence.Guard, "_check_loss", lambda *_: "")
    assert same_arrays(checked, train(net, x, y, **options))
