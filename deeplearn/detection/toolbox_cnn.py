"""A toolbox CNN as the layer network that gives the same outputs, so that `scan` needs to know only one kind."""

from typing import Any

from deeplearn import checks
from deeplearn import layers as L
from deeplearn.network import Network
from deeplearn.toolbox import CNN
from deeplearn.toolbox.kernels import flipped

ACTIVATIONS = {"sigmoid": L.Sigmoid, "relu": L.ReLU, "tanh": L.Tanh}
POOLS = {"s": L.AveragePool2d, "m": L.MaxPool2d}


def as_network(net: Any) -> Network:
    if isinstance(net, CNN):
        return _converted(net)
    if not isinstance(net, Network):
        raise TypeError(f"The first argument must be a dl.Network or a toolbox CNN, but it is a {type(net).__name__}.")
    if len(net.graph.inputs) != 1 or not isinstance(net[0], L.ImageInput):
        raise ValueError("Detection needs a network that starts with one L.ImageInput.")
    return net


def _converted(cnn: CNN) -> Network:
    cnn.check()
    if cnn.ff:
        raise ValueError("scan knows only the built-in cnnff, but this CNN has a forward pass of its own.")
    if not cnn.inputsize:
        raise ValueError("This CNN does not know the size of its images. Set it first: cnn.inputsize = (28, 28).")
    layers: list[L.Layer] = [L.ImageInput(cnn.inputsize, normalization="none")]
    for layer in cnn.layers[1:]:
        if layer.type == "c":
            conv = L.Conv2d(layer.window.size, layer.outputmaps)
            conv.weights, conv.bias = flipped(layer.k), layer.b
            layers += [conv, ACTIVATIONS[checks.one_of("For scan, the activation", layer.activation, ACTIVATIONS)]()]
        else:
            layers.append(POOLS[layer.type](layer.window.size, stride=layer.window.stride))
    J, H, W = cnn.map_shapes(cnn.inputsize)[-1]
    output = L.FullyConnected(len(cnn.ffb))
    output.weights = cnn.ffW.reshape(-1, J, W, H).transpose(0, 3, 2, 1).reshape(len(cnn.ffb), -1)  # to (H, W, J) order
    output.bias = cnn.ffb
    return Network([*layers, output, L.Sigmoid()], seed=0, dtype=cnn.ffW.dtype)
