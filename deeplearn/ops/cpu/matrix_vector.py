"""A large matrix times one vector, as when a language model writes a token.

Each weight is used once, so memory sets the speed. Both kernels read the weights in a few long runs at a time.
"""

from typing import Any

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, Strided, block, kernel, optional, part_count, share, steps
from deeplearn.ops.cpu.native import given, inner
from deeplearn.ops.cpu.streaming import prefetch_ahead
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, store, total
from deeplearn.ops.dispatch.memory import empty

RUNS = 4
SHORTEST_RUN = 4096  # numbers


def matrix_vector(w: np.ndarray, x: np.ndarray, b: np.ndarray | None) -> np.ndarray:
    """w @ x + b, for an x of one column, and a w whose rows or whose columns are contiguous."""
    y, b, (row_step, column_step), work = empty((len(w), 1), w.dtype), optional(b, w.dtype), steps(w), w.size / 4
    if column_step == 1:
        _by_rows(Strided(w), x, b, y, *w.shape, row_step, work=work, parts=part_count(work, 16))
    else:
        parts = part_count(work, max(2, min(len(w) // SHORTEST_RUN, 16)))
        _by_columns(Strided(w), x, b, y, *w.shape, column_step, work=work, parts=parts)
    return y


@kernel
def _by_rows(
    part: int, parts: int, w: Pointer, x: Pointer, b: Pointer, y: Pointer, rows: int, columns: int, step: int
) -> None:
    """A part's rows are cut into four runs, and it takes one row from each. Spare places repeat its last row."""
    top, bottom = share(part, parts, rows)
    run = (bottom - top + 3) // 4
    for start in range(top, top + run):
        some = start, min(start + run, bottom - 1), min(start + 2 * run, bottom - 1), min(start + 3 * run, bottom - 1)
        s0 = s1 = s2 = s3 = full(0, w, first(0, w))
        for i in range(0, columns, COLUMNS * lanes(w)):
            mask = first(columns - i, w)
            inputs = load(x, i, mask)
            s0 += inputs * _streamed(w, some[0] * step + i, mask)
            s1 += inputs * _streamed(w, some[1] * step + i, mask)
            s2 += inputs * _streamed(w, some[2] * step + i, mask)
            s3 += inputs * _streamed(w, some[3] * step + i, mask)
        sums = total(s0), total(s1), total(s2), total(s3)
        for j in range(4):
            y[some[j]] = sums[j] + b[some[j]] if given(b) else sums[j]


@inner
def _streamed(w: Pointer, at: int, mask: Any) -> Any:
    prefetch_ahead(w, at)
    return load(w, at, mask)


@kernel
def _by_columns(
    part: int, parts: int, w: Pointer, x: Pointer, b: Pointer, y: Pointer, rows: int, columns: int, step: int
) -> None:
    _, _, top, bottom = block(part, parts, parts, 1, rows, 64)
    for row in range(top, bottom):
        y[row] = b[row] if given(b) else 0
    for start in range(0, columns, RUNS):
        for row in range(top, bottom, COLUMNS * lanes(w)):
            mask = first(bottom - row, w)
            added = load(y, row, mask)
            for column in range(start, min(start + RUNS, columns)):
                added += x[column] * _streamed(w, column * step + row, mask)
            store(y, row, added, mask)
