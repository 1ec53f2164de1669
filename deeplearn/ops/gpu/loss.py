"""Softmax and the losses by the kernels in loss.cu."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, WARP, pieces
from deeplearn.ops.gpu.sums import MOST_PARTS, finished, sharing


def softmax(z: Array) -> Array:
    return _by_columns("softmax", z)


def softmax_backward(p: Array, dp: Array) -> Array:
    return _by_columns("softmax_backward", p, dp)


def _by_columns(name: str, *inputs: Array) -> Array:
    out = empty(inputs[0].shape, inputs[0].dtype)
    M = out.size // len(out)
    kernels = Kernels("loss.cu", out.dtype, K=len(out))
    kernels.launch(name, pieces(M, 2 * WARP), 2 * WARP, list(map(contiguous, inputs)), (out,), (M,))
    return out


def softmax_cross_entropy(z: Array, labels: Array, class_weights: Array | None = None) -> tuple[Array, Array, Array]:
    return classify("softmax_cross_entropy", z, labels, class_weights)


def classify(
    name: str, z: Array, labels: Array, class_weights: Array | None, *more: float
) -> tuple[Array, Array, Array]:
    """Run one of the two cross-entropy kernels."""
    M = labels.size
    blocks, threads = min(MOST_PARTS, pieces(M, THREADS)), min(THREADS, WARP * pieces(M, WARP))
    partial, dz = empty((2, blocks), z.dtype), empty(z.shape, z.dtype)
    reads = list(map(contiguous, (z, labels, class_weights)))
    Kernels("loss.cu", z.dtype, K=len(z)).launch(name, blocks, threads, reads, (partial, dz), (M, *more))
    sums = finished(partial)
    return sums[0, ...], sums[1, ...], dz


def squared_error(y: Array, t: Array, count: float) -> tuple[Array, Array]:
    blocks, threads = sharing(y.size)
    partial, e = empty((1, blocks), y.dtype), empty(y.shape, y.dtype)
    reads, numbers = (contiguous(y), contiguous(t)), (y.size, float(count))
    Kernels("loss.cu", y.dtype, K=1).launch("squared_error", blocks, threads, reads, (partial, e), numbers)
    return finished(partial)[0, ...], e
