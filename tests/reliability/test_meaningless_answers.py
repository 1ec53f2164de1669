"""A call whose answer would mean nothing says so."""

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L

QUIET = {"seed": 0, "verbose": False}
X = np.random.default_rng(0).normal(size=(60, 3))
Y, SIDE = X @ [1, 2, 3], X[:, 0] > 0


def line():
    return dl.Network([L.FeatureInput(3), L.FullyConnected(4), L.FullyConnected(1, name="end"), L.Regression()], seed=0)


def classifier(classes=2):
    return dl.Network([L.FeatureInput(3), L.FullyConnected(classes, name="end"), L.Softmax(), L.Classification()])


def test_a_forgotten_assignment_is_noticed(tmp_path):
    with_new_head = dl.train(line(), X, Y, epochs=1, **QUIET).replace_layer("end", L.FullyConnected(1))
    for net in (line(), with_new_head):
        dl.train(net, X, Y, epochs=1, **QUIET)
        for use in (lambda net: net.predict(X), lambda net: dl.save(net, tmp_path / "net.npz")):
            with pytest.warns(UserWarning, match="Did you forget") as caught:
                use(net)
            assert caught[0].filename == __file__


def test_a_forgotten_assignment_is_noticed_in_the_toolbox(tmp_path):
    nn = dl.nnsetup([3, 1], output="linear", learningRate=0.01)
    dl.nntrain(nn, X, Y, **QUIET)
    for use in (lambda: dl.nnoutput(nn, X), lambda: dl.save(nn, tmp_path / "nn.npz")):
        with pytest.warns(UserWarning, match="Did you forget") as caught:
            use()
        assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_weights_set_by_hand_and_trained_networks_get_no_warning():
    trained = dl.train(line(), X, Y, epochs=1, **QUIET).freeze("end")
    further = dl.train(trained, X, Y, epochs=1, **QUIET)
    assert [net.predict(X).shape for net in (line(), trained, further)] == [(60, 1)] * 3


def test_scores_that_are_not_numbers_give_no_class():
    net, p = dl.train(classifier(), X, SIDE, epochs=1, **QUIET), dl.mlp(X, SIDE, iters=2, **QUIET)
    net["end"].weights[0, 0] = p[0].mean[0] = np.nan
    for model in (net, p):
        with pytest.raises(ValueError, match="NaN"):
            model.classify(X)


def test_before_training_a_label_means_one_output_in_every_batch():
    net = classifier(3)
    for labels, first in (([1, 2, 2], 1), ([1, 2, 0], 1), (["b", "c", "a"], 1), ([30, 20, 10], 2)):
        assert net.trace(X[:3], labels)["end"].dy[0].argmin() == first
    with pytest.raises(ValueError, match=r"Classification\(classes="):
        net.trace(X[:3], [1, 2, 3])


def test_a_regression_has_no_error_rate_and_no_classes():
    nn, _ = dl.nntrain(dl.nnsetup([3, 1], output="linear", learningRate=0.1), X, 25 + Y, batchsize=5, **QUIET)
    for call in (lambda: dl.nntest(nn, X, 25 + Y), lambda: dl.nntest(nn, X, dl.sigm(Y)), lambda: dl.nnpredict(nn, X)):
        with pytest.raises(ValueError, match="nnoutput"):
            call()


def test_targets_that_a_sigmoid_cannot_reach_are_refused():
    with pytest.raises(ValueError, match='set output to "linear"'):
        dl.nntrain(dl.nnsetup([3, 1]), X, Y, **QUIET)
    nn, _ = dl.nntrain(dl.nnsetup([3, 1], seed=0), X, np.sign(X[:, :1]), batchsize=5, numepochs=10, **QUIET)
    assert dl.nntest(nn, X, np.sign(X[:, :1]))[0] < 0.25
