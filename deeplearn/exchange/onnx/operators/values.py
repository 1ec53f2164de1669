"""Activations, dropout and normalisation, which keep the shape of a tensor."""

import math

from deeplearn import layers as L
from deeplearn.exchange.onnx.draft import Draft, Tensor
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.exchange.onnx.operators.arguments import Constant, axis_from_0, only, reads


def _each_value(draft: Draft, layer: L.Layer, x: Tensor) -> Tensor:
    return draft.add(layer, x, dims=x.dims)


@reads("Relu")
def relu(draft: Draft, x: Tensor) -> Tensor:
    return _each_value(draft, L.ReLU(), x)


@reads("LeakyRelu")
def leaky_relu(draft: Draft, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return _each_value(draft, L.LeakyReLU(alpha), x)


@reads("Elu")
def elu(draft: Draft, x: Tensor, *, alpha: float = 1) -> Tensor:
    return _each_value(draft, L.ELU(alpha), x)


@reads("Sigmoid")
def sigmoid(draft: Draft, x: Tensor) -> Tensor:
    return _each_value(draft, L.Sigmoid(), x)


@reads("Tanh")
def tanh(draft: Draft, x: Tensor) -> Tensor:
    return _each_value(draft, L.Tanh(), x)


@reads("Dropout")
def dropout(
    draft: Draft,
    x: Tensor,
    ratio: Constant | None = None,
    training_mode: Constant | None = None,
    *,
    seed: int = 0,  # concerns only training_mode
) -> Tensor:
    only("training_mode", bool(training_mode), False)
    return _each_value(draft, L.Dropout(0.5 if ratio is None else ratio.item()), x)


@reads("Softmax")
def softmax(draft: Draft, x: Tensor, *, axis: int | None = None) -> Tensor:
    """Before opset 13 it covers every axis from `axis` on. Ours covers the channels."""
    rank, one_axis = len(x.dims) + 1, draft.opset >= 13
    if axis is None:
        axis = -1 if one_axis else 1
    first = axis_from_0(axis, rank)
    long = {place for place, length in enumerate(x.dims, 1) if length > 1}  # axes of length 1 do not matter
    covered = long & set(range(first, first + 1 if one_axis else rank))
    count = math.prod(x.dims)
    if first > 0 and covered == long:  # the whole sample
        x = x if draft.shapes[x.layer][0] == count else draft.shaped(x, (count,))
    elif first == 1 and covered <= {1}:  # the channels at each place
        x = draft.shaped(x)
    else:
        raise Unsupported(f"it has axis={first}, but only a softmax over the channels, axis 1, is supported")
    return _each_value(draft, L.Softmax(), x)


@reads("BatchNormalization")
def batch_normalization(
    draft: Draft,
    x: Tensor,
    scale: Constant,
    offset: Constant,
    mean: Constant,
    variance: Constant,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,  # concerns only training_mode
    training_mode: int = 0,
    spatial: int = 1,
) -> Tensor:
    only("training_mode", training_mode, 0)
    only("spatial", spatial, 1)
    arrays = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
    return draft.add(L.BatchNorm(epsilon=epsilon), draft.shaped(x), dims=x.dims, **arrays)


@reads("LRN")
def lrn(draft: Draft, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Tensor:
    return _each_value(draft, L.CrossChannelNorm(size, alpha=alpha, beta=beta, k=bias), draft.shaped(x))
