"""The loss in one pass, with vectors along the samples."""

import math

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, kernel
from deeplearn.ops.cpu.native import scratch
from deeplearn.ops.cpu.vector import COLUMNS, exp, first, full, lanes, load, store, where
from deeplearn.ops.dispatch.memory import empty


def soft_cross_entropy(z: np.ndarray, t: np.ndarray) -> np.ndarray:
    loss = empty((1,), z.dtype)
    _soft_cross_entropy(z, t, loss, *z.shape, work=z.size + 40 * z.shape[1], parts=1)
    return loss[0, ...]


@kernel
def _soft_cross_entropy(
    part: int, parts: int, z: Pointer, t: Pointer, loss: Pointer, classes: int, columns: int
) -> None:
    """Each sample adds (sum of t) ln(sum of e^s) - sum of t s, for s = z - the largest z."""
    added, width, kept = 0.0, COLUMNS * lanes(z), scratch(z)
    for start in range(0, columns, width):
        mask = first(columns - start, z)
        largest = load(z, start, mask)
        for at in range(start, classes * columns, columns):
            largest = where(load(z, at, mask) > largest, load(z, at, mask), largest)
        powers, targets, products = full(0, z, mask), full(0, z, mask), full(0, z, mask)
        for at in range(start, classes * columns, columns):
            shifted = load(z, at, mask) - largest
            powers += exp(shifted)
            targets += load(t, at, mask)
            products += load(t, at, mask) * shifted
        store(kept, 0, powers, mask)
        store(kept, width, targets, mask)
        store(kept, 2 * width, products, mask)
        for lane in range(min(width, columns - start)):
            added += kept[width + lane] * math.log(kept[lane]) - kept[2 * width + lane]
    loss[0] = added / columns
