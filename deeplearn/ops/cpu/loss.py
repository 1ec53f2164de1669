"""Softmax and the losses, with vectors along the samples."""

import math
from typing import Any

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, block, kernel, optional, part_count, share
from deeplearn.ops.cpu.native import given, inner, scratch
from deeplearn.ops.cpu.vector import COLUMNS, exp, first, full, lanes, load, store, total, where
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.loss import MIN_PROBABILITY

MANY_CLASSES = 64
GROUP = 256  # classes that are summed apart. In one running sum, a large vocabulary's tiny terms would round away.


@inner
def softmax_columns(z: Pointer, p: Pointer, at: int, mask: Any, classes: int, columns: int) -> tuple[Any, Any]:
    """Write p for one vector of samples. Returns their largest z, and their sum of e^(z - largest)."""
    largest = load(z, at, mask)
    for k in range(1, classes):
        value = load(z, k * columns + at, mask)
        largest = where(value > largest, value, largest)
    added = full(0, z, mask)
    for start in range(0, classes, GROUP):
        of_group = full(0, z, mask)
        for k in range(start, min(start + GROUP, classes)):
            e = exp(load(z, k * columns + at, mask) - largest)
            store(p, k * columns + at, e, mask)
            of_group += e
        added += of_group
    for k in range(classes):
        store(p, k * columns + at, load(p, k * columns + at, mask) / added, mask)
    return largest, added


def softmax(z: np.ndarray) -> np.ndarray:
    p, columns = empty(z.shape, z.dtype), z.size // len(z)
    _softmax(z, p, len(z), columns, work=z.size, parts=part_count(z.size, columns // 64))
    return p


@kernel
def _softmax(part: int, parts: int, z: Pointer, p: Pointer, classes: int, columns: int) -> None:
    if columns == 1 and classes >= MANY_CLASSES:
        _softmax_of_one_column(z, p, classes)
        return
    _, _, left, right = block(part, parts, parts, 1, columns, 64)
    for n in range(left, right, COLUMNS * lanes(z)):
        softmax_columns(z, p, n, first(right - n, z), classes, columns)


@inner
def _softmax_of_one_column(z: Pointer, p: Pointer, classes: int) -> None:
    """The vectors run along the classes, as suits the next token of a language model."""
    width, kept, whole = COLUMNS * lanes(z), scratch(z), first(COLUMNS * lanes(z), z)
    each, added = full(z[0], z, whole), full(0, z, whole)
    for k in range(0, classes, width):
        mask = first(classes - k, z)
        each = where(mask & (load(z, k, mask) > each), load(z, k, mask), each)
    store(kept, 0, each, whole)
    largest = z[0]
    for lane in range(width):
        largest = max(largest, kept[lane])
    for k in range(0, classes, width):
        mask = first(classes - k, z)
        e = where(mask, exp(load(z, k, mask) - largest), 0)
        store(p, k, e, mask)
        added += e
    divisor = total(added)
    for k in range(0, classes, width):
        store(p, k, load(p, k, first(classes - k, z)) / divisor, first(classes - k, z))


def softmax_backward(p: np.ndarray, dp: np.ndarray) -> np.ndarray:
    dz, columns = empty(p.shape, p.dtype), p.size // len(p)
    _softmax_backward(p, dp, dz, len(p), columns, work=p.size / 2, parts=part_count(p.size / 2, columns // 64))
    return dz


@kernel
def _softmax_backward(part: int, parts: int, p: Pointer, dp: Pointer, dz: Pointer, classes: int, columns: int) -> None:
    _, _, left, right = block(part, parts, parts, 1, columns, 64)
    for n in range(left, right, COLUMNS * lanes(p)):
        mask = first(right - n, p)
        mean = full(0, p, mask)
        for at in range(n, classes * columns, columns):
            mean += load(p, at, mask) * load(dp, at, mask)
        for at in range(n, classes * columns, columns):
            store(dz, at, load(p, at, mask) * (load(dp, at, mask) - mean), mask)


@inner
def _count_labelled(labels: Pointer, classes: int, columns: int) -> int:
    """Return the number of labels that are not padding, or 1 if there are none."""
    labelled = 0
    for n in range(columns):
        labelled += (labels[n] >= 0) & (labels[n] < classes)
    return max(labelled, 1)


def softmax_cross_entropy(
    z: np.ndarray, labels: np.ndarray, class_weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    work = 3 * z.size + 40 * labels.size
    parts = part_count(work, min(labels.size // 64, 16))
    sums, dz = empty((parts, 2), np.float64), empty(z.shape, z.dtype)
    _softmax_cross_entropy(
        z, labels, optional(class_weights, z.dtype), sums, dz, len(z), labels.size, work=work, parts=parts
    )
    loss, accuracy = _totals(sums, z.dtype)
    return loss, accuracy, dz


@kernel
def _softmax_cross_entropy(
    part: int,
    parts: int,
    z: Pointer,
    labels: Pointer,
    weights: Pointer,
    sums: Pointer,
    dz: Pointer,
    classes: int,
    columns: int,
) -> None:
    M = _count_labelled(labels, classes, columns)
    _, _, left, right = block(part, parts, parts, 1, columns, 64)
    loss, correct, width, kept = 0.0, 0, COLUMNS * lanes(z), scratch(z)
    for start in range(left, right, width):
        mask = first(right - start, z)
        largest, added = softmax_columns(z, dz, start, mask, classes, columns)
        best = full(0, z, mask)
        for k in range(classes - 1, -1, -1):
            best = where(load(z, k * columns + start, mask) == largest, k, best)
        store(kept, 0, largest, mask)
        store(kept, width, added, mask)
        store(kept, 2 * width, best, mask)
        for lane in range(min(width, right - start)):
            n, weight = start + lane, 0.0
            label = labels[n]
            if 0 <= label < classes:
                weight = weights[label] if given(weights) else 1.0
                loss += weight * (kept[lane] - z[label * columns + n] + math.log(kept[width + lane]))
                correct += kept[2 * width + lane] == label
                dz[label * columns + n] -= 1
            kept[lane] = weight / M
        for at in range(start, classes * columns, columns):
            store(dz, at, load(dz, at, mask) * load(kept, 0, mask), mask)
    sums[2 * part], sums[2 * part + 1] = loss / M, correct / M


def cross_entropy(p: np.ndarray, labels: np.ndarray, class_weights: np.ndarray | None) -> tuple[np.ndarray, ...]:
    sums, dp, weights = empty((2,), p.dtype), empty(p.shape, p.dtype), optional(class_weights, p.dtype)
    _cross_entropy(p, labels, weights, sums, dp, len(p), labels.size, work=3 * p.size, parts=1)
    return sums[0, ...], sums[1, ...], dp


@kernel
def _cross_entropy(
    part: int, parts: int, p: Pointer, labels: Pointer, weights: Pointer, sums: Pointer, dp: Pointer, K: int, N: int
) -> None:
    M, loss, correct = _count_labelled(labels, K, N), 0.0, 0
    for n in range(N):
        label, best = labels[n], 0
        for k in range(K):
            dp[k * N + n] = 0
            best = k if p[k * N + n] > p[best * N + n] else best
        if 0 <= label < K:
            at, weight = label * N + n, weights[label] if given(weights) else 1.0
            probability = MIN_PROBABILITY if p[at] < MIN_PROBABILITY else p[at]
            loss -= weight * math.log(probability)
            correct += best == label
            dp[at] = -weight / (M * probability)
    sums[0], sums[1] = loss / M, correct / M


def soft_cross_entropy(z: np.ndarray, t: np.ndarray) -> np.ndarray:
    loss = empty((1,), z.dtype)
    _soft_cross_entropy(z, t, loss, *z.shape, work=z.size + 40 * z.shape[1], parts=1)
    return loss[0, ...]


@kernel
def _soft_cross_entropy(
    part: int, parts: int, z: Pointer, t: Pointer, loss: Pointer, classes: int, columns: int
) -> None:
    """Each sample adds (sum of t) ln(sum of e^s) - sum of t s, for s = z - the largest z."""
    added, width, kept = 0.0, COLUMNS * lanes(z), scratch(z)
    for start in range(0, columns, width):
        mask = first(columns - start, z)
        largest = load(z, start, mask)
        for at in range(start, classes * columns, columns):
            largest = where(load(z, at, mask) > largest, load(z, at, mask), largest)
        powers, targets, products = full(0, z, mask), full(0, z, mask), full(0, z, mask)
        for at in range(start, classes * columns, columns):
            shifted = load(z, at, mask) - largest
            powers += exp(shifted)
            targets += load(t, at, mask)
            products += load(t, at, mask) * shifted
        store(kept, 0, powers, mask)
        store(kept, width, targets, mask)
        store(kept, 2 * width, products, mask)
        for lane in range(min(width, columns - start)):
            added += kept[width + lane] * math.log(kept[lane]) - kept[2 * width + lane]
    loss[0] = added / columns


def squared_error(y: np.ndarray, t: np.ndarray, count: float) -> tuple[np.ndarray, np.ndarray]:
    parts = part_count(y.size / 3)
    sums, e = empty((parts, 1), np.float64), empty(y.shape, y.dtype)
    _squared_error(y, t, 0.5 / float(count), sums, e, y.size, work=y.size / 3, parts=parts)
    return _totals(sums, y.dtype)[0], e


@kernel
def _squared_error(
    part: int, parts: int, y: Pointer, t: Pointer, scale: float, sums: Pointer, e: Pointer, size: int
) -> None:
    start, stop = share(part, parts, size)
    squares = full(0, y, first(0, y))
    for i in range(start, stop, COLUMNS * lanes(y)):
        mask = first(stop - i, y)
        error = load(y, i, mask) - load(t, i, mask)
        store(e, i, error, mask)
        squares += error * error
    sums[part] = scale * total(squares)


def _totals(sums: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """Return the sum of each column of the parts' sums, as an array with no axes."""
    totals = empty(sums.shape[1:], dtype)
    _add_parts(sums, totals, *sums.shape, work=0)
    return [totals[i, ...] for i in range(len(totals))]


@kernel
def _add_parts(part: int, parts: int, sums: Pointer, totals: Pointer, rows: int, columns: int) -> None:
    for j in range(columns):
        added = 0.0
        for i in range(rows):
            added += sums[i * columns + j]
        totals[j] = added
