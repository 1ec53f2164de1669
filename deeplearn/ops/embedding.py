"""Embedding: a learnt vector of E numbers for each of V symbols. The look-up equals a dense layer on one-hot inputs.

    y[:, t, n] = w[:, x[t, n]]          dw[:, v] = sum of dy[:, t, n] wherever x[t, n] = v

x holds whole numbers in the network's float type. A number outside 0..V-1 gives a vector of zeros.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


@operation(x="T N", w="E V")
def embed(x: Array, w: Array) -> Array:
    """
    >>> embed(np.array([[2.0], [0.0]]), np.array([[10.0, 20.0, 30.0]])).ravel()
    array([30., 10.])
    """
    known, symbols = _symbols(x, w)
    return np.where(known, w[:, symbols], 0).astype(w.dtype, order="C")  # (E, T, N)


@operation(x="T N", dy="E T N", w="E V")
def embed_backward(x: Array, dy: Array, w: Array) -> Array:
    known, symbols = _symbols(x, w)
    dw = np.zeros_like(w, order="C")
    np.add.at(dw.T, symbols.T, np.where(known, dy, 0).T)
    return dw


def _symbols(x: Array, w: Array) -> tuple[Array, Array]:
    known = (x >= 0) & (x < w.shape[1])
    return known, np.where(known, x, 0).astype(np.int64)
