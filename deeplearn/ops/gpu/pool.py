"""Pooling by the kernels in pool.cu."""

import numpy as np

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, ceil_div, geometry, pack_for
from deeplearn.ops.window import Window


def mean_pool(x: Array, window: Window) -> Array:
    return _pool(x, window, largest=False)[0]


def mean_pool_backward(dy: Array, x_shape: tuple[int, ...], window: Window) -> Array:
    return max_pool_backward(dy, None, x_shape, window)


def max_pool(x: Array, window: Window) -> tuple[Array, Array]:
    return _pool(x, window, largest=True)


def max_pool_backward(dy: Array, winner: Array | None, x_shape: tuple[int, ...], window: Window) -> Array:
    dy, dx, N = contiguous(dy), empty(x_shape, dy.dtype), x_shape[3]
    winner = contiguous(winner)
    V = pack_for(N, dx, dy) if winner is None else pack_for(N, dx, dy, winner)
    kernels = Kernels("pool.cu", dy.dtype, **geometry(window, x_shape), MAX=winner is not None, V=V)
    kernels.launch("pool_backward", ceil_div(dx.size, THREADS * V), THREADS, (dy, winner), (dx,), (dx.size, N))
    return dx


def _pool(x: Array, window: Window, largest: bool) -> tuple[Array, Array]:
    x = contiguous(x)
    C, H, W, N = x.shape
    y = empty((C, *window.output_size(H, W), N), x.dtype)
    winner = empty(y.shape, np.int32) if largest else None
    V = pack_for(N, y, x)
    kernels = Kernels("pool.cu", x.dtype, **geometry(window, x.shape), MAX=largest, V=V)
    kernels.launch("pool", ceil_div(y.size, THREADS * V), THREADS, (x,), (y, winner), (y.size, N))
    return y, winner
