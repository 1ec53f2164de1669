"""Group normalisation by the kernels in group_norm.cu."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.arithmetic import row_sums
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import WARP, ceil_div

SLICES = 32


def group_norm(x: Array, gamma: Array, beta: Array, groups: int, eps: float) -> Array:
    y = empty(x.shape, x.dtype)
    _run("group_norm", [x, gamma, beta], [y], groups, eps)
    return y


def group_norm_backward(x: Array, dy: Array, gamma: Array, groups: int, eps: float) -> tuple[Array, Array, Array]:
    dx, dy_xhat = empty(x.shape, x.dtype), empty(x.shape, x.dtype)
    _run("group_norm_backward", [x, dy, gamma], [dx, dy_xhat], groups, eps)
    return dx, row_sums(dy_xhat), row_sums(dy)


def _run(name: str, inputs: list[Array], outputs: list[Array], groups: int, eps: float) -> None:
    x, N = inputs[0], inputs[0].shape[-1]
    numbers = x.size // (groups * N), N, x.size // (len(x) * N), float(eps)
    kernels = Kernels("group_norm.cu", x.dtype, SLICES=SLICES)
    kernels.launch(name, groups * ceil_div(N, WARP), (WARP, SLICES), list(map(contiguous, inputs)), outputs, numbers)
