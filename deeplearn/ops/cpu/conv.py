"""Convolution on the kernels of product.py.

A stride along the columns would break the contiguous runs. So the columns are first sorted into phases (all even ones,
then all odd ones, for a stride of 2), and each tap reads one phase without a stride.

A few small maps with many filters have runs too short to fill vectors. They are unfolded after all, and the vectors run
along the filters.
"""

import numpy as np

from deeplearn.ops.cpu import winograd
from deeplearn.ops.cpu.arithmetic import assign, c_ordered, combine, copy, row_sums, zeros
from deeplearn.ops.cpu.dense import dense
from deeplearn.ops.cpu.kernel import aligned, steps
from deeplearn.ops.cpu.product import correlations, weighted_sums
from deeplearn.ops.cpu.taps import Shape, handing_back, reading, shifts
from deeplearn.ops.memory import empty
from deeplearn.ops.window import Window

FEW_POSITIONS, SHORT_RUN, MANY_FILTERS = 512, 12, 48


def conv(x: np.ndarray, w: np.ndarray, b: np.ndarray | None, window: Window) -> np.ndarray:
    if winograd.pays(w, x.shape, window):
        return winograd.conv(x, w, b, window)
    w = aligned(w)
    y = empty((w.shape[3], *window.output_size(*x.shape[1:3]), x.shape[3]), x.dtype)
    if _is_small(x, w, y) and (y[0, 0].size < SHORT_RUN or 2 * y[0].size < len(y)):
        transposed = dense(w.reshape(-1, len(y)), _unfolded(x, window).T, None)  # (positions, F)
        if b is not None:
            transposed = combine(transposed, 1, np.broadcast_to(b, transposed.shape), 1)
        assign(y.reshape(len(y), -1), transposed.T)
        return y
    weighted_sums(_in_phases(x, window), w, b, y, *reading(x.shape, w.shape, tuple(steps(w)), window))
    return y


def conv_backward_weights(
    x: np.ndarray, dy: np.ndarray, w: np.ndarray, window: Window, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    if _is_small(x, w, dy):
        dy = c_ordered(dy)
        scaled = (dy if scale == 1 else combine(dy, scale, None, 1)).reshape(len(dy), -1)
        return dense(scaled.T, _unfolded(x, window), None).reshape(w.shape), row_sums(scaled, 1)
    dw, db = _laid_out_like(w), empty(w.shape[3:], w.dtype)
    correlations(
        _in_phases(x, window), c_ordered(dy), dw, db, scale, *reading(x.shape, w.shape, tuple(steps(dw)), window)
    )
    return dw, db


def conv_backward_input(dy: np.ndarray, w: np.ndarray, x_shape: Shape, window: Window) -> np.ndarray:
    """Each phase of dx's rows and columns is a convolution of dy, with the taps that read that phase."""
    if winograd.pays(w, x_shape, window):
        return winograd.conv_backward_input(dy, w, window)
    dy, w, dx = c_ordered(dy), aligned(w), empty(x_shape, dy.dtype)
    row_stride, column_stride = window.stride
    for column_phase in range(min(column_stride, x_shape[2])):
        columns = dx[:, :, column_phase::column_stride]
        phase = dx if column_stride == 1 else empty(columns.shape, dx.dtype)
        for row_phase in range(min(row_stride, x_shape[1])):
            plan = handing_back(tuple(x_shape), dy.shape, w.shape, tuple(steps(w)), window, row_phase, column_phase)
            weighted_sums(dy, w, None, phase[:, row_phase::row_stride], *plan)
        if phase is not dx:
            assign(columns, phase)
    return dx


def _is_small(x: np.ndarray, w: np.ndarray, y: np.ndarray) -> bool:
    return len(y) >= MANY_FILTERS and y[0].size <= FEW_POSITIONS and len(x) == w.shape[2] and w.flags.c_contiguous


def _unfolded(x: np.ndarray, window: Window) -> np.ndarray:
    """One patch a column: (C, H, W, N) -> (h w C, Ho Wo N)."""
    (C, H, W, N), (top, bottom, left, right) = x.shape, window.padding
    padded = zeros((C, top + H + bottom, left + W + right, N), x.dtype)
    assign(padded[:, top : top + H, left : left + W], x)
    channel, row, column, sample = padded.strides
    (u, v), (i, j) = window.dilation, window.stride
    shape, strides = (
        (*window.size, C, *window.output_size(H, W), N),
        (u * row, v * column, channel, i * row, j * column, sample),
    )
    patches = np.ndarray(shape, x.dtype, padded, strides=strides)
    return copy(patches).reshape(-1, patches[0, 0, 0].size)


def _in_phases(x: np.ndarray, window: Window) -> np.ndarray:
    """(C, H, W, N) -> (C, H, phases, W / phases, N). Phases that no tap reads are not set."""
    (C, H, W, N), stride = x.shape, window.stride[1]
    if stride == 1:
        return c_ordered(x)
    phases = empty((C, H, min(stride, W), -(-W // stride), N), x.dtype)
    for phase in sorted({column % stride for *_, column in shifts(window)} & set(range(W))):
        columns = x[:, :, phase::stride]
        assign(phases[:, :, phase, : columns.shape[2]], columns)
    return phases


def _laid_out_like(w: np.ndarray) -> np.ndarray:
    """A new array whose axes have the order and the directions in memory that w's have."""
    order = sorted(range(w.ndim), key=lambda axis: -abs(w.strides[axis]))
    array = empty(tuple(w.shape[axis] for axis in order), w.dtype).transpose(
        [order.index(axis) for axis in range(w.ndim)]
    )
    return array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in w.strides)]
