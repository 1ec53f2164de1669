"""A matrix times a panel: a matrix whose rows are one vector each, side by side in the cache. It needs no masks."""

from typing import Any

from deeplearn.ops.cpu.kernel import Pointer
from deeplearn.ops.cpu.native import inner, opaque, shifted
from deeplearn.ops.cpu.vector import ROWS, add_outer, full, load, store

Matrix = tuple[Pointer, int, int, int]  # its first number, its rows, its columns, and the distance between its rows


@inner
def times_panel(a: Matrix, panel: Pointer, y: Pointer, width: int, whole: Any, adding: bool) -> None:
    """Set y = a @ panel, or add that to y. Rows of y and the panel are `width` long, and `whole` is a row's mask."""
    start, rows, depth, step = a
    zero, row = full(0, panel, whole), 0
    while row < rows:
        left, some = (
            rows - row,
            (shifted(start, row * step), depth, step, panel, shifted(y, row * width), width, adding),
        )
        if left >= ROWS and left != ROWS + 2:  # two tiles of four are quicker than six and two
            row += _tile((zero, zero, zero, zero, zero, zero), ROWS, some, whole)
        elif left > 2:
            row += _tile((zero, zero, zero, zero), min(left, 4), some, whole)
        else:
            row += _tile((zero, zero), left, some, whole)


@inner
def _tile(tile: Any, rows: int, operands: tuple, whole: Any) -> int:
    a, depth, step, panel, y, width, adding = operands
    k = 0
    while k < depth:
        tile = add_outer(tile, a, k, step, rows - 1, load(panel, k * width, whole))
        k = opaque(k + 1)
    for i in range(len(tile)):
        if i < rows:
            store(y, i * width, tile[i] + load(y, i * width, whole) if adding else tile[i], whole)
    return rows
