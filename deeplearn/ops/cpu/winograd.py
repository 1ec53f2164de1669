"""Kernels of three rows with half the multiplications: Winograd's F(4, 3), down the rows of the image.

Four output rows need 4*3 products of a kernel row with an input row. Treated as a product of polynomials, evaluated at
six points and interpolated, they need six:

    y = A^T [(G w) * (B^T x)]

G mixes the kernel's 3 rows into 6, B^T mixes 6 input rows into 6, A^T mixes 6 into 4, and * is an ordinary convolution
along the row, summed over the channels. Mixing costs passes over memory, so this pays only with many channels, and
not for the weights' gradient, which would mix two large arrays. Rounding errors are a few times those of the direct
sums. The method is that of Lavin and Gray (2016), "Fast Algorithms for Convolutional Neural Networks".
"""

import dataclasses
import functools

import numpy as np

from deeplearn.ops.cpu.arithmetic import assign, c_ordered, zeros
from deeplearn.ops.cpu.dense import dense
from deeplearn.ops.cpu.kernel import steps
from deeplearn.ops.cpu.product import Layout, Tap, weighted_sums
from deeplearn.ops.cpu.taps import reading
from deeplearn.ops.memory import empty
from deeplearn.ops.window import Window

POINTS = (1, 0, -1, 1 / 2, -2)  # and infinity. At the first, every power is 1: a bias there reaches every output row.
MANY_CHANNELS, MANY_POSITIONS = 96, 700


def pays(w: np.ndarray, x_shape: tuple[int, ...], window: Window) -> bool:
    rows, columns = window.output_size(*x_shape[1:3])
    plain = window.size == (3, 3) and window.stride == window.dilation == (1, 1) and max(window.padding) <= 2
    large = min(w.shape[2:]) >= MANY_CHANNELS and rows >= 7 and rows * columns * x_shape[3] >= MANY_POSITIONS
    return plain and large and w.shape[2] == x_shape[0]


def conv(x: np.ndarray, w: np.ndarray, b: np.ndarray | None, window: Window) -> np.ndarray:
    (C, F), (At, G, Bt) = w.shape[2:], _matrices(x.dtype)
    y = empty((F, *window.output_size(*x.shape[1:3]), x.shape[3]), x.dtype)
    V = _mixed(x, Bt, window.padding[0], y.shape[1])  # (6, C, bands, W, N)
    U = dense(c_ordered(w).reshape(3, -1), G, None).reshape(6, 3, C, F)
    M, bias = empty((6, F, V.shape[2], *y.shape[2:]), x.dtype), None
    if b is not None:
        bias = zeros((6, F), x.dtype)
        assign(bias[0], b)
    one_row = Window((1, 3), padding=(0, 0, *window.padding[2:]))
    layout, taps = reading((6 * C, *V.shape[2:]), (1, 3, C, 6 * F), tuple(steps(U)), one_row)
    weighted_sums(V, U, bias, M, layout._replace(w_group=U[0].size), taps)  # the six convolutions, as six groups

    run, (whole, rest) = y[0, 0].size, divmod(y.shape[1], 4)
    for first, bands, rows in ((0, whole, 4), (whole, 1, rest))[: 2 if rest else 1]:
        layout = Layout(F, 6, rows, bands, run, M[0].size, run, M[0, 0].size, run, 4 * run, y[0].size, 1, 6, 0)
        weighted_sums(M[:, :, first:], At, None, y[:, 4 * first :], layout, [Tap(0, 0, bands, 0, run, 0)])
    return y


def conv_backward_input(dy: np.ndarray, w: np.ndarray, window: Window) -> np.ndarray:
    """A convolution of dy, with the kernels turned round and their channels and filters swapped."""
    top, bottom, left, right = window.padding
    full = dataclasses.replace(window, padding=(2 - top, 2 - bottom, 2 - left, 2 - right))
    return conv(dy, w[::-1, ::-1].swapaxes(2, 3), None, full)


@functools.cache
def _matrices(dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A^T (4, 6), G (6, 3) and B^T (6, 6)."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])

    return powers(4).T.astype(dtype, order="C"), powers(3).astype(dtype), np.linalg.inv(powers(6)).T.astype(dtype)


def _mixed(x: np.ndarray, matrix: np.ndarray, top: int, output_rows: int) -> np.ndarray:
    """mixed[k, c, t] = sum over r of matrix[k, r] x[c, 4t + r - top], with zeros outside x."""
    (C, H, W, N), bands = x.shape, -(-output_rows // 4)
    mixed, run, (to_k, to_r) = empty((6, C, bands, W, N), x.dtype), W * N, steps(matrix)
    taps = [Tap((r - top) * run, -((r - top) // 4), -((r - top - H) // 4), 0, run, r * to_r) for r in range(6)]
    layout = Layout(C, 1, 6, bands, run, 0, 4 * run, H * run, mixed[0].size, run, bands * run, 0, to_k, 0)
    weighted_sums(c_ordered(x), matrix, None, mixed, layout, taps)
    return mixed
