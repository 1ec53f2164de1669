"""A toolbox network as a Network of layers with the same outputs, so that each tool is written for one kind."""

from typing import Any

import numpy as np

from deeplearn import layers as L
from deeplearn.layers.activation import _Activation
from deeplearn.models.from_toolbox import cnn_layers, dense_layer
from deeplearn.network import Network
from deeplearn.toolbox.cnn.images import read_images, read_targets
from deeplearn.toolbox.cnn.layer import TYPES
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.nn.network import KINDS, NN


class Squash(_Activation):
    """y = f(x), for one of the toolbox's activations."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(name)
        self.kind = kind

    def summary(self) -> str:
        return self.kind


def as_layers(net: Any, x: Any = None, y: Any = None) -> tuple[Network, Any, Any]:
    """The network, and the data with its samples first. A Network and its data pass as they are.

    The layer that holds layers[i].a is called "layers[i]", an NN's a[i] is "a[i]", and a CNN's output is "o".
    """
    if isinstance(net, Network):
        return net, x, y
    if isinstance(net, NN):
        x, y = (None, None) if x is None else NN.checked(net).read(x, y)
        return _of_nn(NN.checked(net)), x, np.argmax(y, axis=1) if y is not None and net.output == "softmax" else y
    if not isinstance(net, CNN):
        raise TypeError(f"This takes a dl.Network, or a toolbox CNN or NN, but it got a {type(net).__name__}.")
    if net.ff or any(layer.type not in TYPES for layer in net.layers):
        raise ValueError("This needs the built-in cnnff. If the layers are of built-in types, set net.ff = None.")
    net = CNN.checked(net)
    if x is None and net.inputsize is None:
        raise ValueError("The network does not know the size of its images. Set net.inputsize = (rows, columns).")
    if x is None:
        return _of_cnn(net, net.inputsize), None, None
    x = np.swapaxes(read_images(net, x), 0, -1)
    return _of_cnn(net, x.shape[1:]), x, None if y is None else read_targets(net, y, len(x))


def layer_name(net: Any, layer: str | int) -> str | int:
    """The twin's name for a toolbox layer's index."""
    if isinstance(net, Network) or isinstance(layer, str):
        return layer
    count = len(net.layers) if isinstance(net, CNN) else net.n
    return ("layers[{}]" if isinstance(net, CNN) else "a[{}]").format(layer + count if layer < 0 else layer)


def _of_cnn(cnn: CNN, size: tuple[int, ...]) -> Network:
    return Network([*cnn_layers(cnn, size, Squash), L.Regression(name="L")], dtype=cnn.dtype, seed=0)


def _of_nn(nn: NN) -> Network:
    start = L.FeatureInput(nn.size[0], name="a[0]")
    start.input_scale = nn.input_scale
    layers: list[L.Layer] = [start]
    for i, W in enumerate(nn.W, 1):
        kept = 1 - nn.dropoutFraction if i > 1 else 1  # as in testing
        kind = nn.output if i == len(nn.W) else nn.activation_function
        layers.append(dense_layer(kept * W[:, 1:], W[:, 0], f"a[{i}] sum"))
        layers.append(L.Softmax(name=f"a[{i}]") if kind == "softmax" else Squash(KINDS[kind], f"a[{i}]"))
    classes = np.arange(nn.size[-1])
    loss = L.Classification(classes=classes, name="L") if nn.output == "softmax" else L.Regression(name="L")
    return Network([*layers, loss], dtype=nn.dtype, seed=0)
