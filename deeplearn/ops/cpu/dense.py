"""Dense layers on the kernels of product.py: a convolution with one tap and one row."""

import numpy as np

from deeplearn.ops.cpu.arithmetic import combine, copy, row_sums
from deeplearn.ops.cpu.correlations import correlations
from deeplearn.ops.cpu.kernel import aligned, steps
from deeplearn.ops.cpu.product import Layout, Tap
from deeplearn.ops.cpu.weighted_sums import weighted_sums
from deeplearn.ops.dispatch.memory import empty

FEW = 8  # so few samples would leave most lanes idle, so the vectors run along the weights instead


def dense(x: np.ndarray, w: np.ndarray, b: np.ndarray | None) -> np.ndarray:
    (inputs, samples), w = x.shape, aligned(w)
    if samples > FEW or max(w.shape) <= FEW:
        return _product(w, x, b)
    y = _dot_products(x.T, w).T if inputs > FEW and steps(w)[1] == 1 else _product(x.T, w.T, None).T
    return copy(y) if b is None else combine(y, 1, np.broadcast_to(b[:, None], y.shape), 1)


def dense_backward_weights(x: np.ndarray, dy: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    db = row_sums(dy, scale)
    if scale != 1:
        dy = combine(dy, scale, None, 1)
    long_sums = len(x) <= FEW < x.shape[1] or x.shape[1] >= 8 * max(len(dy), 32)  # then transposing x would not pay
    return _dot_products(dy, x) if long_sums else _product(dy, x.T, None), db


def _product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    """a @ b, with vectors along the rows of b."""
    a, b = aligned(a), _with_contiguous_rows(b)
    (rows, depth), columns = a.shape, b.shape[1]
    y = empty((rows, columns), a.dtype)
    layout = Layout(1, depth, rows, 1, columns, steps(b)[0], 0, 0, columns, 0, 0, steps(a)[1], steps(a)[0], 0)
    weighted_sums(b, a, bias, y, layout, [Tap(0, 0, 1, 0, columns, 0)])
    return y


def _dot_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b.T, with vectors along the sums."""
    a, b = _with_contiguous_rows(a), _with_contiguous_rows(b)
    (rows, depth), columns = a.shape, len(b)
    y = empty((rows, columns), a.dtype)
    layout = Layout(1, columns, rows, 1, depth, steps(b)[0], 0, 0, steps(a)[0], 0, 0, 1, columns, 0)
    correlations(b, a, y, None, 1, layout, [Tap(0, 0, 1, 0, depth, 0)])
    return y


def _with_contiguous_rows(matrix: np.ndarray) -> np.ndarray:
    return aligned(matrix) if matrix.strides[1] == matrix.itemsize or matrix.shape[1] == 1 else copy(matrix)
