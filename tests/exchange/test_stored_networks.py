import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.io import store
from tests.network.examples import Swish, Twice, classifier, convnet, pictures, same_arrays, train

X, LABELS = pictures()


def every_layer(dtype=np.float32):
    middle = [L.LeakyReLU(0.2), L.Conv2d(2, 4, padding="same", dilation=2, groups=2), L.GroupNorm(2), L.ELU(0.5)]
    middle += [L.Addition(name="add"), L.CrossChannelNorm(3), L.Multiplication(name="times"), L.Tanh(), L.Dropout(0.1)]
    middle += [L.Concatenation(name="join"), L.ResidualBlock(3), L.AveragePool2d(2), L.Sigmoid(), L.GlobalMaxPool2d()]
    connections = [("pool", name) for name in ("add", "times", "join")]
    return convnet(*middle, L.GlobalAveragePool2d(), connections=connections, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_loading_restores_predictions_settings_and_history(tmp_path, dtype):
    net = every_layer(dtype).replace_layer("out", L.Classification(class_weights=[1, 2, 3]))
    net = train(net.freeze("residualblock1/conv1"), X, LABELS, validation=(X, LABELS))
    net["leakyrelu1"].alpha = 0.4
    dl.save(net, tmp_path / "net.npz")
    loaded = dl.load(tmp_path / "net.npz")
    np.testing.assert_array_equal(loaded.predict(X), net.predict(X))
    assert (str(loaded), loaded.history) == (str(net), net.history)
    assert same_arrays(train(loaded, X, LABELS), train(net, X, LABELS))


def test_a_file_of_format_1_still_loads_and_predicts_the_same():
    net = dl.load(Path(__file__).with_name("network_format_1.npz"))
    assert net.classes.tolist() == ["a", "b", "c"]
    x = np.linspace(0, 1, 60).reshape(6, 5, 2)
    np.testing.assert_allclose(net.predict(x), [[0.419709, 0.206235, 0.374057]], atol=1e-5)


def test_own_classes_must_be_passed_in(tmp_path):
    dl.save(classifier(Twice(Swish())), tmp_path / "net.npz")
    with pytest.raises(ValueError, match=r"layers=\[Swish\]"):
        dl.load(tmp_path / "net.npz", layers=[Twice])


def test_whatever_setup_made_comes_back_as_it_was_saved(tmp_path):
    class Shuffled(Swish):
        def setup(self, input_shapes, rng):
            self.order, self.gain = rng.permutation(input_shapes[0][1]), rng.normal(size=3)
            return {"gain": self.gain}

    net = classifier(Shuffled(), seed=5)
    dl.save(net, tmp_path / "net.npz")
    loaded = dl.load(tmp_path / "net.npz", layers=[Shuffled])
    assert same_arrays(loaded, net)
    np.testing.assert_array_equal(loaded[1].order, net[1].order)


def test_an_argument_that_no_file_can_hold_is_refused_before_training_starts(tmp_path):
    class Applies(Swish):
        def __init__(self, function):
            self.function = function

    with pytest.raises(ValueError, match=r"config\(\)"):
        dl.save(classifier(Applies(np.tanh)), tmp_path / "net.npz")
    seen = []
    with pytest.raises(ValueError, match=r"config\(\)"):
        train(
            classifier(Applies(np.tanh)), X, LABELS, checkpoint=tmp_path, checkpoint_frequency=2, callbacks=seen.append
        )
    assert not seen


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tree: tree.update(kind="transformer"), "cannot load"),
        (lambda tree: tree.pop("layers"), "damaged"),
        (lambda tree: tree["layers"][1].update(type="Context"), "needs the layer class"),
        (lambda tree: tree["layers"][1]["attributes"].update(weights=np.ones(3)), "damaged"),
        (lambda tree: tree["layers"][1]["attributes"].pop("weights"), "damaged"),
        (lambda tree: tree["layers"][1]["attributes"].update(stride=0), "damaged"),
    ],
    ids=range(6),
)
def test_a_damaged_description_is_called_that(tmp_path, damage, message):
    tree = convnet().description()
    damage(tree)
    store.write(tmp_path / "net.npz", tree)
    with pytest.raises(ValueError, match=message):
        dl.load(tmp_path / "net.npz")


def test_killing_a_save_leaves_the_old_file_whole(tmp_path):
    net, path = train(convnet(), X, LABELS), tmp_path / "net.npz"
    dl.save(net, path)
    dies_while_writing = """
import os, sys, numpy as np, deeplearn as dl
net = dl.load(sys.argv[1])
net["fc"].weights *= 0
np.lib.format.write_array = lambda *_, **__: os._exit(9)
dl.save(net, sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", dies_while_writing, path]).returncode == 9
    assert same_arrays(dl.load(path), net)
