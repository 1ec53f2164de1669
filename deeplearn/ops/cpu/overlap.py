"""Intersection over union, one pair at a time, and non-maximum suppression on a spatial grid.

The grid's cells have about one box's size, and each lists the kept boxes that touch it. A box is compared only with
those in its own cells, so the time grows with the number of boxes and not with its square.
"""

import math

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, kernel, share
from deeplearn.ops.cpu.native import inner, shifted
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.dispatch.watching import not_replayable


def overlap(a: np.ndarray, b: np.ndarray, over_smaller: bool) -> np.ndarray:
    ratios = empty((len(a), len(b)), a.dtype)
    _all_pairs(a, b, ratios, len(a), len(b), int(over_smaller), work=6 * ratios.size)
    return ratios


def nms(boxes: np.ndarray, groups: np.ndarray, limit: float, over_smaller: bool) -> np.ndarray:
    not_replayable("the number of boxes depends on the data")
    M, side = len(boxes), math.isqrt(len(boxes)) + 1
    x, y, w, h = np.nan_to_num(boxes.T.astype(float), posinf=0, neginf=0)
    spans = np.stack([*_cells(x, w, side), *_cells(y, h, side)], axis=1)  # (M, 4)
    touched = int(((spans[:, 1] - spans[:, 0]) * (spans[:, 3] - spans[:, 2])).sum())
    lists = np.empty((side * side + touched, 2), np.int64)  # (next entry, box); each cell's list starts at its own row
    lists[: side * side] = -1
    keep = empty((M,), np.int32)
    _nms(boxes, groups, spans, lists, keep, M, side, float(limit), int(over_smaller), work=100 * M, parts=1)
    return keep


def _cells(start: np.ndarray, length: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the range of cells that each box touches along one axis."""
    start, length = start - start.min(), abs(length)
    cell = max(np.sqrt((length**2).mean()), start.max() / side, 1e-30)
    first, last = (np.clip((edge / cell).astype(np.int64), 0, side - 1) for edge in (start, start + length))
    return first, np.maximum(first, last) + 1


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
def _nms(
    part: int,
    parts: int,
    boxes: Pointer,
    groups: Pointer,
    spans: Pointer,
    lists: Pointer,
    keep: Pointer,
    M: int,
    side: int,
    limit: float,
    over_smaller: int,
) -> None:
    free = side * side
    for i in range(M):
        box, span, suppressed = shifted(boxes, 4 * i), shifted(spans, 4 * i), False
        for row in range(span[2], span[3]):
            for cell in range(row * side + span[0], row * side + span[1]):
                entry = lists[2 * cell]
                while entry >= 0 and not suppressed:
                    entry, k = lists[2 * entry], lists[2 * entry + 1]
                    suppressed = groups[k] == groups[i] and _ratio(shifted(boxes, 4 * k), box, over_smaller) > limit
        keep[i] = 0 if suppressed else 1
        for row in range(span[2], span[2] if suppressed else span[3]):
            for cell in range(row * side + span[0], row * side + span[1]):
                lists[2 * free], lists[2 * free + 1] = lists[2 * cell], i
                lists[2 * cell] = free
                free += 1
