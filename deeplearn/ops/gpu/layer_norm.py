"""Layer normalisation is group normalisation with one group, in which every step counts as a sample."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.group_norm import group_norm, group_norm_backward


def layer_norm(x: Array, scale: Array, offset: Array, epsilon: float) -> Array:
    return group_norm(_columns(x), scale, offset, 1, epsilon).reshape(x.shape)


def layer_norm_backward(x: Array, dy: Array, scale: Array, epsilon: float) -> tuple[Array, Array, Array]:
    dx, dscale, doffset = group_norm_backward(_columns(x), _columns(dy), scale, 1, epsilon)
    return dx.reshape(x.shape), dscale, doffset


def _columns(x: Array) -> Array:
    return contiguous(x).reshape(len(x), -1)
