"""Cross-channel normalisation by the kernels in cross_channel_norm.cu."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, ceil_div


def cross_channel_norm(x: Array, n: int, alpha: float, beta: float, k: float) -> Array:
    return _run("cross_channel_norm", [x], n, alpha, beta, k)


def cross_channel_norm_backward(x: Array, dy: Array, n: int, alpha: float, beta: float, k: float) -> Array:
    return _run("cross_channel_norm_backward", [x, dy], n, alpha, beta, k)


def _run(name: str, inputs: list[Array], n: int, *settings: float) -> Array:
    out = empty(inputs[0].shape, inputs[0].dtype)
    numbers = len(out), out.size // len(out), n, *map(float, settings)
    kernels = Kernels("cross_channel_norm.cu", out.dtype)
    kernels.launch(name, ceil_div(out.size, THREADS), THREADS, list(map(contiguous, inputs)), (out,), numbers)
    return out
