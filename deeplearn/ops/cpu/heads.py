"""The matrices of one attention head: fetching them from a batch, multiplying them, and putting them back.

A batch keeps a head as (D, T, N). Here each sequence gets a matrix of its own, with a row of D numbers for each step.
The matrices are padded to whole tiles, so products need no masks. What the padding holds never reaches a result.
"""

from typing import Any, NamedTuple

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer
from deeplearn.ops.cpu.native import inner, opaque, scratch, shifted
from deeplearn.ops.cpu.vector import (
    COLUMNS,
    add_outer,
    full,
    half_mask_of,
    lanes,
    load,
    prefetch,
    register_mask_of,
    store,
    transpose_square,
)

TILE_ROWS = 8
TILE_REGISTERS = COLUMNS // 2


class Matrices(NamedTuple):
    """The sizes of a head in a batch, and of the matrices that some of its sequences become."""

    D: int
    T: int
    N: int
    row: int  # D, padded to whole registers
    size: int  # from one sequence's matrix to the next


@inner
def fetch(batch: Pointer, matrices: Pointer, m: Matrices, sequences: int, steps: int) -> None:
    """matrices[n, t, d] = batch[d, t, n], for the first few sequences and steps."""
    _move(batch, matrices, m, sequences, steps, np.int64(1))


@inner
def put_back(batch: Pointer, matrices: Pointer, m: Matrices, sequences: int, steps: int) -> None:
    """batch[d, t, n] = matrices[n, t, d]."""
    _move(batch, matrices, m, sequences, steps, np.int64(0))


@inner
def _move(batch: Pointer, matrices: Pointer, m: Matrices, sequences: int, steps: int, fetching: int) -> None:
    """Transpose squares of features by places. With all of the sequences, the places of a square span several steps."""
    L, features = lanes(batch), scratch(0)
    places = shifted(features, L)
    runs, run = (1, steps * m.N) if sequences == m.N else (steps, sequences)
    for d in range(0, m.D, L):
        for i in range(L):
            features[i] = min(d + i, m.D - 1) * m.T * m.N  # the padding repeats the last feature
        t = n = 0
        for start in range(0, runs * m.N, m.N):
            for at in range(start, start + run, L):
                count = min(L, start + run - at)
                for i in range(count):
                    places[i] = n * m.size + t * m.row
                    t, n = (t, n + 1) if n + 1 < sequences else (t + 1, 0)
                for i in range(L):
                    prefetch(batch, features[i] + at + 2 * max(L, m.N))
                if fetching:
                    transpose_square(batch, features, at, L, count, matrices, d, places)
                else:
                    transpose_square(matrices, places, d, count, min(L, m.D - d), batch, at, features)


@inner
def transpose_rows(matrix: Pointer, rows: int, row: int, transposed: Pointer, width: int) -> None:
    """Write the first rows of a matrix as the columns of `transposed`, whose own rows are `width` long."""
    L, sources = lanes(matrix), scratch(0)
    targets = shifted(sources, L)
    for top in range(0, width, L):
        for i in range(L):
            sources[i], targets[i] = min(top + i, rows - 1) * row, i * width
        for d in range(0, row, L):
            transpose_square(matrix, sources, d, L, L, transposed, d * width + top, targets)


@inner
def multiply(left: tuple, right: Pointer, y: Pointer, rows: int, depth: int, columns: int, adding: int) -> None:
    """Set y = a @ right, or add that to y. `left` is a's first number, and its strides along rows and along columns.

    `right` and y have `columns` numbers in a row, which is a whole number of registers.
    """
    a, a_row, a_column = left
    width = TILE_REGISTERS * lanes(y)
    for i in range(0, rows, TILE_ROWS):
        for j in range(0, columns, width):
            operands = shifted(a, i * a_row), a_row, a_column, shifted(right, j), shifted(y, i * columns + j)
            if j + width <= columns:
                _tile(operands, depth, columns, adding, half_mask_of(-1, y))
            else:
                _tile(operands, depth, columns, adding, register_mask_of(-1, y))


@inner
def _tile(operands: tuple, depth: int, columns: int, adding: int, mask: Any) -> None:
    a, a_row, a_column, right, y = operands
    zero = full(0, y, mask)
    tile, a_at, right_at, left = (zero, zero, zero, zero, zero, zero, zero, zero), 0, 0, depth
    while left > 0:
        tile = add_outer(tile, a, a_at, a_row, TILE_ROWS - 1, load(right, right_at, mask))
        a_at, right_at, left = opaque(a_at + a_column), opaque(right_at + columns), opaque(left - 1)
    for i in range(TILE_ROWS):
        store(y, i * columns, tile[i] + load(y, i * columns, mask) if adding else tile[i], mask)
