"""Cross-entropy against a table of targets, by its kernel in loss.cu."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, pieces
from deeplearn.ops.gpu.sums import finished


def soft_cross_entropy(z: Array, t: Array) -> Array:
    K, N = z.shape
    partial = empty((1, pieces(N, THREADS)), z.dtype)
    reads = contiguous(z), contiguous(t)
    Kernels("loss.cu", z.dtype, K=K).launch("soft_cross_entropy", partial.size, THREADS, reads, (partial,), (N,))
    return finished(partial)[0, ...]
