import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from tests.network.examples import Choosy, PReLU, Swish, Twice, classifier, pictures


class Noisy(L.Layer):
    def forward(self, x, ctx):
        noise = ctx.rng.normal(size=x.shape)
        return x * noise, noise

    def backward(self, noise, dy):
        return dy * noise, {}


@pytest.mark.parametrize(
    "layer", [Swish(), PReLU(), Noisy(), Twice(PReLU()), Twice(Twice(Swish())), Choosy(2)], ids=repr
)
def test_right_layers_pass_and_are_left_alone(layer):
    report = dl.gradcheck(layer, (3, 2, 2, 2))
    assert report.ok, report
    assert "passes" in str(report)
    assert not any(part.arrays() for _, part in layer.walk())


def spoiled(kind, spoil, *arguments):
    class Spoiled(kind):
        def backward(self, saved, dy):
            return spoil(*super().backward(saved, dy), dy)

    return Spoiled(*arguments)


@pytest.mark.parametrize(
    ("layer", "wrong"),
    [
        (spoiled(Swish, lambda dx, g, dy: (-dx, g)), ["x"]),
        (spoiled(Swish, lambda dx, g, dy: (1.001 * dx, g)), ["x"]),
        (spoiled(Swish, lambda dx, g, dy: (dx * np.nan, g)), ["x"]),
        (spoiled(Swish, lambda dx, g, dy: (None, g)), ["x"]),
        (spoiled(L.ReLU, lambda dx, g, dy: (dy, g)), ["x"]),
        (spoiled(L.Softmax, lambda dx, g, dy: (0 * dx, g)), ["x"]),
        (spoiled(PReLU, lambda dx, g, dy: (dx, {})), ["slope"]),
        (spoiled(L.Conv2d, lambda dx, g, dy: (dx, g | {"weights": g["weights"][::-1, ::-1]}), 2, 2), ["weights"]),
        (spoiled(L.BatchNorm, lambda dx, g, dy: (dx, g | {"offset": g["offset"] / 2})), ["offset"]),
        (Twice(spoiled(PReLU, lambda dx, g, dy: (dx, {"slope": 2 * g["slope"]}))), ["inner/slope"]),
    ],
    ids=range(10),
)
def test_a_planted_mistake_is_caught_in_the_right_array(layer, wrong):
    report = dl.gradcheck(layer, (2, 3, 3, 2))
    assert not report.ok
    assert report.wrong == wrong


def test_the_report_says_where():
    def one_value(dx, gradients, dy):
        dx[1, 2] += 0.5
        return dx, gradients

    report = dl.gradcheck(spoiled(Swish, one_value), (3, 4))
    assert report.comparisons["x"].worst == (1, 2)
    assert "WRONG  x: 1 of 12 values. At [1, 2]" in str(report)


def test_a_first_value_of_one_hides_no_forgotten_factor():
    class Gain(L.Layer):
        def setup(self, input_shapes, rng):
            return {"gain": 1.0}

        def forward(self, x, ctx):
            return self.gain * x, x

        def backward(self, x, dy):
            return dy, {"gain": (x * dy).sum()}

    assert dl.gradcheck(Gain(), (3, 2)).wrong == ["x"]


@pytest.mark.parametrize("layer", [L.ReLU(), L.MaxPool2d(2, stride=2)], ids=repr)
def test_kinks_and_ties_raise_no_false_alarm(layer):
    assert dl.gradcheck(layer, np.array([0, 0, 1e-6, -1e-6, 1, 1, 0, 1]).reshape(2, 2, 2, 1)).ok


def test_in_a_network_the_layers_before_the_mistake_are_wrong():
    net = classifier(L.Conv2d(3, 1, name="conv"), spoiled(Swish, lambda dx, g, dy: (dy, g)))
    assert dl.gradcheck(net, pictures(2)[0], [0, 1]).wrong == ["conv/weights", "conv/bias"]
