"""The ONNX nodes of the layers for sequences. There, a value is (N, F, T), and each sequence has its own length."""

import numpy as np
from onnx import TensorProto

from deeplearn import layers as L
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.exchange.onnx.layer_nodes import Symbol, writes
from deeplearn.exchange.onnx.nodes import Nodes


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

    def reordered(array: np.ndarray) -> np.ndarray:
        return array.reshape(D, len(gates), H, -1)[:, order].reshape(D, len(gates) * H, -1)

    W, R, b = reordered(layer.input_weights), reordered(layer.recurrent_weights), reordered(layer.bias)[..., 0]
    steps = nodes.add("Transpose", x.name, perm=(2, 0, 1))  # (T, N, F)
    inputs = steps, W, R, np.hstack([b, np.zeros_like(b)]), x.lengths
    options = {"hidden_size": H, "direction": "bidirectional" if D == 2 else "forward"}
    options |= {"linear_before_reset": 1} if is_gru else {}
    hs, h_last = nodes.add_with_outputs(2, "GRU" if is_gru else "LSTM", *inputs, **options)  # (T, D, N, H), (D, N, H)
    if layer.output == "last":
        return nodes.add("Flatten", nodes.add("Transpose", h_last, perm=(1, 0, 2)))  # (N, D H)
    return nodes.add("Reshape", nodes.add("Transpose", hs, perm=(2, 1, 3, 0)), [0, D * H, -1])  # (N, D H, T)


@writes(L.Conv1d)
def _conv1d(nodes: Nodes, layer: L.Conv1d, x: Symbol) -> str:
    w = layer.weights.transpose(2, 1, 0)  # (filters, C, size)
    return nodes.add("Conv", masked(nodes, x), w, layer.bias, dilations=[layer.dilation], pads=layer.margins())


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
