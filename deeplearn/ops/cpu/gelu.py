"""GELU, with one exponential and one division for each number.

The tanh form is p = sigmoid(2 u). In the exact form, the normal distribution's tail beyond |x| is e^(-x^2 / 2) times a
smooth function of t = (KNEE - |x|) / (KNEE + |x|), and a polynomial stands in for that function.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from deeplearn.ops.cpu.activation import sigmoid
from deeplearn.ops.cpu.kernel import Grid, Pointer, block_of, kernel, optional
from deeplearn.ops.cpu.native import given, inner, shifted
from deeplearn.ops.cpu.streaming import prefetch_range
from deeplearn.ops.cpu.vector import COLUMNS, exp, first, full, lanes, load, store, where
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.gelu import FLAT, A, B

AHEAD = 512  # numbers
KNEE = 4.0
ZERO_BELOW = -9.0  # where p is less than 1e-18. Cutting it off keeps slow subnormal numbers out of the next layer.


@functools.cache
def _tail_coefficients(dtype: np.dtype) -> np.ndarray:
    """Return the polynomial's coefficients, the highest power first. Its error is about that of rounding."""

    def smooth(t: float) -> float:
        x = KNEE * (1 - t) / (1 + t)
        return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2)

    degree, domain = 8 if dtype == np.float32 else 18, [(KNEE - FLAT) / (KNEE + FLAT), 1]
    fitted = Chebyshev.interpolate(np.vectorize(smooth), degree, domain)
    return fitted.convert(kind=Polynomial).coef[::-1].astype(dtype, order="C")


def gelu(x: np.ndarray, exact: bool) -> np.ndarray:
    return gelu_backward(x, None, exact)


def gelu_backward(x: np.ndarray, dy: np.ndarray | None, exact: bool) -> np.ndarray:
    out, tail = empty(x.shape, x.dtype), optional(_tail_coefficients(x.dtype) if exact else None, x.dtype)
    _gelu(x, optional(dy, x.dtype), out, tail, len(tail), Grid.of(out, x.size), work=x.size)
    return out


@inner
def _exact_form(x: Any, tail: Pointer, terms: int, mask: Any) -> tuple[Any, Any]:
    """Return p and dp/dx."""
    size = where(x < 0, 0 - x, x)
    t, smooth = (KNEE - size) / (KNEE + size), full(tail[0], tail, mask)
    for i in range(1, terms):
        smooth = smooth * t + tail[i]
    bell = exp(-0.5 * x * x)
    return where(x < 0, bell * smooth, 1 - bell * smooth), bell * (1 / math.sqrt(2 * math.pi))


@inner
def _tanh_form(x: Any) -> tuple[Any, Any]:
    square = x * x
    p = sigmoid(x * (2 * A + 2 * A * B * square))
    return p, (p - p * p) * (2 * A + 6 * A * B * square)


@kernel
def _gelu(part: int, parts: int, x: Pointer, dy: Pointer, out: Pointer, tail: Pointer, terms: int, grid: Grid) -> None:
    """Write y to `out`, or dx if dy is given."""
    top, bottom, left, right = block_of(part, parts, grid)
    width = COLUMNS * lanes(x)
    ahead = grid.columns if right - left <= 2 * AHEAD else AHEAD  # the end of a short row borders on another part
    for row in range(top, bottom):
        stop = row * grid.columns + right
        for i in range(row * grid.columns + left, stop, width):
            mask = first(stop - i, x)
            prefetch_range(shifted(x, i + ahead), width)
            prefetch_range(shifted(out, i + ahead), width)
            if given(dy):
                prefetch_range(shifted(dy, i + ahead), width)
            v = load(x, i, mask)
            clipped = where(v > FLAT, FLAT, v)
            clipped = where(clipped < ZERO_BELOW, ZERO_BELOW, clipped)
            p, dp_dx = _exact_form(clipped, tail, terms, mask) if terms else _tanh_form(clipped)
            result = load(dy, i, mask) * (p + clipped * dp_dx) if given(dy) else v * p
            store(out, i, where(v < ZERO_BELOW, 0, result), mask)
