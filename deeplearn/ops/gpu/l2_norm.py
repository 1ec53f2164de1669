"""L2 normalisation by the kernels in l2_norm.cu."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import WARP, ceil_div


def l2_norm(x: Array, epsilon: float) -> Array:
    return _by_columns("l2_norm", [x], epsilon)


def l2_norm_backward(x: Array, dy: Array, epsilon: float) -> Array:
    return _by_columns("l2_norm_backward", [x, dy], epsilon)


def _by_columns(name: str, inputs: list[Array], epsilon: float) -> Array:
    out = empty(inputs[0].shape, inputs[0].dtype)
    C, M = len(out), out.size // len(out)
    kernels = Kernels("l2_norm.cu", out.dtype)
    kernels.launch(name, ceil_div(M, 2 * WARP), 2 * WARP, list(map(contiguous, inputs)), (out,), (C, M, float(epsilon)))
    return out
