"""Embedding by the kernels in embedding.cu."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, ceil_div

TILE = 16


def embed(x: Array, w: Array) -> Array:
    y = empty((len(w), *x.shape), w.dtype)
    kernels = Kernels("embedding.cu", w.dtype, TILE=TILE)
    kernels.launch(
        "embed", ceil_div(y.size, THREADS), THREADS, (contiguous(x), contiguous(w)), (y,), (*w.shape, x.size)
    )
    return y


def embed_backward(x: Array, dy: Array, w: Array) -> Array:
    dw, (E, V) = empty(w.shape, w.dtype), w.shape
    kernels = Kernels("embedding.cu", w.dtype, TILE=TILE)
    reads = contiguous(x), contiguous(dy)
    kernels.launch("embed_backward", V * ceil_div(E, TILE), THREADS // 2, reads, (dw,), (E, V, x.size))
    return dw
