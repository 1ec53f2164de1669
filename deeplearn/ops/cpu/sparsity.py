"""The sparsity penalty's derivative. There is only one number for each unit, so this is a plain loop."""

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, kernel, share
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.sparsity import MARGIN


def sparsity_slope(p: np.ndarray, target: float, weight: float) -> np.ndarray:
    slope = empty(p.shape, p.dtype)
    low, high = (float(p.dtype.type(limit)) for limit in (MARGIN, 1 - MARGIN))
    _sparsity_slope(p, float(target), float(weight), low, high, slope, p.size, work=4 * p.size)
    return slope


@kernel
def _sparsity_slope(
    part: int, parts: int, p: Pointer, target: float, weight: float, low: float, high: float, slope: Pointer, size: int
) -> None:
    start, stop = share(part, parts, size)
    for i in range(start, stop):
        mean = min(max(p[i], low), high)
        slope[i] = weight * ((1 - target) / (1 - mean) - target / mean)
