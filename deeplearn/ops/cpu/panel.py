"""A matrix times a panel: a matrix whose rows are one vector each, side by side in the cache."""

from typing import Any

from deeplearn.ops.cpu.kernel import Pointer
from deeplearn.ops.cpu.native import inner, opaque, shifted
from deeplearn.ops.cpu.vector import ROWS, add_outer, full, load, store

Matrix = tuple[Pointer, int, int, int]  # its first number, its rows, its columns, and the distance between its rows


@inner
def times_panel(a: Matrix, panel: Pointer, y: Pointer, width: int, y_step: int, mask: Any, adding: bool) -> None:
    """Set y = a @ panel, or add that to y. The panel's rows lie `width` apart, and those of y `y_step` apart."""
    start, rows, depth, step = a
    zero, row = full(0, panel, mask), 0
    while row < rows:
        left = rows - row
        some = shifted(start, row * step), depth, step, panel, shifted(y, row * y_step), width, y_step, adding
        if left >= ROWS and left != ROWS + 2:  # two tiles of four are quicker than six and two
            row += _tile((zero, zero, zero, zero, zero, zero), ROWS, some, mask)
        elif left > 2:
            row += _tile((zero, zero, zero, zero), min(left, 4), some, mask)
        else:
            row += _tile((zero, zero), left, some, mask)


@inner
def _tile(tile: Any, rows: int, operands: tuple, mask: Any) -> int:
    a, depth, step, panel, y, width, y_step, adding = operands
    k = 0
    while k < depth:
        tile = add_outer(tile, a, k, step, rows - 1, load(panel, k * width, mask))
        k = opaque(k + 1)
    for i in range(len(tile)):
        if i < rows:
            store(y, i * y_step, tile[i] + load(y, i * y_step, mask) if adding else tile[i], mask)
    return rows
