"""A toolbox CNN as the layer network that gives the same outputs, so that `scan` needs to know only one kind."""

from typing import Any

from deeplearn import checks
from deeplearn import layers as L
from deeplearn.models.from_toolbox import cnn_layers
from deeplearn.network import Network
from deeplearn.toolbox import CNN

ACTIVATIONS = {"sigmoid": L.Sigmoid, "relu": L.ReLU, "tanh": L.Tanh}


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
    return Network(cnn_layers(cnn, cnn.inputsize, _activation), seed=0, dtype=cnn.ffW.dtype)


def _activation(kind: str, name: str) -> L.Layer:
    """Only built-in layers, so that a detector made from the CNN can be saved."""
    return ACTIVATIONS[checks.one_of("For scan, the activation", kind, ACTIVATIONS)](name=name)
