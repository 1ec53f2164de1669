"""The update rules, in one pass over each parameter."""

import math
from collections.abc import Sequence

import numpy as np

from deeplearn.ops.cpu.arithmetic import combine
from deeplearn.ops.cpu.kernel import Pointer, block, kernel, optional
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, sqrt, store, total, where
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.update import RULES, Rule, Slot

SGD, SGDM, RMSPROP, ADAM, ADAMW = range(len(RULES))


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
    gradients = [combine(slot.dw, 1, slot.w if slot.l2 else None, slot.l2) for slot in slots]
    squares = empty((len(slots),), np.float64)
    if method != "absolute-value":
        for i, g in enumerate(gradients):
            _sum_of_squares(g, g.size, squares[i:], work=g.size / 8, parts=1)
    for i, g in enumerate(gradients):
        counted = {"l2norm": squares[i : i + 1], "global-l2norm": squares, "absolute-value": squares[:0]}[method]
        _clip(g, g.size, counted, len(counted), float(threshold), work=g.size / 8)
    return gradients


@kernel
def _sum_of_squares(part: int, parts: int, g: Pointer, size: int, result: Pointer) -> None:
    squares = full(0, g, first(0, g))
    for i in range(0, size, COLUMNS * lanes(g)):
        value = load(g, i, first(size - i, g))
        squares += value * value
    result[0] = total(squares)


@kernel
def _clip(part: int, parts: int, g: Pointer, size: int, squares: Pointer, count: int, threshold: float) -> None:
    """Scale g by the length that `squares` add up to or, with none of them, clip each number."""
    square = 0.0
    for k in range(count):
        square += squares[k]
    factor = 1.0 if math.sqrt(square) <= threshold else threshold / math.sqrt(square)
    limit = math.inf if count else threshold
    _, _, start, stop = block(part, parts, parts, 1, size, 64)
    for i in range(start, stop, COLUMNS * lanes(g)):
        mask = first(stop - i, g)
        value = factor * load(g, i, mask)
        store(g, i, where(value > limit, limit, where(value < -limit, -limit, value)), mask)
