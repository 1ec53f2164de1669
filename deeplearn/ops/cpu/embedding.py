"""Embedding. Parts take rows of w, so no two of them add to the same number."""

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, kernel, share
from deeplearn.ops.dispatch.memory import empty


def embed(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    y = empty((len(w), *x.shape), w.dtype)
    _embed(x, w, y, *w.shape, x.size, work=2 * y.size)
    return y


@kernel
def _embed(part: int, parts: int, x: Pointer, w: Pointer, y: Pointer, E: int, V: int, count: int) -> None:
    top, bottom = share(part, parts, E)
    for e in range(top, bottom):
        for i in range(count):
            y[e * count + i] = w[e * V + int(x[i])] if 0 <= x[i] < V else 0


def embed_backward(x: np.ndarray, dy: np.ndarray, w: np.ndarray) -> np.ndarray:
    dw = empty(w.shape, w.dtype)
    _embed_backward(x, dy, dw, *w.shape, x.size, work=3 * dy.size + w.size / 8)
    return dw


@kernel
def _embed_backward(part: int, parts: int, x: Pointer, dy: Pointer, dw: Pointer, E: int, V: int, count: int) -> None:
    top, bottom = share(part, parts, E)
    for e in range(top, bottom):
        for v in range(V):
            dw[e * V + v] = 0
        for i in range(count):
            if 0 <= x[i] < V:
                dw[e * V + int(x[i])] += dy[e * count + i]
