"""Position embedding. Parts take rows of the table, and vectors run along the sequences."""

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, kernel, optional, share
from deeplearn.ops.cpu.native import given
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, store, total
from deeplearn.ops.dispatch.memory import empty

FEW = 2  # so few sequences go one number at a time


def add_positions(x: np.ndarray, table: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
    y, work = empty(x.shape, x.dtype), x.size / 4 + 4 * x[..., 0].size
    _add_positions(x, table, optional(earlier, np.int32), y, *x.shape, table.shape[1], work=work)
    return y


@kernel
def _add_positions(
    part: int, parts: int, x: Pointer, table: Pointer, earlier: Pointer, y: Pointer, E: int, T: int, N: int, P: int
) -> None:
    top, bottom = share(part, parts, E)
    for e in range(top, bottom):
        for t in range(T):
            at = (e * T + t) * N
            if given(earlier) or N <= FEW:
                for n in range(N):
                    p = t + (earlier[n] if given(earlier) else 0)
                    y[at + n] = x[at + n] + table[e * P + p] if 0 <= p < P else x[at + n]
            else:
                for n in range(0, N, COLUMNS * lanes(x)):
                    mask = first(N - n, x)
                    store(y, at + n, load(x, at + n, mask) + (table[e * P + t] if t < P else 0), mask)


def add_positions_backward(dy: np.ndarray, table: np.ndarray) -> np.ndarray:
    dtable = empty(table.shape, table.dtype)
    _backward(dy, dtable, *dy.shape, table.shape[1], work=dy.size / 8 + 8 * dy[..., 0].size + table.size)
    return dtable


@kernel
def _backward(part: int, parts: int, dy: Pointer, dtable: Pointer, E: int, T: int, N: int, P: int) -> None:
    top, bottom = share(part, parts, E)
    for e in range(top, bottom):
        for t in range(min(T, P)):
            at = (e * T + t) * N
            if N <= FEW:
                dtable[e * P + t] = dy[at]
                for n in range(1, N):
                    dtable[e * P + t] += dy[at + n]
            else:
                added = full(0, dy, first(0, dy))
                for n in range(0, N, COLUMNS * lanes(dy)):
                    added += load(dy, at + n, first(N - n, dy))
                dtable[e * P + t] = total(added)
        for p in range(T, P):
            dtable[e * P + p] = 0
