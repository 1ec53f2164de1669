"""The ONNX nodes that compute each layer in prediction. There, a value is (N, C, H, W), (N, F) or (N, F, T)."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from deeplearn import layers as L
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.exchange.onnx.nodes import Nodes
from deeplearn.layers.layer import Shape


class Symbol(L.Value):
    """Stands for a value of the graph, also as the x of a block's `forward`."""

    def __init__(self, name: str, sample: Shape, lengths: str | None = None) -> None:
        self.name, self.sample = name, sample
        self.lengths = lengths  # the name of the sequences' true lengths, int32 (N,)

    @property
    def shape(self) -> Shape:
        return (*self.sample, 1)

    @property
    def value(self) -> NoReturn:
        raise Unsupported("A block that looks at its data, as for an `if`, cannot be exported: its graph is not fixed.")


WRITERS: dict[type, Callable[..., str]] = {}


def writes(*kinds: type) -> Callable:
    def register(function: Callable[..., str]) -> Callable[..., str]:
        WRITERS.update(dict.fromkeys(kinds, function))
        return function

    return register


def _per_channel(values: np.ndarray, x: Symbol) -> np.ndarray:
    return values.reshape(-1, *[1] * (len(x.sample) - 1))


# Starts and ends


@writes(L.Input)
def _input(nodes: Nodes, layer: L.Input, x: Symbol) -> str:
    if layer.normalization == "none":
        return x.name
    return nodes.add("Div", nodes.add("Sub", x.name, _per_channel(layer.mean, x)), _per_channel(layer.std, x))


@writes(L.Output)
def _output(nodes: Nodes, layer: L.Output, x: Symbol) -> str:
    return nodes.add("Flatten", x.name) if x.sample[1:] == (1, 1) else x.name


# Images and features


def _window(layer: Any, x: Symbol) -> dict[str, Any]:
    window = layer.sliding_window(x.sample)
    top, bottom, left, right = window.padding
    return {"kernel_shape": window.size, "strides": window.stride, "pads": (top, left, bottom, right)}


@writes(L.Conv2d)
def _conv(nodes: Nodes, layer: L.Conv2d, x: Symbol) -> str:
    w = layer.weights.transpose(3, 2, 0, 1)  # (filters, C, h, w)
    return nodes.add("Conv", x.name, w, layer.bias, dilations=layer.dilation, group=layer.groups, **_window(layer, x))


@writes(L.MaxPool2d)
def _max_pool(nodes: Nodes, layer: L.MaxPool2d, x: Symbol) -> str:
    return nodes.add("MaxPool", x.name, **_window(layer, x))


@writes(L.AveragePool2d)
def _average_pool(nodes: Nodes, layer: L.AveragePool2d, x: Symbol) -> str:
    return nodes.add("AveragePool", x.name, count_include_pad=1, **_window(layer, x))


@writes(L.FullyConnected)
def _fully_connected(nodes: Nodes, layer: L.FullyConnected, x: Symbol) -> str:
    if len(x.sample) == 2:  # at each step of a sequence
        return nodes.add("Add", nodes.add("MatMul", layer.weights, x.name), layer.bias[:, None])
    C, *plane = x.sample
    w = np.moveaxis(layer.weights.reshape(layer.units, *plane, C), -1, 1)  # Flatten reads (C, H, W)
    rows = nodes.add("Flatten", x.name) if plane else x.name
    return nodes.add("Gemm", rows, w.reshape(layer.units, -1), layer.bias, transB=1)


SAME_IN_ONNX = {
    L.ReLU: "Relu",
    L.Tanh: "Tanh",
    L.Sigmoid: "Sigmoid",
    L.GlobalAveragePool2d: "GlobalAveragePool",
    L.GlobalMaxPool2d: "GlobalMaxPool",
    L.Addition: "Sum",
}


def _one_node(operator: str, nodes: Nodes, layer: L.Layer, *x: Symbol) -> str:
    return nodes.add(operator, *(part.name for part in x))


WRITERS.update({kind: functools.partial(_one_node, operator) for kind, operator in SAME_IN_ONNX.items()})


@writes(L.LeakyReLU, L.ELU)
def _with_alpha(nodes: Nodes, layer: L.LeakyReLU | L.ELU, x: Symbol) -> str:
    return nodes.add("Elu" if isinstance(layer, L.ELU) else "LeakyRelu", x.name, alpha=layer.alpha)


@writes(L.Softmax)
def _softmax(nodes: Nodes, layer: L.Softmax, x: Symbol) -> str:
    return nodes.add("Softmax", x.name, axis=1)


@writes(L.Dropout)
def _dropout(nodes: Nodes, layer: L.Dropout, x: Symbol) -> str:
    return nodes.add("Dropout", x.name, layer.probability)


@writes(L.Multiplication)
def _multiplication(nodes: Nodes, layer: L.Multiplication, *x: Symbol) -> str:
    return functools.reduce(functools.partial(nodes.add, "Mul"), [part.name for part in x])


@writes(L.Concatenation)
def _concatenation(nodes: Nodes, layer: L.Concatenation, *x: Symbol) -> str:
    return nodes.add("Concat", *(part.name for part in x), axis=1)


@writes(L.Scaling)
def _scaling(nodes: Nodes, layer: L.Scaling, x: Symbol) -> str:
    scale, offset = (a.transpose(2, 0, 1) if a.ndim == 3 else _per_channel(a, x) for a in (layer.scale, layer.offset))
    scaled = x.name if (scale == 1).all() else nodes.add("Mul", x.name, scale)
    return nodes.add("Add", scaled, offset)


@writes(L.Reshape)
def _reshape(nodes: Nodes, layer: L.Reshape, x: Symbol) -> str:
    return nodes.add("Reshape", x.name, [0, *layer.shape])  # 0 keeps the batch size


@writes(L.BatchNorm)
def _batch_norm(nodes: Nodes, layer: L.BatchNorm, x: Symbol) -> str:
    arrays = layer.scale, layer.offset, layer.mean, layer.variance
    return nodes.add("BatchNormalization", x.name, *arrays, epsilon=layer.epsilon)


@writes(L.GroupNorm)
def _group_norm(nodes: Nodes, layer: L.GroupNorm, x: Symbol) -> str:
    """Each group becomes one channel, which is then normalised on its own."""
    if len(x.sample) == 2:
        raise Unsupported(f"Cannot export {nodes.title!r}: GroupNorm is exported for images and features only.")
    groups = nodes.add("Reshape", x.name, [0, layer.groups, -1])
    ones, zeros = np.ones(layer.groups), np.zeros(layer.groups)
    xhat = nodes.add("InstanceNormalization", groups, ones, zeros, epsilon=layer.epsilon)
    scaled = nodes.add("Mul", nodes.add("Reshape", xhat, [0, *x.sample]), _per_channel(layer.scale, x))
    return nodes.add("Add", scaled, _per_channel(layer.offset, x))


@writes(L.CrossChannelNorm)
def _cross_channel_norm(nodes: Nodes, layer: L.CrossChannelNorm, x: Symbol) -> str:
    """onnxruntime has LRN only for images and odd sizes. Otherwise, a pool along the channels averages the squares."""
    n = layer.size
    if len(x.sample) == 3 and n % 2 and layer.alpha and layer.beta:
        return nodes.add("LRN", x.name, size=n, alpha=layer.alpha, beta=layer.beta, bias=layer.k)
    squares = nodes.add("Reshape", nodes.add("Mul", x.name, x.name), [0, 1, x.sample[0], -1])
    pads = ((n - 1) // 2, 0, n // 2, 0)
    means = nodes.add("AveragePool", squares, kernel_shape=(n, 1), pads=pads, count_include_pad=1)
    means = nodes.add("Reshape", means, nodes.add("Shape", x.name))
    s = nodes.add("Add", nodes.add("Mul", means, layer.alpha), layer.k)
    return nodes.add("Div", x.name, nodes.add("Pow", s, layer.beta))
