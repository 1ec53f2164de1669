"""Overlaps a pair at a time, with no arrays in between. Suppression compares a box only with the survivors so far."""

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, kernel, share
from deeplearn.ops.cpu.native import inner, shifted
from deeplearn.ops.memory import empty


def overlap(a: np.ndarray, b: np.ndarray, over_smaller: bool) -> np.ndarray:
    ratios = empty((len(a), len(b)), a.dtype)
    _all_pairs(a, b, ratios, len(a), len(b), int(over_smaller), work=6 * ratios.size)
    return ratios


def survivors(boxes: np.ndarray, groups: np.ndarray, limit: float, over_smaller: bool) -> np.ndarray:
    M = len(boxes)
    stays, kept = empty((M,), np.int32), empty((M,), np.int32)
    _in_turn(boxes, groups, stays, kept, M, float(limit), int(over_smaller), work=M * M, parts=1)
    return stays


@inner
def _ratio(a: Pointer, b: Pointer, over_smaller: int) -> float:
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    if min(width, height) <= 0:
        return 0.0
    shared, area_a, area_b = width * height, a[2] * a[3], b[2] * b[3]
    return shared / max(min(area_a, area_b) if over_smaller else area_a + area_b - shared, 1e-30)


@kernel
def _all_pairs(part: int, parts: int, a: Pointer, b: Pointer, y: Pointer, M: int, K: int, over_smaller: int) -> None:
    first, end = share(part, parts, M)
    for i in range(first, end):
        for k in range(K):
            y[i * K + k] = _ratio(shifted(a, 4 * i), shifted(b, 4 * k), over_smaller)


@kernel
def _in_turn(
    part: int,
    parts: int,
    boxes: Pointer,
    groups: Pointer,
    stays: Pointer,
    kept: Pointer,
    M: int,
    limit: float,
    over_smaller: int,
) -> None:
    count = 0
    for i in range(M):
        stays[i] = 1
        for place in range(count):
            k = kept[place]
            if groups[k] == groups[i] and _ratio(shifted(boxes, 4 * k), shifted(boxes, 4 * i), over_smaller) > limit:
                stays[i] = 0
                break
        kept[count] = i
        count += stays[i]
