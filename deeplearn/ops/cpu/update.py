"""The update rules, in one pass over each parameter."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from deeplearn.ops.cpu.arithmetic import combine
from deeplearn.ops.cpu.kernel import Pointer, block, kernel, optional, part_count
from deeplearn.ops.cpu.native import given
from deeplearn.ops.cpu.streaming import prefetch_within
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, sqrt, store, total, where
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.update import RULES, Rule, Slot

SGD, SGDM, RMSPROP, ADAM, ADAMW = range(len(RULES))
MAX_PARTIAL_SUMS = 8


def update(slots: Sequence[Slot], rule: Rule, rate: np.ndarray, steps: np.ndarray | None) -> None:
    kind, settings = list(RULES).index(rule.name), [float(number) for number in rule[1:]]
    for slot in slots:
        w, kept = slot.w, {name: getattr(slot, name) for name in RULES[rule.name]}
        m, s = optional(kept.get("m"), w.dtype), optional(kept.get("s"), w.dtype)
        arrays = w, np.asarray(slot.dw), m, s, rate, optional(steps, np.int64)
        numbers = w.size, len(rate), kind, float(slot.rate_factor), float(slot.l2), float(slot.weight_decay), *settings
        _update(*arrays, *numbers, work=w.size * (min(kind, ADAM) + 1) / 4, changes=[w, *kept.values()])


@kernel
def _update(
    part: int,
    parts: int,
    w: Pointer,
    dw: Pointer,
    m: Pointer,
    s: Pointer,
    rate: Pointer,
    steps: Pointer,
    size: int,
    rates: int,
    kind: int,
    rate_factor: float,
    l2: float,
    weight_decay: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    _, _, start, stop = block(part, parts, parts, 1, size, 64)
    a = rate[steps[0] % rates if rates > 1 else 0] * rate_factor
    decay = a * weight_decay
    if kind >= ADAM:
        t = steps[0] + 1.0
        root = math.sqrt(1 - beta2**t)
        a *= root / (1 - beta1**t)
        if kind == ADAMW:
            eps *= root  # which makes m' / (sqrt(s') + eps) the same expression as adam's
    for i in range(start, stop, COLUMNS * lanes(w)):
        mask = first(stop - i, w)
        if kind >= ADAM:
            prefetch_within(w, i, stop)
            prefetch_within(dw, i, stop)
            prefetch_within(m, i, stop)
            prefetch_within(s, i, stop)
        weight = load(w, i, mask)
        g = load(dw, i, mask) + l2 * weight
        change = a * g
        if kind == SGDM:
            change += beta1 * load(m, i, mask)
            store(m, i, change, mask)
        elif kind != SGD:
            square = beta2 * load(s, i, mask) + (1 - beta2) * g * g
            store(s, i, square, mask)
            if kind >= ADAM:
                mean = beta1 * load(m, i, mask) + (1 - beta1) * g
                store(m, i, mean, mask)
                change = a * mean
            change /= sqrt(square) + eps
            if kind == ADAMW:
                change += decay * weight
        store(w, i, weight - change, mask)


def clipped(like: np.ndarray, slots: Sequence[Slot], method: str, threshold: float) -> list[np.ndarray]:
    """One pass over the gradients finds their norms, and a second one writes the results."""
    gradients = [combine(slot.dw, 1, slot.w, slot.l2) if slot.l2 else np.asarray(slot.dw) for slot in slots]
    factors = empty((0 if method == "absolute-value" else len(slots),), np.float64)
    if len(factors):
        parts = [part_count(g.size / 4, MAX_PARTIAL_SUMS) for g in gradients]
        starts = [0, *itertools.accumulate(parts)]
        squares = empty((starts[-1],), np.float64)
        for g, count, start in zip(gradients, parts, starts, strict=False):
            _sum_of_squares(g, g.size, squares[start:], work=g.size / 4, parts=count)
        _factors(squares, starts, len(slots), method == "global-l2norm", float(threshold), factors, work=0)
    results = [empty(g.shape, g.dtype) for g in gradients]
    for i, (g, result) in enumerate(zip(gradients, results, strict=True)):
        _clip(g, result, g.size, factors[i:], float(threshold), work=g.size / 4)
    return results


@kernel
def _sum_of_squares(part: int, parts: int, g: Pointer, size: int, result: Pointer) -> None:
    _, _, start, stop = block(part, parts, parts, 1, size, 64)
    squares = full(0, g, first(0, g))
    for i in range(start, stop, COLUMNS * lanes(g)):
        prefetch_within(g, i, stop)
        value = load(g, i, first(stop - i, g))
        squares += value * value
    result[part] = total(squares)


@kernel
def _factors(
    part: int,
    parts: int,
    squares: Pointer,
    starts: Pointer,
    count: int,
    together: int,
    threshold: float,
    factors: Pointer,
) -> None:
    """The parts of gradient i have left their sums in squares[starts[i]:starts[i + 1]]."""
    square = 0.0
    for i in range(count):
        if i == 0 or not together:
            square = 0.0
            for k in range(starts[i], starts[count if together else i + 1]):
                square += squares[k]
        factors[i] = 1.0 if math.sqrt(square) <= threshold else threshold / math.sqrt(square)


@kernel
def _clip(part: int, parts: int, g: Pointer, result: Pointer, size: int, factors: Pointer, threshold: float) -> None:
    """Scale g by the first of the factors or, with none of them, clip each number."""
    factor, limit = (factors[0], math.inf) if given(factors) else (1.0, threshold)
    _, _, start, stop = block(part, parts, parts, 1, size, 64)
    for i in range(start, stop, COLUMNS * lanes(g)):
        mask = first(stop - i, g)
        prefetch_within(g, i, stop)
        prefetch_within(result, i, stop)
        value = factor * load(g, i, mask)
        store(result, i, where(value > limit, limit, where(value < -limit, -limit, value)), mask)
