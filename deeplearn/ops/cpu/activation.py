"""Activation functions, using the polynomial exponential of vector.py."""

from typing import Any

import numpy as np

from deeplearn.ops.activation import ACTIVATIONS, A, B
from deeplearn.ops.cpu.kernel import Grid, Pointer, block_of, kernel, optional
from deeplearn.ops.cpu.native import given, inner
from deeplearn.ops.cpu.streaming import prefetch_ahead
from deeplearn.ops.cpu.vector import COLUMNS, exp, expm1, first, lanes, load, store, where
from deeplearn.ops.dispatch.memory import empty

LINEAR, SIGMOID, TANH, TANH_OPT, RELU, LEAKY_RELU, ELU = range(len(ACTIVATIONS))
SIGMOID_IS_ZERO = -80  # below this, to within 2e-35. `exp` never overflows, so `sigmoid` never quite gets there.


@inner
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@inner
def tanh(x: Any) -> Any:
    t = expm1(2 * x)
    return t / (t + 2)


def activate(x: np.ndarray, kind: str, alpha: float) -> np.ndarray:
    y, work = empty(x.shape, x.dtype), x.size / 2
    _activate(x, y, ACTIVATIONS.index(kind), float(alpha), Grid.of(y, work), work=work)
    return y


@kernel
def _activate(part: int, parts: int, x: Pointer, y: Pointer, kind: int, alpha: float, grid: Grid) -> None:
    top, bottom, left, right = block_of(part, parts, grid)
    outside, inside = (A, B) if kind == TANH_OPT else (1.0, 1.0)
    for row in range(top, bottom):
        stop = row * grid.columns + right
        for i in range(row * grid.columns + left, stop, COLUMNS * lanes(x)):
            mask = first(stop - i, x)
            if grid.large:
                prefetch_ahead(x, i)
                prefetch_ahead(y, i)
            v = load(x, i, mask)
            if kind == SIGMOID:
                v = sigmoid(v)
            elif kind == RELU:
                v = where(v < 0, 0, v)
            elif kind == LEAKY_RELU:
                v = where(v > 0, v, alpha * v)
            elif kind == ELU:
                v = where(v > 0, v, alpha * expm1(v))
            elif kind != LINEAR:
                v = outside * tanh(inside * v)
            store(y, i, v, mask)


def activate_backward(y: np.ndarray, dy: np.ndarray, kind: str, alpha: float) -> np.ndarray:
    dx, work = empty(y.shape, y.dtype), y.size / 3
    _activate_backward(y, dy, dx, ACTIVATIONS.index(kind), float(alpha), Grid.of(dx, work), work=work)
    return dx


@kernel
def _activate_backward(
    part: int, parts: int, y: Pointer, dy: Pointer, dx: Pointer, kind: int, alpha: float, grid: Grid
) -> None:
    top, bottom, left, right = block_of(part, parts, grid)
    outside, inside = (A, B) if kind == TANH_OPT else (1.0, 1.0)
    for row in range(top, bottom):
        stop = row * grid.columns + right
        for i in range(row * grid.columns + left, stop, COLUMNS * lanes(y)):
            mask = first(stop - i, y)
            if grid.large:
                prefetch_ahead(y, i)
                prefetch_ahead(dy, i)
                prefetch_ahead(dx, i)
            v, d = load(y, i, mask), load(dy, i, mask)
            if kind == SIGMOID:
                d = d * v * (1 - v)
            elif kind == RELU:
                d = where(v > 0, d, 0)
            elif kind == LEAKY_RELU:
                d = where(v > 0, d, alpha * d)
            elif kind == ELU:
                d = where(v > 0, d, (v + alpha) * d)
            elif kind != LINEAR:
                d = d * (outside * inside - v * v * (inside / outside))
            store(dx, i, d, mask)


def silu(x: np.ndarray) -> np.ndarray:
    return silu_backward(x, None)


def silu_backward(x: np.ndarray, dy: np.ndarray | None) -> np.ndarray:
    out, work = empty(x.shape, x.dtype), x.size / 2
    _silu(x, optional(dy, x.dtype), out, Grid.of(out, work), work=work)
    return out


@kernel
def _silu(part: int, parts: int, x: Pointer, dy: Pointer, out: Pointer, grid: Grid) -> None:
    """Write y to `out`, or dx if dy is given."""
    top, bottom, left, right = block_of(part, parts, grid)
    for row in range(top, bottom):
        stop = row * grid.columns + right
        for i in range(row * grid.columns + left, stop, COLUMNS * lanes(x)):
            mask = first(stop - i, x)
            if grid.large:
                prefetch_ahead(x, i)
                prefetch_ahead(dy if given(dy) else x, i)
                prefetch_ahead(out, i)
            v = load(x, i, mask)
            s = where(v < SIGMOID_IS_ZERO, 0, sigmoid(v))
            store(out, i, load(dy, i, mask) * (s + v * s * (1 - s)) if given(dy) else v * s, mask)
