"""Copying between any layouts. Axes that are contiguous in both are merged, and the last two are vectorised."""

import functools
import math
from typing import NamedTuple

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, Strided, aligned, kernel, optional, share
from deeplearn.ops.cpu.native import inner, scratch, shifted
from deeplearn.ops.cpu.picking import FILLED, LOADED, placed, table_of
from deeplearn.ops.cpu.streaming import AHEAD, is_large, prefetch_ahead
from deeplearn.ops.cpu.vector import (
    COLUMNS,
    VECTOR_BYTES,
    first,
    lanes,
    load,
    prefetch_bytes,
    register_mask_of,
    store,
    transpose_square,
)

CLOSE = 4  # numbers up to this far apart are picked out of a register


class Axis(NamedTuple):
    length: int
    to: int  # the stride in the target
    of: int  # the stride in the source


def assign(target: np.ndarray, source: np.ndarray) -> None:
    source = aligned(np.asarray(source))
    if not target.flags.aligned:
        raise ValueError("assign: the target's numbers are not aligned in memory.")
    plan, work = _plan(target.shape, target.strides, source.strides, target.itemsize)
    _assign(Strided(target), Strided(source), *plan, is_large(target), work=work, changes=[target])


@functools.lru_cache(1024)
def _plan(
    shape: tuple[int, ...], to_strides: tuple[int, ...], of_strides: tuple[int, ...], itemsize: int
) -> tuple[tuple, float]:
    """Return the arguments of `_assign`, and its work."""
    axes = [Axis(1, 0, 0)] * 3
    given = [Axis(n, to // itemsize, of // itemsize) for n, to, of in zip(shape, to_strides, of_strides, strict=True)]
    for length, to, of in sorted(given, key=lambda axis: -abs(axis.to)):
        if axes[-1][1:] == (length * to, length * of):
            axes[-1] = Axis(axes[-1].length * length, to, of)
        elif length > 1:
            axes.append(Axis(length, to, of))
    if axes[-1][1:] != (1, 1) and all(0 < step <= CLOSE for step in axes[-1][1:]):
        axes.append(Axis(1, 1, 1))  # rows of one number
    elif axes[-1].of != 1:  # bring the axis along which the source is contiguous next to the target's
        axes[:-1] = sorted(axes[:-1], key=lambda axis: axis.of == 1)

    *outer, rows, columns = axes
    outer = [axis for axis in outer if axis.length > 1] or outer[:1]
    together, line, L = 0, optional(None, np.int32), VECTOR_BYTES // itemsize
    if columns.length <= L and columns[1:] == (1, 1):
        together, line = _short_rows(rows, columns.length, L)
    row_count = rows.length * math.prod(axis.length for axis in outer)
    table = [number for axis in reversed(outer) for number in axis]
    return (columns, rows, table, len(outer), row_count, together, line), row_count * (
        columns.length / 3 + 4 / max(together, 1)
    )


def _short_rows(rows: Axis, columns: int, L: int) -> tuple[int, np.ndarray]:
    """Return how many contiguous rows fit in one register, and how to pick them."""
    together = (L - columns) // max(rows.to, rows.of) + 1 if min(rows.to, rows.of) >= columns else 1
    sources = np.full(L, -1)
    for i in range(together):
        sources[i * rows.to : i * rows.to + columns] = i * rows.of + np.arange(columns)
    return together, table_of(sources)


@kernel
def _assign(
    part: int,
    parts: int,
    target: Pointer,
    source: Pointer,
    columns: Axis,
    rows: Axis,
    outer: Pointer,
    outer_count: int,
    row_count: int,
    together: int,
    line: Pointer,
    large: int,
) -> None:
    """The rows of all the matrices are shared out. `outer` has the other axes, the innermost first."""
    L, starts = lanes(target), scratch(0)
    for i in range(L):
        starts[i], starts[L + i] = i * columns.of, i * rows.to
    start, stop = share(part, parts, (row_count + L - 1) // L)
    left = min(stop * L, row_count) - start * L
    matrix, row = divmod(start * L, rows.length)
    to_start = of_start = neighbours = 0
    while left > 0:
        if neighbours:  # dividing takes longer than a small matrix does
            to_start, of_start, neighbours = to_start + outer[1], of_start + outer[2], neighbours - 1
        else:
            to_start, of_start, neighbours, index = 0, 0, outer[0] - 1 - matrix % outer[0], matrix
            for axis in range(0, 3 * outer_count, 3):
                index, place = divmod(index, outer[axis])
                to_start, of_start = to_start + place * outer[axis + 1], of_start + place * outer[axis + 2]
        to, of = shifted(target, to_start + row * rows.to), shifted(source, of_start + row * rows.of)
        count = min(left, rows.length - row)
        if together * columns.length > 2:
            _pick_rows(to, of, rows, count, together, line)
        elif columns.to == columns.of == 1 and columns.length > 4:
            _copy_rows(to, of, rows, count, columns.length, large)
        elif columns.to == rows.of == 1:
            for i in range(0, count, L):
                for j in range(0, columns.length, L):
                    height, width = min(L, columns.length - j), min(L, count - i)
                    transpose_square(
                        of, starts, i + j * columns.of, height, width, to, i * rows.to + j, shifted(starts, L)
                    )
        elif columns.length <= 4:
            _copy_numbers(to, of, columns, Axis(count, rows.to, rows.of))
        else:
            _copy_numbers(to, of, Axis(count, rows.to, rows.of), columns)
        matrix, row, left = matrix + 1, 0, left - count


@inner
def _pick_rows(to: Pointer, of: Pointer, rows: Axis, count: int, together: int, line: Pointer) -> None:
    loaded, filled, i = line[LOADED], line[FILLED], 0
    while i < count:
        if i + together > count:
            loaded, filled = loaded & (1 << (count - i) * rows.of) - 1, filled & (1 << (count - i) * rows.to) - 1
        prefetch_bytes(of, i * rows.of, AHEAD)
        value = load(of, i * rows.of, register_mask_of(loaded, to))
        store(to, i * rows.to, placed(value, line, to), register_mask_of(filled, to))
        i += together


@inner
def _copy_rows(to: Pointer, of: Pointer, rows: Axis, count: int, length: int, large: int) -> None:
    for i in range(count):
        for j in range(0, length, COLUMNS * lanes(to)):
            if large:
                prefetch_ahead(of, i * rows.of + j)
                prefetch_ahead(to, i * rows.to + j)
            mask = first(length - j, to)
            store(to, i * rows.to + j, load(of, i * rows.of + j, mask), mask)


@inner
def _copy_numbers(to: Pointer, of: Pointer, slow: Axis, fast: Axis) -> None:
    for i in range(slow.length):
        for j in range(fast.length):
            to[i * slow.to + j * fast.to] = of[i * slow.of + j * fast.of]
