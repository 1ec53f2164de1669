"""The elementwise losses, each in one pass. From logits, the logarithm is a series, so that it runs on vectors."""

import math
from typing import Any

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, kernel, share
from deeplearn.ops.cpu.native import inner
from deeplearn.ops.cpu.vector import COLUMNS, exp, first, full, lanes, load, store, where
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.loss import MIN_PROBABILITY

SERIES_TERMS = {"float32": 7, "float64": 16}  # each term is at most a ninth of the one before


def absolute_error(y: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    losses, dy = empty(y.shape, y.dtype), empty(y.shape, y.dtype)
    _absolute_error(y, t, losses, dy, y.size, work=y.size / 2)
    return losses, dy


@kernel
def _absolute_error(part: int, parts: int, y: Pointer, t: Pointer, losses: Pointer, dy: Pointer, size: int) -> None:
    start, stop = share(part, parts, size)
    for i in range(start, stop, COLUMNS * lanes(y)):
        mask = first(stop - i, y)
        e = load(y, i, mask) - load(t, i, mask)
        store(losses, i, where(e < 0, 0 - e, e), mask)
        store(dy, i, where(e < 0, -1, where(e > 0, 1, e)), mask)


def binary_cross_entropy(p: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    losses, correct, dp = (empty(p.shape, p.dtype) for _ in range(3))
    _binary_cross_entropy(p, t, losses, correct, dp, p.size, work=60 * p.size)
    return losses, correct, dp


@kernel
def _binary_cross_entropy(
    part: int, parts: int, p: Pointer, t: Pointer, losses: Pointer, correct: Pointer, dp: Pointer, size: int
) -> None:
    start, stop = share(part, parts, size)
    for i in range(start, stop):
        yes = MIN_PROBABILITY if p[i] < MIN_PROBABILITY else p[i]
        no = MIN_PROBABILITY if 1 - p[i] < MIN_PROBABILITY else 1 - p[i]
        losses[i] = -t[i] * math.log(yes) - (1 - t[i]) * math.log(no)
        correct[i] = 1 if (p[i] > 0.5) == (t[i] > 0.5) else 0
        dp[i] = (1 - t[i]) / no - t[i] / yes


def binary_cross_entropy_from_logits(z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    losses, correct, dz = (empty(z.shape, z.dtype) for _ in range(3))
    _binary_cross_entropy_from_logits(z, t, losses, correct, dz, z.size, SERIES_TERMS[z.dtype.name], work=2 * z.size)
    return losses, correct, dz


@inner
def _log1p(x: Any, terms: int) -> Any:
    """ln(1 + x) = 2 (s + s^3/3 + s^5/5 + ...) with s = x / (2 + x), for x from 0 to 1."""
    s = x / (2 + x)
    square = where(s < 1e-9, 0, s) * s  # a square that underflows would make the products slow
    series = 0 * s
    for k in range(terms - 1, -1, -1):
        series = series * square + 1 / (2 * k + 1)
    return 2 * s * series


@kernel
def _binary_cross_entropy_from_logits(
    part: int, parts: int, z: Pointer, t: Pointer, losses: Pointer, correct: Pointer, dz: Pointer, size: int, terms: int
) -> None:
    start, stop = share(part, parts, size)
    for i in range(start, stop, COLUMNS * lanes(z)):
        mask = first(stop - i, z)
        logit, target = load(z, i, mask), load(t, i, mask)
        power = exp(where(logit > 0, 0 - logit, logit))
        store(losses, i, where(logit > 0, logit, 0) - target * logit + _log1p(power, terms), mask)
        is_yes = where(target > 0.5, full(1, z, mask), 0)
        store(correct, i, where(logit > 0, is_yes, 1 - is_yes), mask)
        store(dz, i, where(logit > 0, 1, power) / (1 + power) - target, mask)
