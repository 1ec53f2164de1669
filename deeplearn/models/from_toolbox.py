"""A toolbox CNN as layers that give the same outputs, so that a tool for layer networks serves both kinds."""

from collections.abc import Callable

import numpy as np

from deeplearn import layers as L
from deeplearn.toolbox import CNN
from deeplearn.toolbox.kernels import flipped


def cnn_layers(cnn: CNN, size: tuple[int, ...], activation: Callable[[str, str], L.Layer]) -> list[L.Layer]:
    """The layers for images of `size`. The one that holds layers[i].a is called "layers[i]", and the last is "o".

    `activation(kind, name)` makes the layer for one of the toolbox's activations.
    """
    start = L.ImageInput(size, normalization="none", name="layers[0]")
    start.input_scale = cnn.input_scale
    layers: list[L.Layer] = [start]
    for i, layer in enumerate(cnn.layers[1:], 1):
        if layer.type == "c":
            conv = L.Conv2d(layer.kernelsize, layer.outputmaps, name=f"layers[{i}] sum")
            conv.weights, conv.bias = flipped(layer.k), layer.b
            layers += [conv, activation(layer.activation, f"layers[{i}]")]
        else:
            pool = L.AveragePool2d if layer.type == "s" else L.MaxPool2d
            layers.append(pool(layer.scale, stride=layer.scale, name=f"layers[{i}]"))
    J, H, W = cnn.map_shapes(size)[-1]
    weights = cnn.ffW.reshape(-1, J, W, H).transpose(0, 3, 2, 1).reshape(cnn.ffW.shape)  # a row is now (H, W, J)
    return [*layers, dense_layer(weights, cnn.ffb, "o sum"), activation("sigmoid", "o")]


def dense_layer(weights: np.ndarray, bias: np.ndarray, name: str) -> L.FullyConnected:
    layer = L.FullyConnected(len(bias), name=name)
    layer.weights, layer.bias = weights, bias
    return layer
