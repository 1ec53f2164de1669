"""The ONNX nodes that compute each layer in prediction. There, a value is (N, C, H, W), (N, F) or (N, F, T)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from onnx import TensorProto

from deeplearn import layers as L
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.exchange.onnx.nodes import Nodes
from deeplearn.layers.layer import Shape
from deeplearn.network import Network
from deeplearn.network.graph import Port
from deeplearn.network.tape import block_outputs, chain_and_values, packed, unpacked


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


def network_nodes(nodes: Nodes, net: Network, inputs: dict[str, Symbol]) -> dict[str, Symbol]:
    """Write every layer. Gives the symbol of each of the network's ends."""
    values: dict[Port, Symbol] = {}
    paths = {id(layer): path for path, layer in net.graph.walk()}

    def run(layers: Any, *x: Any) -> Any:
        chain, symbols = chain_and_values(layers, x)
        for layer in chain:
            if isinstance(layer, L.Block):
                symbols = block_outputs(layer, layer.forward(packed(symbols), run))
            else:
                nodes.title = paths.get(id(layer), type(layer).__name__.lower())
                count, symbols = len(nodes.nodes), _layer_nodes(nodes, layer, symbols)
                if len(nodes.nodes) > count:  # the layer's last node gets its plain name
                    nodes.nodes[-1].name = nodes.new_name(nodes.title)
        return packed(symbols)

    for name, layer in net.graph.layers.items():
        x = [inputs[name]] if name in inputs else [values[port] for port in net.graph.feeding(name)]
        values.update({Port(name, place): y for place, y in enumerate(unpacked(run(layer, *x)))})
    return {
        name + f"_{place + 1}" * (net[name].output_count > 1): values[Port(name, place)]
        for name in net.graph.ends
        for place in range(net[name].output_count)
    }


def _layer_nodes(nodes: Nodes, layer: L.Layer, x: Sequence[Any]) -> tuple[Symbol, ...]:
    """A subclass is written as its base is, unless it has a `forward` of its own."""
    author = next(kind for kind in type(layer).__mro__ if {"forward", "to_onnx"} & set(vars(kind)))
    if "to_onnx" in vars(author):
        names = layer.to_onnx(nodes, packed([part.name for part in x]))  # type: ignore[attr-defined]
    elif author.__module__.startswith("deeplearn.") and (known := [k for k in type(layer).__mro__ if k in WRITERS]):
        names = WRITERS[known[0]](nodes, layer, *x)
    else:
        raise Unsupported(
            f"Cannot export {nodes.title!r}: ONNX has no counterpart of {type(layer).__name__}. "
            "Give the class a method to_onnx(self, nodes, x), which can `return nodes.add('Relu', x)`, for example."
        )
    shape = layer.output_shape([part.sample for part in x])
    shapes = [shape] if np.isscalar(shape[0]) else shape
    return tuple(Symbol(name, tuple(s), x[0].lengths) for name, s in zip(unpacked(names), shapes, strict=True))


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
    return nodes.add("Add", x.name if (scale == 1).all() else nodes.add("Mul", x.name, scale), offset)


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
    groups, ones = nodes.add("Reshape", x.name, [0, layer.groups, -1]), np.ones(layer.groups)
    xhat = nodes.add("InstanceNormalization", groups, ones, 0 * ones, epsilon=layer.epsilon)
    scaled = nodes.add("Mul", nodes.add("Reshape", xhat, [0, *x.sample]), _per_channel(layer.scale, x))
    return nodes.add("Add", scaled, _per_channel(layer.offset, x))


@writes(L.CrossChannelNorm)
def _cross_channel_norm(nodes: Nodes, layer: L.CrossChannelNorm, x: Symbol) -> str:
    """onnxruntime has LRN only for images and odd sizes. Otherwise, a pool along the channels averages the squares."""
    n = layer.size
    if len(x.sample) == 3 and n % 2 and layer.alpha and layer.beta:
        return nodes.add("LRN", x.name, size=n, alpha=layer.alpha, beta=layer.beta, bias=layer.k)
    squares = nodes.add("Reshape", nodes.add("Mul", x.name, x.name), [0, 1, x.sample[0], -1])
    means = nodes.add(
        "AveragePool", squares, kernel_shape=(n, 1), pads=((n - 1) // 2, 0, n // 2, 0), count_include_pad=1
    )
    s = nodes.add(
        "Add", nodes.add("Mul", nodes.add("Reshape", means, nodes.add("Shape", x.name)), layer.alpha), layer.k
    )
    return nodes.add("Div", x.name, nodes.add("Pow", s, layer.beta))


# Sequences


def masked(nodes: Nodes, x: Symbol) -> str:
    """x with zeros after each sequence's end."""
    steps = nodes.add("Range", 0, nodes.add("Gather", nodes.add("Shape", x.name), 2), 1)  # (T,)
    lengths = nodes.add("Reshape", nodes.add("Cast", x.lengths, to=TensorProto.INT64), [-1, 1, 1])
    return nodes.add("Where", nodes.add("Less", steps, lengths), x.name, 0.0)


@writes(L.LSTM, L.GRU)
def _recurrent(nodes: Nodes, layer: L.LSTM | L.GRU, x: Symbol) -> str:
    """ONNX orders the gates differently, and has a second bias for R h', which is 0 here."""
    if layer.hidden_state is not None or getattr(layer, "cell_state", None) is not None:
        raise Unsupported(f"{nodes.title!r} holds a state from earlier predictions. Export net.reset_state() instead.")
    is_gru, D, H = isinstance(layer, L.GRU), layer.directions, layer.units
    gates = ("update", "reset", "candidate") if is_gru else ("input", "output", "forget", "candidate")
    order = [layer.gate_names.index(gate) for gate in gates]
    W, R, b = (
        array.reshape(D, len(gates), H, -1)[:, order].reshape(D, len(gates) * H, -1)
        for array in (layer.input_weights, layer.recurrent_weights, layer.bias)
    )
    steps = nodes.add("Transpose", x.name, perm=(2, 0, 1))  # (T, N, F)
    inputs = steps, W, R, np.hstack([b, 0 * b])[..., 0], x.lengths
    options = {"hidden_size": H, "direction": "bidirectional" if D == 2 else "forward"}
    options |= {"linear_before_reset": 1} if is_gru else {}
    hs, h_last = nodes.add_with_outputs(2, "GRU" if is_gru else "LSTM", *inputs, **options)  # (T, D, N, H), (D, N, H)
    if layer.output == "last":
        return nodes.add("Flatten", nodes.add("Transpose", h_last, perm=(1, 0, 2)))  # (N, D H)
    return nodes.add("Reshape", nodes.add("Transpose", hs, perm=(2, 1, 3, 0)), [0, D * H, -1])  # (N, D H, T)


@writes(L.Conv1d)
def _conv1d(nodes: Nodes, layer: L.Conv1d, x: Symbol) -> str:
    reach = (layer.size - 1) * layer.dilation
    left = reach if layer.padding == "causal" else reach // 2
    w = layer.weights.transpose(2, 1, 0)  # (filters, C, size)
    return nodes.add("Conv", masked(nodes, x), w, layer.bias, dilations=[layer.dilation], pads=(left, reach - left))


@writes(L.GlobalAveragePool1d)
def _average_over_time(nodes: Nodes, layer: L.GlobalAveragePool1d, x: Symbol) -> str:
    lengths = nodes.add("Unsqueeze", nodes.add("Cast", x.lengths, to=TensorProto.FLOAT), [1])
    return nodes.add("Div", nodes.add("ReduceSum", masked(nodes, x), [2], keepdims=0), lengths)


@writes(L.Embedding)
def _embedding(nodes: Nodes, layer: L.Embedding, x: Symbol) -> str:
    """An unknown symbol gets one of two rows of zeros, at -1 and at `symbols`."""
    table = np.vstack([layer.weights.T, np.zeros((2, layer.dimension))])
    symbols = nodes.add("Clip", nodes.add("Squeeze", x.name, [1]), -1.0, float(layer.symbols))  # (N, T)
    rows = nodes.add("Gather", table, nodes.add("Cast", symbols, to=TensorProto.INT64))  # (N, T, dimension)
    return nodes.add("Transpose", rows, perm=(0, 2, 1))
