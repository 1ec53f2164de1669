"""The convolutional part of a network, which computes a feature map from an image of any size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn import layers as L
from deeplearn.conversion import as_network
from deeplearn.data.scale import white_of
from deeplearn.network import Network
from deeplearn.network.forward import forward
from deeplearn.network.tape import Tape
from deeplearn.ops import Array
from deeplearn.toolbox import CNN
from deeplearn.training.history import History

COARSEST_STRIDE = 16  # a coarser map has too few cells for most objects


def image_network(net: Any) -> Network:
    """Return a Network of images as it is, and a toolbox CNN as built-in layers, so that a detector can be saved."""
    if isinstance(net, CNN):
        converted, _, _ = as_network(net)
        for layer in net.layers:
            if layer.type == "c":
                checks.one_of("For detection, the activation", layer.activation, ("sigmoid", "relu", "tanh"))
        return converted.remove_layers("L")
    if not isinstance(net, Network):
        raise TypeError(f"The first argument must be a dl.Network or a toolbox CNN, but it is a {type(net).__name__}.")
    if len(net.graph.inputs) != 1 or not isinstance(net[0], L.ImageInput):
        raise ValueError("Detection needs a network that starts with one L.ImageInput.")
    return net


def small_backbone(images: Sequence[np.ndarray], seed: int) -> Network:
    """Six convolutions with a stride of 8 in all. Its input is standardised by the pixels of `images`."""
    pixels = np.concatenate([image[::4, ::4].reshape(-1, image.shape[2]) / white_of(image) for image in images])
    layers: list[L.Layer] = [L.ImageInput((64, 64, pixels.shape[1]), mean=pixels.mean(0), std=pixels.std(0) + 1e-3)]
    for size, filters, stride in (4, 16, 2), (4, 32, 2), (4, 64, 2), (3, 64, 1), (3, 64, 1), (3, 64, 1):
        layers += [L.Conv2d(size, filters, stride=stride, padding=1, initializer="he"), L.ReLU()]
    return Network(layers, seed=seed)


def backbone_of(net: Any, last: str | None = None) -> Network:
    """A copy of `net` that ends at the layer `last`: by default the last with a map whose stride is at most 16."""
    net = image_network(net)
    names, extents = list(net.graph.layers), net.ready().extents

    def can_end(name: str) -> bool:
        extent, earlier = extents[name][0], names[: names.index(name)]
        bypassed = any(s.layer in earlier and to.layer not in (*earlier, name) for to, s in net.graph.sources.items())
        return bool(earlier) and extent.field is not None and math.prod(extent.shape[1:]) > 1 and not bypassed

    choices = [name for name in names if can_end(name)]
    if last is not None and net.graph.top_level(last) not in choices:
        raise ValueError(
            f"feature_layer must give a map that nothing bypasses, unlike {last!r}. Choose from {choices}."
        )
    fine = [name for name in choices if max(extents[name][0].jump) <= COARSEST_STRIDE]
    if last is None and not fine:
        raise ValueError("A detector needs a network that starts with convolutions. Leave `network` out for ours.")
    backbone = net.remove_layers(*names[names.index(last or fine[-1]) + 1 :])
    backbone.history = History()
    return backbone


def map_geometry(backbone: Network) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature map's stride along x and y, and the pixels that it loses because layers do not pad."""
    extent = backbone.ready().extents[backbone.graph.ends[0]][0]
    stride = np.array(extent.jump[::-1])
    border = np.array(backbone[0].shape[:0:-1]) - stride * np.array(extent.shape[:0:-1])
    return stride, np.maximum(border, 0)


def run_backbone(backbone: Network, x: Array, tape: Tape) -> L.Value:
    """Return the feature map of images of any size, as a value on the tape."""
    values, _ = forward(backbone.graph, tape, {backbone[0].name: [x]}, keep=backbone.graph.ends)
    return values[0]
