"""Pooling, with vectors along the batch. Backward visits each input once and asks which windows cover it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from deeplearn.ops.cpu.arithmetic import assign, copy
from deeplearn.ops.cpu.kernel import Pointer, block, column_blocks, kernel, optional, part_count
from deeplearn.ops.cpu.native import given, shifted
from deeplearn.ops.cpu.vector import COLUMNS, VECTOR_BYTES, first, full, lanes, load, store, where
from deeplearn.ops.memory import empty
from deeplearn.ops.window import Window

FEW_SAMPLES, MANY_CHANNELS = 4, 8


class _Pass(NamedTuple):
    """From (C, H, W, N) to (C, rows, columns, N), in either direction."""

    C: int
    H: int
    W: int
    N: int
    rows: int
    columns: int
    h: int
    w: int
    row_stride: int
    column_stride: int
    top: int
    left: int
    across: int


def mean_pool(x: np.ndarray, window: Window) -> np.ndarray:
    y = empty((len(x), *window.output_size(*x.shape[1:3]), x.shape[3]), x.dtype)
    _launch(_sum_ranges, x, None, y, window, backward=False)
    return y


def mean_pool_backward(dy: np.ndarray, x_shape: tuple[int, ...], window: Window) -> np.ndarray:
    dx = empty(x_shape, dy.dtype)
    _launch(_sum_ranges, dy, None, dx, window, backward=True)
    return dx


def max_pool(x: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    y = empty((len(x), *window.output_size(*x.shape[1:3]), x.shape[3]), x.dtype)
    winner = empty(y.shape, np.int32)
    _launch(_max_of_ranges, x, winner, y, window, backward=False)
    return y, winner


def max_pool_backward(dy: np.ndarray, winner: np.ndarray, x_shape: tuple[int, ...], window: Window) -> np.ndarray:
    dx = empty(x_shape, dy.dtype)
    _launch(_sum_ranges, dy, winner, dx, window, backward=True)
    return dx


def _launch(
    run: kernel, x: np.ndarray, winner: np.ndarray | None, y: np.ndarray, window: Window, backward: bool
) -> None:
    C, rows, columns, N = y.shape
    if N <= FEW_SAMPLES and C >= MANY_CHANNELS:
        return _launch_widened(run, x, winner, y, window, backward)
    top, _, left, _ = window.padding
    vectors = math.ceil(N * x.itemsize / (COLUMNS * VECTOR_BYTES))
    work = (
        4 * C * vectors * (math.prod((x if backward else y).shape[1:3]) * math.prod(window.size) + 2 * rows * columns)
    )
    parts = part_count(work, C * rows)
    across = min(column_blocks(parts, rows, 1), rows & -rows if rows < 16 else parts)
    H, W = x.shape[1:3]
    sizes = _Pass(C, H, W, N, rows, columns, *window.size, *window.stride, top, left, across)
    row_ranges = _ranges(rows, sizes.H, window.size[0], window.stride[0], top, backward)
    column_ranges = _ranges(columns, sizes.W, window.size[1], window.stride[1], left, backward)
    run(x, optional(winner, np.int32), y, sizes, row_ranges, column_ranges, work=work, parts=parts)


def _launch_widened(
    run: kernel, x: np.ndarray, winner: np.ndarray | None, y: np.ndarray, window: Window, backward: bool
) -> None:
    """So few samples would leave the lanes idle, so the channels join them on the last axis."""
    wide_y = empty((1, *y.shape[1:3], len(y) * y.shape[3]), y.dtype)
    if winner is None or backward:
        _launch(run, _widened(x), None if winner is None else _widened(winner), wide_y, window, backward)
    else:
        wide_winner = empty(wide_y.shape, np.int32)
        _launch(run, _widened(x), wide_winner, wide_y, window, backward)
        _narrow(winner, wide_winner)
    _narrow(y, wide_y)


def _widened(x: np.ndarray) -> np.ndarray:
    """(C, H, W, N) -> (1, H, W, C N)."""
    return copy(_as_floats(x).transpose(1, 2, 0, 3)).reshape(1, *x.shape[1:3], -1).view(x.dtype)


def _narrow(x: np.ndarray, wide: np.ndarray) -> None:
    assign(_as_floats(x), _as_floats(wide).reshape(*x.shape[1:3], len(x), -1).transpose(2, 0, 1, 3))


def _as_floats(x: np.ndarray) -> np.ndarray:
    """The copying kernel moves floats, and leaves their bits alone."""
    return x.view(np.float32) if x.dtype == np.int32 else x


@functools.lru_cache(256)
def _ranges(count: int, length: int, size: int, stride: int, padding: int, backward: bool) -> list[int]:
    """For each of `count` results along one axis, the start and end of the range that it draws on, within `length`."""
    ranges = []
    for i in range(count):
        if backward:
            start, end = (i + padding - size) // stride + 1, (i + padding) // stride + 1
        else:
            start, end = i * stride - padding, i * stride - padding + size
        ranges += [max(start, 0), min(end, length)]
    return ranges


@kernel
def _sum_ranges(
    part: int, parts: int, x: Pointer, winner: Pointer, y: Pointer, s: _Pass, rows: Pointer, columns: Pointer
) -> None:
    """Mean pooling either way or, given the winners, the backward pass of max pooling."""
    first_channel, end_channel, top, bottom = block(part, parts, s.across, s.C, s.rows, 1)
    scale = 1.0 if given(winner) else 1 / (s.h * s.w)
    for c in range(first_channel, end_channel):
        for i in range(top, bottom):
            start, end = rows[2 * i], rows[2 * i + 1]
            for n in range(0, s.N, COLUMNS * lanes(x)):
                mask, row = first(s.N - n, x), shifted(y, (c * s.rows + i) * s.columns * s.N + n)
                for j in range(s.columns):
                    running = full(0, x, mask)
                    for u in range(start, end):
                        for v in range(columns[2 * j], columns[2 * j + 1]):
                            at = ((c * s.H + u) * s.W + v) * s.N + n
                            value = load(x, at, mask)
                            if given(winner):
                                tap = i + s.top - u * s.row_stride + s.h * (j + s.left - v * s.column_stride)
                                value = where(load(winner, at, mask) == tap, value, 0)
                            running += value
                    store(row, j * s.N, running * scale, mask)


@kernel
def _max_of_ranges(
    part: int, parts: int, x: Pointer, winner: Pointer, y: Pointer, s: _Pass, rows: Pointer, columns: Pointer
) -> None:
    first_channel, end_channel, top, bottom = block(part, parts, s.across, s.C, s.rows, 1)
    for c in range(first_channel, end_channel):
        for i in range(top, bottom):
            start, end = rows[2 * i], rows[2 * i + 1]
            for j in range(s.columns):
                corner = s.top - i * s.row_stride + s.h * (s.left - j * s.column_stride)  # the tap of x[c, 0, 0]
                for n in range(0, s.N, COLUMNS * lanes(x)):
                    mask = first(s.N - n, x)
                    best, tap = full(-math.inf, x, mask), full(corner + start + s.h * columns[2 * j], winner, mask)
                    for v in range(columns[2 * j], columns[2 * j + 1]):
                        for u in range(start, end):
                            value = load(x, ((c * s.H + u) * s.W + v) * s.N + n, mask)
                            wins = (value > best) | (value != value)
                            best, tap = where(wins, value, best), where(wins, corner + u + s.h * v, tap)
                    at = ((c * s.rows + i) * s.columns + j) * s.N + n
                    store(y, at, best, mask)
                    store(winner, at, tap, mask)
