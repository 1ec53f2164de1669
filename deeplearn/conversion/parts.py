"""Layers for converted networks: built-in ones with given weights, and two that exist only here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import layers as L
from deeplearn.layers.activation import _Activation
from deeplearn.layers.layer import Arrays, Shape

ACTIVATIONS = {"sigmoid": L.Sigmoid, "relu": L.ReLU, "tanh": L.Tanh, "elu": L.ELU, "softmax": L.Softmax}


def dense_layer(weights: np.ndarray, bias: np.ndarray, name: str) -> L.Layer:
    layer = L.FullyConnected(len(bias), name=name)
    layer.weights, layer.bias = weights, bias
    return layer


def activation_layer(kind: str, name: str) -> L.Layer:
    return ACTIVATIONS[kind](name=name) if kind in ACTIVATIONS else Activation(kind, name)


class Activation(_Activation):
    """y = f(x), for an activation function of the toolbox that has no layer of its own."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(name)
        self.kind = kind

    def summary(self) -> str:
        return self.kind


class GaussianUnits(L.Layer):
    """y = exp(-d^2 / (2 width^2)), where d is the standardised distance from x to the unit's centre.

    `step` is that step of an nnrbf pipeline. dx = sum over units of dy y (centre - x) / (width std)^2.
    """

    is_own_code = True  # it is plain NumPy, like a user's layer

    def __init__(self, step: Any, name: str) -> None:
        super().__init__(name)
        self.step = step

    def forward(self, x: np.ndarray, ctx: L.Context) -> tuple[np.ndarray, Any]:
        samples = x.swapaxes(0, -1)  # (N, F) or (N, H, W, C)
        y = self.step.apply(samples.reshape(len(samples), -1))  # (N, units)
        return y.T, (samples, y)

    def backward(self, saved: Any, dy: np.ndarray) -> tuple[np.ndarray, Arrays]:
        samples, y = saved
        pull = dy.T * y / np.square(self.step.widths)  # (N, units): how strongly each centre draws x to itself
        rows = samples.reshape(len(samples), -1)
        dx = (pull @ self.step.centres - pull.sum(axis=1, keepdims=True) * rows) / np.square(self.step.std)
        return dx.reshape(samples.shape).swapaxes(0, -1), {}

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return (len(self.step.widths),)

    def summary(self) -> str:
        return ""

    def explain(self, at: Any) -> str:
        n, *place = at.index
        if at.of == "y":
            return f"""
                inputs = record.x[{n}].reshape(-1)  # the sample
                centre = layer.step.centres[{place[0]}]  # of unit {place[0]}
                differences = (inputs - centre) / layer.step.std  # in standard deviations
                distance = np.sqrt((differences**2).sum())  # from the sample to the centre
                width = layer.step.widths[{place[0]}]  # of the unit
                result = np.exp(-distance**2 / (2 * width**2))"""
        feature = np.ravel_multi_index(place, at.record.x.shape[1:])
        return f"""
            offsets = layer.step.centres[:, {feature}] - record.x[{at}]  # from the sample to each centre
            spreads = layer.step.widths * layer.step.std[{feature}]  # each unit's width along this feature
            slopes = record.y[{n}] * offsets / spreads**2  # of each unit
            deltas = record.dy[{n}]  # dy of every unit
            result = (slopes * deltas).sum()"""
