"""Position embedding: add to each step of a sequence the column of a table (E, P) that belongs to its position.

    y[:, t, n] = x[:, t, n] + table[:, p], where p = earlier[n] + t

    dx = dy        dtable[:, p] = sum of dy[:, t, n] over the steps at position p

`earlier` counts the steps of each sequence that came before these. None means 0. A position outside the table adds 0.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


@operation(x="E T N", table="E P", earlier="int32: N")
def add_positions(x: Array, table: Array, earlier: Array | None = None) -> Array:
    """
    >>> add_positions(np.ones((1, 2, 1)), np.array([[10.0, 20.0, 30.0]]), np.int32([1])).ravel()
    array([21., 31.])
    """
    p = np.arange(x.shape[1], like=x)[:, None]  # (T, 1)
    if earlier is not None:
        p = earlier + p  # (T, N)
    inside = (p >= 0) & (p < table.shape[1])
    return x + np.where(inside, table[:, np.where(inside, p, 0)], 0)


@operation(dy="E T N", table="E P")
def add_positions_backward(dy: Array, table: Array) -> Array:
    """Return dtable, for sequences that start at position 0."""
    used = min(dy.shape[1], table.shape[1])
    dtable = np.zeros_like(table, order="C")
    dtable[:, :used] = dy[:, :used].sum(axis=2)
    return dtable
