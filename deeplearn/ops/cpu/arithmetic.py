"""Sums, products and copies, a wide vector at a time."""

import math

import numpy as np

from deeplearn.ops.cpu.kernel import Grid, Pointer, Strided, aligned, block_of, kernel, optional, share, steps
from deeplearn.ops.cpu.native import given, scratch, shifted
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, store, total, transpose_square
from deeplearn.ops.memory import empty


def combine(a: np.ndarray, alpha: float, b: np.ndarray | None, beta: float) -> np.ndarray:
    y, work = empty(a.shape, a.dtype), a.size / 4
    _combine(a, float(alpha), optional(b, a.dtype), float(beta), False, y, Grid.of(y, work), work=work)
    return y


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    y, work = empty(a.shape, a.dtype), a.size / 4
    _combine(a, 1.0, b, 1.0, True, y, Grid.of(y, work), work=work)
    return y


@kernel
def _combine(
    part: int, parts: int, a: Pointer, alpha: float, b: Pointer, beta: float, product: int, y: Pointer, grid: Grid
) -> None:
    top, bottom, left, right = block_of(part, parts, grid)
    for row in range(top, bottom):
        stop = row * grid.columns + right
        for i in range(row * grid.columns + left, stop, COLUMNS * lanes(a)):
            mask = first(stop - i, a)
            value = alpha * load(a, i, mask)
            if product:
                value *= load(b, i, mask)
            elif given(b):
                value += beta * load(b, i, mask)
            store(y, i, value, mask)


def row_sums(x: np.ndarray, scale: float) -> np.ndarray:
    y = empty(x.shape[:1], x.dtype)
    _row_sums(x, float(scale), y, len(x), x.size // len(x), work=x.size / 8 + 20 * len(x))
    return y


@kernel
def _row_sums(part: int, parts: int, x: Pointer, scale: float, y: Pointer, rows: int, columns: int) -> None:
    top, bottom = share(part, parts, rows)
    for row in range(top, bottom):
        running = full(0, x, first(0, x))
        for i in range(0, columns, COLUMNS * lanes(x)):
            running += load(x, row * columns + i, first(columns - i, x))
        y[row] = scale * total(running)


def assign(target: np.ndarray, source: np.ndarray) -> None:
    """Axes that follow each other in both arrays are merged. The last two are copied, or transposed, by vectors."""
    source = aligned(np.asarray(source))
    if not target.flags.aligned:
        raise ValueError("assign: the target's numbers are not aligned in memory.")
    axes = [[1, 0, 0], [1, 0, 0]]  # each is [length, step in the target, step in the source]
    for length, to, of in sorted(
        zip(target.shape, steps(target), steps(source), strict=True), key=lambda a: -abs(a[1])
    ):
        if axes[-1][1:] == [length * to, length * of]:
            axes[-1] = [axes[-1][0] * length, to, of]
        elif length > 1:
            axes.append([length, to, of])
    if axes[-1][2] != 1:  # bring the axis along which the source is contiguous next to the target's
        axes[:-1] = sorted(axes[:-1], key=lambda axis: axis[2] == 1)
    rows = math.prod(axis[0] for axis in axes[:-1])
    table = [number for axis in reversed(axes) for number in axis]
    _assign(Strided(target), Strided(source), table, len(axes), rows, work=target.size / 3 + 4 * rows, changes=[target])


@kernel
def _assign(part: int, parts: int, target: Pointer, source: Pointer, axes: Pointer, axis_count: int, rows: int) -> None:
    L, starts = lanes(target), scratch(0)
    columns, to_column, of_column, height, to_row, of_row = axes[0], axes[1], axes[2], axes[3], axes[4], axes[5]
    for i in range(L):
        starts[i], starts[L + i] = i * of_column, i * to_row
    row, bottom = share(part, parts, (rows + L - 1) // L)
    row, bottom = row * L, min(bottom * L, rows)
    while row < bottom:
        count, to, of, index = min(bottom - row, height - row % height), target, source, row
        for axis in range(3, 3 * axis_count, 3):
            to, of = shifted(to, index % axes[axis] * axes[axis + 1]), shifted(of, index % axes[axis] * axes[axis + 2])
            index //= axes[axis]
        if to_column == of_column == 1 and columns > 4:
            for i in range(count):
                for j in range(0, columns, COLUMNS * L):
                    mask = first(columns - j, to)
                    store(to, i * to_row + j, load(of, i * of_row + j, mask), mask)
        elif to_column == of_row == 1:
            for i in range(0, count, L):
                for j in range(0, columns, L):
                    transpose_square(
                        of,
                        starts,
                        i + j * of_column,
                        min(L, columns - j),
                        min(L, count - i),
                        to,
                        i * to_row + j,
                        shifted(starts, L),
                    )
        elif columns <= 4:  # short rows go a column at a time
            for j in range(columns):
                for i in range(count):
                    to[i * to_row + j * to_column] = of[i * of_row + j * of_column]
        else:
            for i in range(count):
                for j in range(columns):
                    to[i * to_row + j * to_column] = of[i * of_row + j * of_column]
        row += count


def copy(x: np.ndarray) -> np.ndarray:
    y = empty(x.shape, x.dtype)
    assign(y, x)
    return y


def zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    y = empty(shape, dtype)
    _clear(y, y.size, work=y.size / 8)
    return y


@kernel
def _clear(part: int, parts: int, y: Pointer, size: int) -> None:
    start, stop = share(part, parts, size)
    for i in range(start, stop):
        y[i] = 0


def c_ordered(x: np.ndarray) -> np.ndarray:
    return aligned(x) if x.flags.c_contiguous else copy(x)


def concatenate(first: np.ndarray, rest: tuple[np.ndarray, ...]) -> np.ndarray:
    y, top = empty((len(first) + sum(map(len, rest)), *first.shape[1:]), first.dtype), 0
    for part in (first, *rest):
        assign(y[top : top + len(part)], part)
        top += len(part)
    return y
