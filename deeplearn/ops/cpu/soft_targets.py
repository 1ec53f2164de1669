"""Cross-entropy against soft targets. From logits it works on vectors of samples, with one logarithm for each."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from deeplearn.ops.cpu.kernel import Pointer, block, kernel, optional, part_count, share
from deeplearn.ops.cpu.loss import softmax_columns
from deeplearn.ops.cpu.native import given, inner, scratch
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, store, where
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.loss import MIN_PROBABILITY


def one_hot(labels: np.ndarray, K: int, dtype: DTypeLike) -> np.ndarray:
    t = empty((int(K), *labels.shape), dtype)
    _one_hot(labels, t, len(t), labels.size, work=t.size / 4)
    return t


@kernel
def _one_hot(part: int, parts: int, labels: Pointer, t: Pointer, K: int, M: int) -> None:
    start, stop = share(part, parts, K)
    for k in range(start, stop):
        for m in range(M):
            t[k * M + m] = 1 if labels[m] == k else 0


def soft_target_loss(p: np.ndarray, t: np.ndarray, class_weights: np.ndarray | None, smoothing: float) -> tuple:
    return _launch(_from_probabilities, p, t, class_weights, smoothing, work=30 * p.size)


def soft_target_loss_from_logits(
    z: np.ndarray, t: np.ndarray, class_weights: np.ndarray | None, smoothing: float
) -> tuple:
    return _launch(_from_logits, z, t, class_weights, smoothing, work=4 * z.size + 40 * z[0].size)


def _launch(
    loss: kernel, y: np.ndarray, t: np.ndarray, class_weights: np.ndarray | None, smoothing: float, work: float
) -> tuple:
    K, M = len(y), y.size // len(y)
    results = empty((1, *y.shape[1:]), y.dtype), empty((1, *y.shape[1:]), y.dtype), empty(y.shape, y.dtype)
    weights = optional(class_weights, y.dtype)
    loss(y, t, weights, float(smoothing), *results, K, M, work=work, parts=part_count(work, M // 64))
    return results


@inner
def _sum_and_argmax(x: Pointer, at: int, mask: Any, K: int, M: int) -> tuple[Any, Any]:
    """Return the sum of each column in one vector of samples, and the first class at which it is largest."""
    largest = load(x, at, mask)
    added, best = largest, full(0, x, mask)
    for k in range(1, K):
        value = load(x, k * M + at, mask)
        added += value
        best = where(value > largest, k, best)
        largest = where(value > largest, value, largest)
    return added, best


@inner
def _mark_correct(y: Pointer, t: Pointer, correct: Pointer, at: int, mask: Any, K: int, M: int) -> Any:
    """Write `correct` for one vector of samples, and return the sum of each one's targets."""
    t_sum, true_class = _sum_and_argmax(t, at, mask, K, M)
    _, best_class = _sum_and_argmax(y, at, mask, K, M)
    store(correct, at, where(best_class == true_class, full(1, y, mask), 0), mask)
    return t_sum


@inner
def _weighted(target: Any, uniform: Any, smoothing: float, weights: Pointer, k: int) -> Any:
    return ((1 - smoothing) * target + uniform) * (weights[k] if given(weights) else 1.0)


@kernel
def _from_probabilities(
    part: int,
    parts: int,
    p: Pointer,
    t: Pointer,
    weights: Pointer,
    smoothing: float,
    losses: Pointer,
    correct: Pointer,
    dp: Pointer,
    K: int,
    M: int,
) -> None:
    _, _, left, right = block(part, parts, parts, 1, M, 64)
    width, uniform = COLUMNS * lanes(p), scratch(p)
    for start in range(left, right, width):
        mask = first(right - start, p)
        store(uniform, 0, _mark_correct(p, t, correct, start, mask, K, M) * (smoothing / K), mask)
        for m in range(start, min(start + width, right)):
            loss = 0.0
            for k in range(K):
                c = _weighted(t[k * M + m], uniform[m - start], smoothing, weights, k)
                floored = MIN_PROBABILITY if p[k * M + m] < MIN_PROBABILITY else p[k * M + m]
                loss -= c * math.log(floored)
                dp[k * M + m] = -c / floored
            losses[m] = loss


@kernel
def _from_logits(
    part: int,
    parts: int,
    z: Pointer,
    t: Pointer,
    weights: Pointer,
    smoothing: float,
    losses: Pointer,
    correct: Pointer,
    dz: Pointer,
    K: int,
    M: int,
) -> None:
    """L = sum of c (largest - z) + (sum of c) ln(sum of e^(z - largest)). dz holds p until it is overwritten."""
    _, _, left, right = block(part, parts, parts, 1, M, 64)
    width, kept = COLUMNS * lanes(z), scratch(z)
    for start in range(left, right, width):
        mask = first(right - start, z)
        uniform = _mark_correct(z, t, correct, start, mask, K, M) * (smoothing / K)
        largest, powers = softmax_columns(z, dz, start, mask, K, M)
        c_sum, products = full(0, z, mask), full(0, z, mask)
        for k in range(K):
            c = _weighted(load(t, k * M + start, mask), uniform, smoothing, weights, k)
            c_sum += c
            products += c * (largest - load(z, k * M + start, mask))
        for k in range(K):
            c = _weighted(load(t, k * M + start, mask), uniform, smoothing, weights, k)
            store(dz, k * M + start, c_sum * load(dz, k * M + start, mask) - c, mask)
        store(kept, 0, products, mask)
        store(kept, width, c_sum, mask)
        store(kept, 2 * width, powers, mask)
        for lane in range(min(width, right - start)):
            losses[start + lane] = kept[lane] + kept[width + lane] * math.log(kept[2 * width + lane])
