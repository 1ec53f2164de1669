"""Cross-entropy against soft targets, by the kernels in soft_targets.cu."""

from numpy.typing import DTypeLike

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, WARP, ceil_div
from deeplearn.ops.loss import MIN_PROBABILITY

FILES = "loss.cu soft_targets.cu"


def one_hot(labels: Array, K: int, dtype: DTypeLike) -> Array:
    t = empty((int(K), *labels.shape), dtype)
    blocks = ceil_div(t.size, THREADS)
    Kernels(FILES, t.dtype, K=len(t)).launch("one_hot", blocks, THREADS, (contiguous(labels),), (t,), (labels.size,))
    return t


def soft_target_loss(p: Array, t: Array, class_weights: Array | None = None, smoothing: float = 0) -> tuple:
    return _launch("soft_target_loss", p, t, class_weights, float(smoothing), MIN_PROBABILITY)


def soft_target_loss_from_logits(z: Array, t: Array, class_weights: Array | None = None, smoothing: float = 0) -> tuple:
    return _launch("soft_target_loss_from_logits", z, t, class_weights, float(smoothing))


def _launch(name: str, y: Array, t: Array, class_weights: Array | None, *numbers: float) -> tuple:
    K, M = len(y), y.size // len(y)
    results = empty((1, *y.shape[1:]), y.dtype), empty((1, *y.shape[1:]), y.dtype), empty(y.shape, y.dtype)
    reads = list(map(contiguous, (y, t, class_weights)))
    Kernels(FILES, y.dtype, K=K).launch(name, ceil_div(M, 2 * WARP), 2 * WARP, reads, results, (M, *numbers))
    return results
