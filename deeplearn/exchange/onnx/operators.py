"""How each ONNX operator becomes layers. The definitions are at https://onnx.ai/onnx/operators.

A function takes the draft, then the node's inputs, then its attributes as keywords with ONNX's defaults. An input that
is annotated `Tensor` must depend on the graph's input, and one annotated `Constant` must not. The reader refuses a node
with any other attribute, so none can be overlooked.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deeplearn import layers as L
from deeplearn import ops
from deeplearn.exchange.onnx.draft import Draft, Tensor, layer_shape
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.layers.layer import Shape

Constant = np.ndarray
Ints = Sequence[int]

OPERATORS: dict[str, Callable[..., Tensor]] = {}


def reads(*kinds: str) -> Callable:
    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        OPERATORS.update(dict.fromkeys(kinds, function))
        return function

    return register


def _only(name: str, value: Any, *supported: Any) -> None:
    if value not in supported:
        raise Unsupported(f"it has {name}={value!r}, and only {' or '.join(map(repr, supported))} is supported")


def _axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"its tensor has no axis {axis}")
    return int(axis) % rank


# Sliding windows


def _window(x: Tensor, size: Ints, strides: Ints, pads: Ints, dilations: Ints, auto_pad: str) -> ops.Window:
    """ONNX lists the padding before each axis and then that after each. A signal gets a second axis of length 1."""
    axes = len(x.dims) - 1
    if axes not in (1, 2) or len(size) != axes or len(pads) not in (0, 2 * axes):
        raise Unsupported(f"its window of {tuple(size)} on samples of {x.dims} is not one of 1 or 2 axes")
    size, strides, dilations = ((*values, 1, 1)[:2] for values in (size, strides, dilations))
    before, after = [*pads[:axes], 0, 0][:2], [*pads[axes:], 0, 0][:2]
    _only("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if auto_pad != "NOTSET" and any(pads):
        raise ValueError("it has both pads and auto_pad")
    if auto_pad.startswith("SAME"):
        same = L.Conv2d(size, 1, stride=strides, dilation=dilations, padding="same")
        padding = same.sliding_window(layer_shape(x.dims)).padding
        before, after = list(padding[::2]), list(padding[1::2])
        if auto_pad == "SAME_LOWER":
            before, after = after, before
    return ops.Window(size, strides, (before[0], after[0], before[1], after[1]), dilations)  # type: ignore[arg-type]


def _slid(draft: Draft, layer: L.Layer, x: Tensor, **arrays: Any) -> Tensor:
    y = draft.add(layer, draft.shaped(x), **arrays)
    return y._replace(dims=y.dims[: len(x.dims)])


@reads("Conv")
def conv(
    draft: Draft,
    x: Tensor,
    w: Constant,
    b: Constant | None = None,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Tensor:
    _only("kernel_shape", tuple(kernel_shape), w.shape[2:], ())
    window = _window(x, w.shape[2:], strides, pads, dilations, auto_pad)
    if w.shape[1] * group != x.dims[0]:
        raise ValueError(f"its weights of {w.shape} do not suit {x.dims[0]} channels in {group} groups")
    layer = L.Conv2d(
        window.size, len(w), stride=window.stride, padding=window.padding, dilation=window.dilation, groups=group
    )
    layer.initializer = "zeros"  # nothing is drawn only to be replaced
    weights = w.reshape(*w.shape[:2], *window.size).transpose(2, 3, 1, 0)  # (filters, C, h, w) -> (h, w, C, filters)
    return _slid(draft, layer, x, weights=weights, bias=np.zeros(len(w)) if b is None else b)


def _rounded_up(window: ops.Window, x: Tensor) -> tuple[int, ...]:
    """The padding for ceil_mode: more at the end, so that a last window may stick out, unless it starts in padding."""
    padding = list(window.padding)
    for axis, length in enumerate(layer_shape(x.dims)[1:]):
        before, after, size, stride = *padding[2 * axis : 2 * axis + 2], window.size[axis], window.stride[axis]
        last_start = math.ceil((before + length + after - size) / stride) * stride
        if last_start >= before + length:
            last_start -= stride
        padding[2 * axis + 1] = max(last_start + size - before - length, 0)
    return tuple(padding)


def _pooled(draft: Draft, kind: Callable[..., L.Layer], x: Tensor, window: ops.Window, round_up: bool) -> Tensor:
    _only("dilations", window.dilation, (1, 1))
    padding = _rounded_up(window, x) if round_up else window.padding
    return _slid(draft, kind(window.size, stride=window.stride, padding=padding), x)


@reads("MaxPool")
def max_pool(
    draft: Draft,
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,  # concerns only the second output, which is refused
) -> Tensor:
    window = _window(x, kernel_shape, strides, pads, dilations, auto_pad)
    return _pooled(draft, L.MaxPool2d, x, window, round_up=bool(ceil_mode) and auto_pad == "NOTSET")


@reads("AveragePool")
def average_pool(
    draft: Draft,
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    """Our layer always divides by the window's size. Where ONNX counts fewer values, a Scaling makes up for that."""
    window = _window(x, kernel_shape, strides, pads, dilations, auto_pad)
    y = _pooled(draft, L.AveragePool2d, x, window, round_up=bool(ceil_mode) and auto_pad == "NOTSET")
    factors = []
    for axis, (length, count) in enumerate(zip(layer_shape(x.dims)[1:], layer_shape(y.dims)[1:], strict=True)):
        before, after = window.padding[2 * axis : 2 * axis + 2]
        counted = (-before, length + after) if count_include_pad else (0, length)
        starts, size = np.arange(count) * window.stride[axis] - before, window.size[axis]
        factors.append(size / (np.clip(starts + size, *counted) - np.clip(starts, *counted)))
    factor = np.outer(*factors).reshape(y.dims[1:])
    return y if (factor == 1).all() else draft.affine(y, factor, 0)


@reads("GlobalAveragePool")
def global_average_pool(draft: Draft, x: Tensor) -> Tensor:
    return _slid(draft, L.GlobalAveragePool2d(), x)


@reads("GlobalMaxPool")
def global_max_pool(draft: Draft, x: Tensor) -> Tensor:
    return _slid(draft, L.GlobalMaxPool2d(), x)


@reads("ReduceMean")
def reduce_mean(
    draft: Draft, x: Tensor, axes: Constant | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    """PyTorch's way to write a global average pool."""
    rank, given = len(x.dims) + 1, [] if axes is None else axes.tolist()
    if not given and noop_with_empty_axes:
        return x
    _only("axes", sorted(_axis(axis, rank) for axis in given), list(range(2, max(rank, 3))))
    y = global_average_pool(draft, x)
    return y if keepdims else y._replace(dims=y.dims[:1])


@reads("Pad")
def pad(
    draft: Draft,
    x: Tensor,
    pads: Constant,
    value: Constant | None = None,
    axes: Constant | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    """A frozen convolution that copies each channel, with this padding."""
    rank = len(x.dims) + 1
    widths = np.zeros((2, rank), int)  # before and after each axis
    widths[:, range(rank) if axes is None else axes] = pads.reshape(2, -1)
    if not widths.any():
        return x
    _only("mode", mode, "constant")
    _only("constant_value", 0 if value is None else value.item(), 0)
    if widths[:, :2].any() or widths.min() < 0:
        raise Unsupported(f"it has pads={pads.tolist()}, but only rows and columns can be added")
    C = x.dims[0]
    y = conv(draft, x, np.ones((C, 1, *[1] * (rank - 2))), pads=widths[:, 2:].ravel().tolist(), group=C)
    draft.layers[y.layer].frozen = True
    return y


# Products


@reads("Gemm")
def gemm(
    draft: Draft,
    x: Tensor,
    w: Constant,
    b: Constant | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    _only("transA", transA, 0)
    y = mat_mul(draft, x, w.T if transB else w)
    return draft.affine(y, alpha, 0 if b is None else beta * b)


@reads("MatMul")
def mat_mul(draft: Draft, x: Tensor, w: Constant) -> Tensor:
    if len(x.dims) != 1 or w.ndim != 2:
        raise Unsupported(f"it multiplies samples of {x.dims} by {w.shape}, and not rows by a matrix")
    if x.dims[0] != len(w):
        raise ValueError(f"its weights of {w.shape} do not suit {x.dims[0]} features")
    units = w.shape[1]
    weights = np.moveaxis(w.T.reshape(units, *draft.shapes[x.layer]), 1, -1)  # FullyConnected reads (H, W, C)
    layer = L.FullyConnected(units, initializer="zeros")
    return draft.add(layer, x, weights=weights.reshape(units, -1), bias=np.zeros(units))


# Value by value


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
    _only("training_mode", bool(training_mode), False)
    return _each_value(draft, L.Dropout(0.5 if ratio is None else ratio.item()), x)


# Normalisation


@reads("Softmax")
def softmax(draft: Draft, x: Tensor, *, axis: int | None = None) -> Tensor:
    """Before opset 13 it covers every axis from `axis` on. Ours covers the channels."""
    rank, one_axis = len(x.dims) + 1, draft.opset >= 13
    first = _axis((-1 if one_axis else 1) if axis is None else axis, rank)
    long = {place for place, length in enumerate(x.dims, 1) if length > 1}
    covered = long & set(range(first, first + 1 if one_axis else rank))
    count = math.prod(x.dims)
    if first > 0 and covered == long:
        x = x if draft.shapes[x.layer][0] == count else draft.shaped(x, (count,))
    elif first == 1 and covered <= {1}:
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
    _only("training_mode", training_mode, 0)
    _only("spatial", spatial, 1)
    arrays = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
    return draft.add(L.BatchNorm(epsilon=epsilon), draft.shaped(x), dims=x.dims, **arrays)


@reads("LRN")
def lrn(draft: Draft, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Tensor:
    return _each_value(draft, L.CrossChannelNorm(size, alpha=alpha, beta=beta, k=bias), draft.shaped(x))


# Joining branches, and arithmetic with constants


def _merged(draft: Draft, kind: Callable[[int], L.Layer], parts: Sequence[Tensor]) -> Tensor:
    if len({x.dims for x in parts}) > 1:
        raise Unsupported(f"it broadcasts between samples of {' and '.join(str(x.dims) for x in parts)}")
    if len(parts) == 1:
        return parts[0]
    return draft.add(
        kind(len(parts)), *(draft.shaped(x, draft.shapes[parts[0].layer]) for x in parts), dims=parts[0].dims
    )


def _sorted(parts: Sequence[Any]) -> tuple[list[Tensor], list[Constant]]:
    return [x for x in parts if isinstance(x, Tensor)], [x for x in parts if not isinstance(x, Tensor)]


@reads("Add", "Sum")
def add(draft: Draft, *parts: Any) -> Tensor:
    tensors, constants = _sorted(parts)
    total = _merged(draft, L.Addition, tensors)
    return functools.reduce(lambda y, constant: draft.affine(y, 1, constant), constants, total)


@reads("Sub")
def sub(draft: Draft, a: Any, b: Any) -> Tensor:
    return add(draft, a, draft.affine(b, -1, 0) if isinstance(b, Tensor) else -b)


@reads("Mul")
def mul(draft: Draft, a: Any, b: Any) -> Tensor:
    tensors, constants = _sorted([a, b])
    product = _merged(draft, L.Multiplication, tensors)
    return draft.affine(product, constants[0], 0) if constants else product


@reads("Div")
def div(draft: Draft, x: Tensor, divisor: Constant) -> Tensor:
    with np.errstate(divide="ignore"):  # and an infinite factor is refused
        return draft.affine(x, 1 / divisor.astype(float), 0)


@reads("Concat")
def concat(draft: Draft, *parts: Tensor, axis: int) -> Tensor:
    _only("axis", _axis(axis, len(parts[0].dims) + 1), 1)
    if len(parts) == 1:
        return parts[0]
    y = draft.add(L.Concatenation(len(parts)), *map(draft.shaped, parts))
    return y._replace(dims=y.dims[: len(parts[0].dims)])


@reads("Gather")
def gather(draft: Draft, x: Tensor, indices: Constant, *, axis: int = 0) -> Tensor:
    """PyTorch's GoogLeNet picks each colour in order to rescale it."""
    _only("axis", _axis(axis, len(x.dims) + 1), 1)
    return draft.channels(x, indices)


# New shapes for the same numbers


def _viewed(draft: Draft, x: Tensor, shape: Shape) -> Tensor:
    """`shape` includes the batch axis."""
    if shape[:1] != (draft.batch,) or math.prod(shape[1:]) != math.prod(x.dims):
        raise Unsupported(f"it does not keep samples of {x.dims} apart, along a first axis of their own")
    return x._replace(dims=shape[1:])


def _blank(draft: Draft, x: Tensor) -> np.ndarray:
    """An array of x's whole shape that takes no memory, on which NumPy can work out new shapes."""
    return np.broadcast_to(False, (draft.batch, *x.dims))


@reads("Identity")
def identity(draft: Draft, x: Tensor) -> Tensor:
    return x


@reads("Reshape")
def reshape(draft: Draft, x: Tensor, shape: Constant, *, allowzero: int = 0) -> Tensor:
    old = _blank(draft, x)
    new = [old.shape[axis] if length == 0 and not allowzero else length for axis, length in enumerate(shape.tolist())]
    try:
        return _viewed(draft, x, old.reshape(new).shape)
    except ValueError:
        raise Unsupported(f"it has shape={shape.tolist()}, which does not keep samples of {x.dims} apart") from None


@reads("Flatten")
def flatten(draft: Draft, x: Tensor, *, axis: int = 1) -> Tensor:
    old = (draft.batch, *x.dims)
    if math.prod(old[:axis]) != draft.batch:
        raise Unsupported(f"it has axis={axis}, which does not keep the samples apart")
    return x._replace(dims=(math.prod(x.dims),))


@reads("Squeeze")
def squeeze(draft: Draft, x: Tensor, axes: Constant | None = None) -> Tensor:
    return _viewed(draft, x, _blank(draft, x).squeeze(None if axes is None else tuple(axes.tolist())).shape)


@reads("Unsqueeze")
def unsqueeze(draft: Draft, x: Tensor, axes: Constant) -> Tensor:
    return _viewed(draft, x, np.expand_dims(_blank(draft, x), tuple(axes.ravel().tolist())).shape)


@reads("Transpose")
def transpose(draft: Draft, x: Tensor, *, perm: Ints = ()) -> Tensor:
    old = _blank(draft, x)
    perm = list(perm or reversed(range(old.ndim)))
    long = [axis for axis in perm if axis == 0 or old.shape[axis] > 1]
    if perm[0] != 0 or long != sorted(long):
        raise Unsupported(f"it has perm={perm}, but only axes of length 1 can be moved")
    return _viewed(draft, x, old.transpose(perm).shape)
