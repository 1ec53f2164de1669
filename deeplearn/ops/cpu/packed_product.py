"""A matrix product a @ b that first copies a panel of b to a workspace. It serves two shapes of dense layer.

With many samples, as when every token of a batch is one, the work is cut into slices of the samples. So a thread reads
the columns that it wrote itself. For dw = dy x^T, x is transposed only a panel at a time, in the cache.
With few samples, tiles are narrower and taller than those of weighted_sums.py, so that no register idles.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from deeplearn.ops.cpu.arithmetic import sum_of_rows
from deeplearn.ops.cpu.kernel import Pointer, Strided, Workspace, kernel, optional, part_count, share, steps
from deeplearn.ops.cpu.native import given, inner, opaque, scratch, shifted
from deeplearn.ops.cpu.streaming import prefetch_range
from deeplearn.ops.cpu.vector import (
    COLUMNS,
    ROWS,
    VECTOR_BYTES,
    add_outer,
    first,
    full,
    half_mask_of,
    lanes,
    load,
    mask_of,
    prefetch,
    register_mask_of,
    store,
    total,
    transpose_square,
)
from deeplearn.ops.dispatch.memory import empty

TALL = 8  # rows of a narrow tile, and so the fewest that a product may have
DEPTH = 256  # terms summed at a time, by a whole wide vector
ROW_BLOCK = 96  # the fewest rows that are worth copying a panel for


class _Sizes(NamedTuple):
    rows: int
    depth: int
    columns: int
    a_row: int
    a_column: int
    b_row: int
    b_column: int  # this or b_row is 1
    slices: int  # of the depth. Each has a y of its own, which is followed by the sums of a's rows.
    row_blocks: int


def product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    """a @ b + bias, for a b with contiguous rows."""
    y = empty((len(a), b.shape[1]), a.dtype)
    few_panels = y.nbytes < 8 * len(a) * COLUMNS * VECTOR_BYTES
    _launch(a, b, bias, y, slices=1, row_blocks=part_count(a.size, max(2, len(a) // ROW_BLOCK)) if few_panels else 1)
    return y


def weight_gradients(x: np.ndarray, dy: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """dy @ x.T and the sums of dy's rows, both times `scale`. Both arrays must have contiguous rows."""
    (outputs, samples), inputs = dy.shape, len(x)
    panels = math.ceil(inputs * x.itemsize / (COLUMNS * VECTOR_BYTES))
    row_blocks = max(1, min(outputs // (2 * ROW_BLOCK), 8 // panels))
    slices = 2
    while slices * row_blocks * panels < 8 and samples >= 2 * slices * DEPTH:
        slices *= 2
    sums = empty((slices, outputs * (inputs + 1)), x.dtype)
    _launch(dy, x.T, None, sums, slices, row_blocks)
    added = sum_of_rows(sums, scale)
    return added[:-outputs].reshape(outputs, inputs), added[-outputs:]


def _launch(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None, y: np.ndarray, slices: int, row_blocks: int) -> None:
    L = VECTOR_BYTES // a.itemsize
    sizes = _Sizes._make([*a.shape, b.shape[1], *steps(a), *steps(b), slices, row_blocks])
    work, tasks = (
        a.size * math.ceil(sizes.columns / L) / 2,
        slices * row_blocks * math.ceil(sizes.columns / COLUMNS / L),
    )
    room = Workspace.of(DEPTH * COLUMNS * L, a.dtype)
    _multiply(Strided(a), Strided(b), optional(bias, a.dtype), y, room, sizes, work=work, parts=part_count(work, tasks))


@kernel
def _multiply(
    part: int, parts: int, a: Pointer, b: Pointer, bias: Pointer, y: Pointer, panel: Pointer, s: _Sizes
) -> None:
    L, zero = lanes(a), full(0, a, mask_of(-1, a))
    half, one = full(0, a, half_mask_of(-1, a)), full(0, a, register_mask_of(-1, a))
    panels = (s.columns + COLUMNS * L - 1) // (COLUMNS * L)
    first_task, end_task = share(part, parts, s.slices * s.row_blocks * panels)
    for task in range(first_task, end_task):
        piece, left = task // panels // s.row_blocks, task % panels * COLUMNS * L
        start, stop = share(piece, s.slices, (s.depth + L - 1) // L)
        start, stop = start * L, min(stop * L, s.depth)
        top, bottom = share(task // panels % s.row_blocks, s.row_blocks, s.rows)
        own_y = shifted(y, piece * s.rows * (s.columns + 1))
        if s.slices > 1 and left == 0:
            for i in range(top, bottom):
                own_y[s.rows * s.columns + i] = _sum(shifted(a, i * s.a_row + start), stop - start)

        columns = min(s.columns - left, COLUMNS * L)
        width = L if columns <= L else COLUMNS // 2 * L if columns <= COLUMNS // 2 * L else COLUMNS * L
        height, most = ROWS if width == COLUMNS * L else TALL, DEPTH * COLUMNS * L // width
        bits = -1 if columns == 64 else (1 << columns) - 1
        for k in range(start, stop, most):
            depth, corner = min(most, stop - k), k * s.b_row + left * s.b_column
            _pack(shifted(b, corner), panel, depth, columns, width, s)
            following = corner + depth * s.b_row if k + depth < stop else start * s.b_row + (left + width) * s.b_column
            tiles = (bottom - top + height - 1) // height
            runs, run, run_step = (depth, columns, s.b_row) if s.b_column == 1 else (columns, depth, s.b_column)
            for number in range(tiles):
                row = top + number * height
                for j in range(*share(number, tiles, runs)):  # each tile asks for a share of the next panel
                    prefetch_range(shifted(b, following + j * run_step), run)
                skipped = max(row + height - s.rows, 0)  # the last tile moves up, over rows that are done
                row -= skipped
                terms = shifted(a, row * s.a_row + k * s.a_column), panel, depth, width
                own_bias = shifted(bias, row) if given(bias) else bias
                output = shifted(own_y, row * s.columns + left), skipped, bottom - row, own_bias, k > start
                if width == COLUMNS * L:
                    _tile((zero, zero, zero, zero, zero, zero), terms, output, s, mask_of(-1, a), mask_of(bits, a))
                elif width > L:
                    _tile(
                        (half, half, half, half, half, half, half, half),
                        terms,
                        output,
                        s,
                        half_mask_of(-1, a),
                        half_mask_of(bits, a),
                    )
                else:
                    _tile(
                        (one, one, one, one, one, one, one, one),
                        terms,
                        output,
                        s,
                        register_mask_of(-1, a),
                        register_mask_of(bits, a),
                    )


@inner
def _sum(x: Pointer, count: int) -> float:
    added = full(0, x, first(0, x))
    for i in range(0, count, COLUMNS * lanes(x)):
        added += load(x, i, first(count - i, x))
    return total(added)


@inner
def _pack(b: Pointer, panel: Pointer, depth: int, columns: int, width: int, s: _Sizes) -> None:
    """Copy some rows and columns of b to a panel whose rows are `width` long."""
    L, sources = lanes(b), scratch(0)
    if s.b_column == 1:
        for k in range(depth):
            store(panel, k * width, load(b, k * s.b_row, first(columns, b)), first(width, b))
        return
    targets = shifted(sources, L)
    for j in range(0, width, L):
        for i in range(L):
            sources[i], targets[i] = min(j + i, columns - 1) * s.b_column, i * width
        for k in range(0, depth, L):
            transpose_square(b, sources, k, L, min(L, depth - k), panel, k * width + j, targets)


@inner
def _tile(tile: Any, terms: tuple, output: tuple, s: _Sizes, whole: Any, mask: Any) -> None:
    a, panel, depth, width = terms
    y, first_row, end_row, bias, adding = output
    ahead, step = (4 * len(tile), s.a_column) if s.a_row == 1 else (len(tile) * s.a_row, len(tile))
    for i in range(len(tile)):
        prefetch_range(shifted(y, i * s.columns), width)
    a_at, panel_at, end = 0, 0, depth * width
    while panel_at < end:
        tile = add_outer(tile, a, a_at, s.a_row, len(tile) - 1, load(panel, panel_at, whole))
        prefetch(a, ahead)
        a_at, panel_at, ahead = opaque(a_at + s.a_column), opaque(panel_at + width), opaque(ahead + step)
    for i in range(len(tile)):
        if first_row <= i < end_row:
            if adding:
                store(y, i * s.columns, tile[i] + load(y, i * s.columns, mask), mask)
            else:
                store(y, i * s.columns, tile[i] + bias[i] if given(bias) else tile[i], mask)
