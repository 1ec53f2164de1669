"""ROI pooling by the kernels in roi_pool.cu."""

import numpy as np

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, WARP, ceil_div

TILE = 16


def roi_pool(x: Array, boxes: Array, size: tuple[int, int]) -> Array:
    y = empty((len(x), *size, len(boxes)), x.dtype)
    _run("roi_pool", y.size, x, boxes, y, (*x.shape, *y.shape[1:]))
    return y


def roi_pool_backward(dy: Array, boxes: Array, map_size: tuple[int, int]) -> Array:
    dx = empty((len(dy), *map_size), dy.dtype)
    _run("roi_pool_backward", WARP * dx[0].size * ceil_div(len(dx), TILE), dy, boxes, dx, (*dx.shape, *dy.shape[1:]))
    return dx


def _run(name: str, threads: int, source: Array, boxes: Array, out: Array, sizes: tuple[int, ...]) -> None:
    kernels, reads = Kernels("roi_pool.cu", out.dtype, TILE=TILE), (contiguous(source), contiguous(boxes))
    kernels.launch(name, ceil_div(threads, THREADS), THREADS, reads, (out,), (np.array(sizes, np.int32),))
