"""Batch normalisation by the kernels in batch_norm.cu."""

import numpy as np

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, WARP, ceil_div, widest_pack
from deeplearn.ops.gpu.sums import reduction_grid


def moments(x: Array) -> tuple[Array, Array]:
    x = contiguous(x)
    C, M = len(x), x.size // len(x)
    V = widest_pack(M, x)
    parts, threads = reduction_grid(M, V)
    partial, mean, var = empty((C, parts, 2), np.float64), empty((C,), x.dtype), empty((C,), x.dtype)
    kernels = Kernels("batch_norm.cu", x.dtype, V=V)
    kernels.launch("moments", C * parts, threads, (x,), (partial, mean, var), (M, parts))
    if parts > 1:
        kernels.launch("finish_moments", C, WARP, (x, partial), (mean, var), (M, parts))
    return mean, var


def batch_norm(x: Array, mean: Array, var: Array, gamma: Array, beta: Array, eps: float, relu: bool = False) -> Array:
    x, *channel = map(contiguous, (x, mean, var, gamma, beta))
    y, M = empty(x.shape, x.dtype), x.size // len(x)
    V = widest_pack(M, x)
    parts = ceil_div(M, THREADS * V)
    numbers = M, parts, float(eps), relu
    Kernels("batch_norm.cu", x.dtype, V=V).launch("batch_norm", len(x) * parts, THREADS, (x, *channel), (y,), numbers)
    return y


def batch_norm_backward(
    x: Array,
    dy: Array,
    mean: Array,
    var: Array,
    gamma: Array,
    beta: Array,
    eps: float,
    relu: bool = False,
    fixed_statistics: bool = False,
) -> tuple[Array, Array, Array]:
    x, dy, *channel = map(contiguous, (x, dy, mean, var, gamma, beta))
    C, M = len(x), x.size // len(x)
    V = widest_pack(M, x, dy)
    parts, threads = reduction_grid(M, V, alone=2)
    partial = empty((C, parts, 2), x.dtype)
    gradients = empty(x.shape, x.dtype), empty((C,), x.dtype), empty((C,), x.dtype)
    kernels, numbers = Kernels("batch_norm.cu", x.dtype, V=V), (M, parts, float(eps), relu)
    if parts > 1:
        kernels.launch("gradient_sums", C * parts, threads, (x, dy, *channel), (partial,), numbers)
    reads = x, dy, *channel, partial
    kernels.launch("batch_norm_backward", C * parts, threads, reads, gradients, (*numbers, fixed_statistics))
    return gradients
