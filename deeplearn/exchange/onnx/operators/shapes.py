"""Operators that rearrange values: concatenating or selecting channels, and reshaping."""

import math

import numpy as np

from deeplearn import layers as L
from deeplearn.exchange.onnx.draft import Draft, Tensor
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.exchange.onnx.operators.arguments import Constant, Ints, axis_from_0, only, reads
from deeplearn.layers.layer import Shape


@reads("Concat")
def concat(draft: Draft, *parts: Tensor, axis: int) -> Tensor:
    only("axis", axis_from_0(axis, len(parts[0].dims) + 1), 1)
    if len(parts) == 1:
        return parts[0]
    y = draft.add(L.Concatenation(len(parts)), *map(draft.shaped, parts))
    return y._replace(dims=y.dims[: len(parts[0].dims)])


@reads("Gather")
def gather(draft: Draft, x: Tensor, indices: Constant, *, axis: int = 0) -> Tensor:
    """PyTorch's GoogLeNet picks each colour in order to rescale it."""
    only("axis", axis_from_0(axis, len(x.dims) + 1), 1)
    return draft.channels(x, indices)


def _viewed(draft: Draft, x: Tensor, shape: Shape) -> Tensor:
    """`shape` includes the batch axis."""
    if shape[:1] != (draft.batch,) or math.prod(shape[1:]) != math.prod(x.dims):
        raise Unsupported(f"it does not keep samples of {x.dims} apart, along a first axis of their own")
    return x._replace(dims=shape[1:])


def _blank(draft: Draft, x: Tensor) -> np.ndarray:
    """Return a placeholder array of x's whole shape, which takes no memory. NumPy works out new shapes on it."""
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
    if perm == [0, 2, 3, 1] and long != sorted(long):  # with its channels last, a sample is in the order of Flatten
        return draft.add(L.Flatten(), draft.shaped(x), dims=old.transpose(perm).shape[1:])
    if perm[0] != 0 or long != sorted(long):
        raise Unsupported(
            f"it has perm={perm}, but only axes of length 1 can be moved, or an image's channels to the end"
        )
    return _viewed(draft, x, old.transpose(perm).shape)
