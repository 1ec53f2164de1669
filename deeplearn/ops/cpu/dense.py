"""Dense layers on the kernels of product.py: a convolution with one tap and one row.

Large layers with very few or very many samples have kernels of their own, in matrix_vector.py and packed_product.py.
"""

import math

import numpy as np

from deeplearn.ops.cpu import packed_product
from deeplearn.ops.cpu.arithmetic import combine, copy, row_sums
from deeplearn.ops.cpu.correlations import correlations
from deeplearn.ops.cpu.kernel import aligned, steps
from deeplearn.ops.cpu.matrix_vector import matrix_vector
from deeplearn.ops.cpu.product import Layout, Tap
from deeplearn.ops.cpu.vector import COLUMNS, VECTOR_BYTES
from deeplearn.ops.cpu.weighted_sums import weighted_sums
from deeplearn.ops.dispatch.memory import empty

FEW = 8  # so few samples would leave most lanes idle, so the vectors run along the weights instead
MANY_WEIGHTS = 2**14  # fewer are not worth compiling another kernel for
STREAMED_WEIGHTS = 2**18  # so many do not stay in a core's own cache
MANY_SAMPLES = 512
NARROWEST = 32  # inputs or outputs, of a layer that takes one of those kernels


def dense(x: np.ndarray, w: np.ndarray, b: np.ndarray | None) -> np.ndarray:
    (inputs, samples), w = x.shape, aligned(w)
    if samples >= MANY_SAMPLES and NARROWEST <= inputs <= len(w) <= samples:  # with fewer outputs, copying does not pay
        return packed_product.product(w, _with_contiguous_rows(x), b)
    if w.size >= MANY_WEIGHTS and min(w.shape) >= NARROWEST:
        registers = math.ceil(samples * x.itemsize / VECTOR_BYTES)
        would_idle = registers < 2 * COLUMNS and 0 < registers % COLUMNS <= COLUMNS // 2  # a quarter of them, or more
        if samples > FEW and would_idle:
            return packed_product.product(w, _with_contiguous_rows(x), b)
        if samples == 1 and w.size >= STREAMED_WEIGHTS and 1 in steps(w):
            return matrix_vector(w, x, b)
    if samples > FEW or max(w.shape) <= FEW:
        return _product(w, x, b)
    y = _dot_products(x.T, w).T if inputs > FEW and steps(w)[1] == 1 else _product(x.T, w.T, None).T
    return copy(y) if b is None else combine(y, 1, np.broadcast_to(b[:, None], y.shape), 1)


def dense_backward_weights(x: np.ndarray, dy: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    fewest = min(len(x), len(dy))
    if fewest >= NARROWEST and x.shape[1] >= max(MANY_SAMPLES, 2 * fewest):
        return packed_product.weight_gradients(_with_contiguous_rows(x), _with_contiguous_rows(dy), scale)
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
