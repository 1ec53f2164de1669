"""Batch normalisation. Each part sums its own block of each channel, and those sums are added in float64."""

import math

import numpy as np

from deeplearn.ops.cpu.kernel import Grid, Pointer, block_of, kernel
from deeplearn.ops.cpu.native import inner
from deeplearn.ops.cpu.streaming import prefetch_ahead
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, store, total, where
from deeplearn.ops.dispatch.memory import empty


def _grid(x: np.ndarray) -> tuple[Grid, float]:
    work = x.size / 4 + 30 * len(x)
    return Grid.of(x, work, keep_rows=True), work


@inner
def _channel_sums(sums: Pointer, c: int, grid: Grid) -> tuple[float, float]:
    a = b = 0.0
    for k in range(grid.across):
        a += sums[2 * (k * grid.rows + c)]
        b += sums[2 * (k * grid.rows + c) + 1]
    return a, b


def moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum the deviations from a guess at the mean in one pass. The guess avoids cancellation in the variance."""
    grid, work = _grid(x)
    sums = empty((grid.across, len(x), 2), np.float64)
    mean, var = empty(x.shape[:1], x.dtype), empty(x.shape[:1], x.dtype)
    _sum_deviations(x, sums, grid, work=work)
    _finish_moments(x, sums, mean, var, grid, work=0)
    return mean, var


@inner
def _guess(x: Pointer, c: int, grid: Grid) -> float:
    """Return the median of three of the channel's values, in the type of x. One outlier cannot move it far."""
    a, b, d = x[c * grid.columns], x[c * grid.columns + grid.columns // 2], x[(c + 1) * grid.columns - 1]
    return max(min(a, b), min(max(a, b), d))


@kernel
def _sum_deviations(part: int, parts: int, x: Pointer, sums: Pointer, grid: Grid) -> None:
    top, bottom, left, right = block_of(part, parts, grid)
    for c in range(top, bottom):
        guess = _guess(x, c, grid)
        deviations = squares = full(0, x, first(0, x))
        for i in range(left, right, COLUMNS * lanes(x)):
            mask = first(right - i, x)
            if grid.large:
                prefetch_ahead(x, c * grid.columns + i)
            d = where(mask, load(x, c * grid.columns + i, mask) - guess, 0)
            deviations, squares = deviations + d, squares + d * d
        at = 2 * (part // (parts // grid.across) * grid.rows + c)
        sums[at], sums[at + 1] = total(deviations), total(squares)


@kernel
def _finish_moments(part: int, parts: int, x: Pointer, sums: Pointer, mean: Pointer, var: Pointer, grid: Grid) -> None:
    for c in range(grid.rows):
        deviations, squares = _channel_sums(sums, c, grid)
        shift = deviations / grid.columns
        variance = squares / grid.columns - shift * shift
        mean[c], var[c] = _guess(x, c, grid) + shift, 0 if variance < 0 else variance


def batch_norm(
    x: np.ndarray, mean: np.ndarray, var: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float, relu: bool
) -> np.ndarray:
    y, (grid, work) = empty(x.shape, x.dtype), _grid(x)
    _normalise(x, mean, var, gamma, beta, float(eps), bool(relu), y, grid, work=work)
    return y


@kernel
def _normalise(
    part: int,
    parts: int,
    x: Pointer,
    mean: Pointer,
    var: Pointer,
    gamma: Pointer,
    beta: Pointer,
    eps: float,
    relu: int,
    y: Pointer,
    grid: Grid,
) -> None:
    top, bottom, left, right = block_of(part, parts, grid)
    floor = 0 if relu else -math.inf
    for c in range(top, bottom):
        centre, slope, offset = mean[c], gamma[c] / math.sqrt(var[c] + eps), beta[c]
        for i in range(left, right, COLUMNS * lanes(x)):
            mask, at = first(right - i, x), c * grid.columns + i
            if grid.large:
                prefetch_ahead(x, at)
                prefetch_ahead(y, at)
            v = (load(x, at, mask) - centre) * slope + offset
            store(y, at, where(v < floor, floor, v), mask)


def batch_norm_backward(
    x: np.ndarray,
    dy: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    gamma: np.ndarray,
    beta: np.ndarray,
    eps: float,
    relu: bool,
    fixed_statistics: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    grid, work = _grid(x)
    sums, dx = empty((grid.across, len(x), 2), np.float64), empty(x.shape, x.dtype)
    dgamma, dbeta = empty(mean.shape, x.dtype), empty(mean.shape, x.dtype)
    inputs = x, dy, mean, var, gamma, beta, float(eps), bool(relu), bool(fixed_statistics)
    for finishing in (False, True):
        _backward(*inputs, finishing, sums, dx, dgamma, dbeta, grid, work=work)
    return dx, dgamma, dbeta


@kernel
def _backward(
    part: int,
    parts: int,
    x: Pointer,
    dy: Pointer,
    mean: Pointer,
    var: Pointer,
    gamma: Pointer,
    beta: Pointer,
    eps: float,
    relu: int,
    fixed: int,
    finishing: int,
    sums: Pointer,
    dx: Pointer,
    dgamma: Pointer,
    dbeta: Pointer,
    grid: Grid,
) -> None:
    """The first launch sums dy and dy (x - mean). The second uses those sums."""
    top, bottom, left, right = block_of(part, parts, grid)
    column_block = part // (parts // grid.across)
    for c in range(top, bottom):
        std = math.sqrt(var[c] + eps)
        centre, slope, offset = mean[c], gamma[c] / std, beta[c]
        plain, weighted = _channel_sums(sums, c, grid) if finishing else (0.0, 0.0)
        level, tilt = (0.0, 0.0) if fixed else (plain / grid.columns, weighted / (grid.columns * std * std))
        of_dy = of_product = full(0, x, first(0, x))
        for i in range(left, right, COLUMNS * lanes(x)):
            mask, at = first(right - i, x), c * grid.columns + i
            if grid.large:
                prefetch_ahead(x, at)
                prefetch_ahead(dy, at)
                prefetch_ahead(dx if finishing else dy, at)
            centred, d = load(x, at, mask) - centre, load(dy, at, mask)
            if relu:
                d = where(centred * slope + offset > 0, d, 0)
            if finishing:
                store(dx, at, (d - level - centred * tilt) * slope, mask)
            else:
                of_dy, of_product = of_dy + d, of_product + d * centred
        if not finishing:
            at = 2 * (column_block * grid.rows + c)
            sums[at], sums[at + 1] = total(of_dy), total(of_product)
        elif column_block == 0:
            dgamma[c], dbeta[c] = weighted / std, plain
