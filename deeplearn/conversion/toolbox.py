"""The toolbox's CNN and NN as layers. A layer is named after the field that holds its output, and the loss is "L"."""

import numpy as np

from deeplearn import layers as L
from deeplearn.conversion.parts import activation_layer, dense_layer
from deeplearn.network import Network
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.kernels import flipped
from deeplearn.toolbox.nn.network import KINDS, NN


def cnn_network(cnn: CNN, size: tuple[int, ...]) -> Network:
    """The network for images of `size`. The layer that gives layers[i].a is "layers[i]", and the output is "o"."""
    start = L.ImageInput(size, normalization="none", name="layers[0]")
    start.input_scale = cnn.input_scale
    layers: list[L.Layer] = [start]
    for i, layer in enumerate(cnn.layers[1:], 1):
        if layer.type == "c":
            conv = L.Conv2d(layer.kernelsize, layer.outputmaps, name=f"layers[{i}] sum")
            conv.weights, conv.bias = flipped(layer.k), layer.b
            layers += [conv, activation_layer(layer.activation, f"layers[{i}]")]
        else:
            pool = L.AveragePool2d if layer.type == "s" else L.MaxPool2d
            layers.append(pool(layer.scale, stride=layer.scale, name=f"layers[{i}]"))
    J, H, W = cnn.map_shapes(size)[-1]
    weights = cnn.ffW.reshape(-1, J, W, H).transpose(0, 3, 2, 1).reshape(cnn.ffW.shape)  # a row is now (H, W, J)
    layers += [dense_layer(weights, cnn.ffb, "o sum"), activation_layer("sigmoid", "o"), L.Regression(name="L")]
    return Network(layers, dtype=cnn.dtype, seed=0)


def nn_network(nn: NN) -> Network:
    """The network as it runs in testing. The layer that gives a[i] is "a[i]"."""
    start = L.FeatureInput(nn.size[0], name="a[0]")
    start.input_scale = nn.input_scale
    layers: list[L.Layer] = [start]
    for i, W in enumerate(nn.W, 1):
        kept = 1 - nn.dropoutFraction if i > 1 else 1  # testing scales the hidden units in place of dropping some
        kind = nn.output if i == len(nn.W) else nn.activation_function
        layers.append(dense_layer(kept * W[:, 1:], W[:, 0], f"a[{i}] sum"))
        layers.append(activation_layer(KINDS.get(kind, kind), f"a[{i}]"))
    classes = np.arange(nn.size[-1])
    loss = L.Classification(classes=classes, name="L") if nn.output == "softmax" else L.Regression(name="L")
    return Network([*layers, loss], dtype=nn.dtype, seed=0)
