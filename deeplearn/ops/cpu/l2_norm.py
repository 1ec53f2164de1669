"""L2 normalisation of x, seen as (C, M), with vectors along the M positions and samples."""

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, block, kernel, optional, part_count
from deeplearn.ops.cpu.native import given
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, sqrt, store, where
from deeplearn.ops.dispatch.memory import empty


def l2_norm(x: np.ndarray, epsilon: float) -> np.ndarray:
    return l2_norm_backward(x, None, epsilon)


def l2_norm_backward(x: np.ndarray, dy: np.ndarray | None, epsilon: float) -> np.ndarray:
    out, M, work = empty(x.shape, x.dtype), x.size // len(x), x.size / 2
    _l2_norm(x, optional(dy, x.dtype), out, len(x), M, float(epsilon), work=work, parts=part_count(work, M // 64))
    return out


@kernel
def _l2_norm(part: int, parts: int, x: Pointer, dy: Pointer, out: Pointer, C: int, M: int, epsilon: float) -> None:
    """Write y to `out`, or dx if dy is given. One pass over the channels finds both sums."""
    _, _, left, right = block(part, parts, parts, 1, M, 64)
    for m in range(left, right, COLUMNS * lanes(x)):
        mask = first(right - m, x)
        squares = products = full(0, x, mask)
        for at in range(m, C * M, M):
            value = load(x, at, mask)
            squares += value * value
            if given(dy):
                products += value * load(dy, at, mask)
        norm = sqrt(squares)
        divisor = where(norm < epsilon, epsilon, norm)
        along_y = where(norm < epsilon, 0, products / divisor)
        for at in range(m, C * M, M):
            y = load(x, at, mask) / divisor
            store(out, at, (load(dy, at, mask) - y * along_y) / divisor if given(dy) else y, mask)
