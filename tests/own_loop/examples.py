"""Small networks and loops for the tests of dl.Learner."""

import numpy as np

import deeplearn as dl
from deeplearn import layers as L

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.random((48, 6, 6, 2)), np.arange(48) % 3
ROWS, TARGETS = RNG.normal(size=(48, 4)), RNG.normal(size=(48, 2))


class Noisy(L.Layer):
    """A user's layer with a parameter, state and random numbers."""

    def setup(self, input_shapes, rng):
        return {"gain": np.ones(1)}, {"seen": np.zeros(1)}

    def forward(self, x, ctx):
        if not ctx.training:
            return self.gain * x, (x, 1)
        ctx.write(self, seen=ctx.read(self, "seen") + x.shape[-1])
        noise = 1 + 0.1 * ctx.rng.normal(size=x.shape)
        return self.gain * noise * x, (x, noise)

    def backward(self, saved, dy):
        x, noise = saved
        return self.gain * noise * dy, {"gain": (noise * x * dy).sum()}


def convolutional(*middle, end=(), dtype=np.float64):
    layers = [L.ImageInput((6, 6, 2)), L.Conv2d(3, 4, name="conv"), L.BatchNorm(name="norm"), L.ReLU(), *middle]
    return dl.Network([*layers, L.FullyConnected(3, name="head"), *end], seed=0, dtype=dtype)


def dense(*middle, outputs=2, inputs=4, seed=0):
    layers = [L.FullyConnected(5, name="first"), L.Tanh(), *middle, L.FullyConnected(outputs, name="last")]
    return dl.Network([L.FeatureInput(inputs), *layers], seed=seed, dtype=np.float64)


def fit(learner, x=ROWS, t=TARGETS, steps=8):
    """Take steps on half the squared error of one batch."""
    for _ in range(steps):
        y, saved = learner.forward(x)
        learner.update(learner.backward(saved, (y - t) / len(y))[1])
    return learner


def arrays(net):
    net = net.network() if isinstance(net, dl.Learner) else net
    return {(path, name): array for path, layer in net.graph.walk() for name, array in layer.arrays().items()}


def assert_same_arrays(first, second, tolerance=0):
    first, second = arrays(first), arrays(second)
    assert first.keys() == second.keys()
    for key in first:
        np.testing.assert_allclose(first[key], second[key], rtol=tolerance, atol=tolerance, err_msg=str(key))
