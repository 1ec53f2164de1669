"""ROI pooling that reads only each point's four cells. Their rows and columns are worked out once, for all channels."""

from typing import NamedTuple

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, kernel, part_count, share
from deeplearn.ops.cpu.native import shifted
from deeplearn.ops.dispatch.memory import empty


class _Sizes(NamedTuple):
    C: int
    H: int
    W: int
    h: int
    w: int
    R: int


def roi_pool(x: np.ndarray, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    s = _Sizes(*x.shape, *size, len(boxes))  # type: ignore[call-arg]
    y = empty((s.C, s.h, s.w, s.R), x.dtype)
    _read(x, *_places(boxes, s), y, s, work=4 * y.size)
    return y


def roi_pool_backward(dy: np.ndarray, boxes: np.ndarray, map_size: tuple[int, int]) -> np.ndarray:
    s = _Sizes(len(dy), *map_size, *dy.shape[1:])
    dx, work = empty((s.C, s.H, s.W), dy.dtype), 6 * dy.size
    _scatter_gradient(dy, *_places(boxes, s), dx, s, work=work, parts=part_count(work, s.C))
    return dx


def _places(boxes: np.ndarray, s: _Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Return the preceding cell and the distance past it, for the h rows and then the w columns of each box."""
    cells, fractions = empty((s.h + s.w, s.R), np.int32), empty((s.h + s.w, s.R), boxes.dtype)
    _locate(boxes, cells, fractions, s, work=8 * cells.size)
    return cells, fractions


@kernel
def _locate(part: int, parts: int, boxes: Pointer, cells: Pointer, fractions: Pointer, s: _Sizes) -> None:
    first, end = share(part, parts, s.h + s.w)
    for k in range(first, end):
        axis, middle, length = (1, (k + 0.5) / s.h, s.H) if k < s.h else (0, (k - s.h + 0.5) / s.w, s.W)
        for r in range(s.R):
            place = min(max(boxes[4 * r + axis] + boxes[4 * r + 2 + axis] * middle - 0.5, 0.0), length - 1.0)
            cell = max(min(int(place), length - 2), 0)  # within the map even if the box holds NaN
            cells[k * s.R + r], fractions[k * s.R + r] = cell, place - cell


@kernel
def _read(part: int, parts: int, x: Pointer, cells: Pointer, fractions: Pointer, y: Pointer, s: _Sizes) -> None:
    first, end = share(part, parts, s.C * s.h)
    below, beside = s.W * min(s.H - 1, 1), min(s.W - 1, 1)
    for line in range(first, end):
        channel, row = shifted(x, line // s.h * s.H * s.W), line % s.h * s.R
        for j in range(s.w):
            column, out = (s.h + j) * s.R, shifted(y, (line * s.w + j) * s.R)
            for r in range(s.R):
                p = shifted(channel, cells[row + r] * s.W + cells[column + r])
                down, right = fractions[row + r], fractions[column + r]
                upper = p[0] + right * (p[beside] - p[0])
                lower = p[below] + right * (p[below + beside] - p[below])
                out[r] = upper + down * (lower - upper)


@kernel
def _scatter_gradient(
    part: int, parts: int, dy: Pointer, cells: Pointer, fractions: Pointer, dx: Pointer, s: _Sizes
) -> None:
    """A part has whole channels, so no two threads add to one cell."""
    first, end = share(part, parts, s.C)
    below, beside = s.W * min(s.H - 1, 1), min(s.W - 1, 1)
    for k in range(first * s.H * s.W, end * s.H * s.W):
        dx[k] = 0
    for line in range(first * s.h, end * s.h):
        channel, row = shifted(dx, line // s.h * s.H * s.W), line % s.h * s.R
        for j in range(s.w):
            column, given = (s.h + j) * s.R, shifted(dy, (line * s.w + j) * s.R)
            for r in range(s.R):
                p = shifted(channel, cells[row + r] * s.W + cells[column + r])
                lower, right = given[r] * fractions[row + r], fractions[column + r]
                upper = given[r] - lower
                p[0] += upper - upper * right
                p[beside] += upper * right
                p[below] += lower - lower * right
                p[below + beside] += lower * right
