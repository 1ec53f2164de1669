"""The optimisers' update rules, and gradient clipping. With a = rate * rate_factor and g = dw + l2 w:

    sgd       w -= a g
    sgdm      m = beta1 m + a g                                   w -= m
    rmsprop   s = beta2 s + (1 - beta2) g^2                       w -= a g / (sqrt(s) + eps)
    adam      m = beta1 m + (1 - beta1) g, and s as for rmsprop   w -= a c m / (sqrt(s) + eps)
    adamw     m and s as for adam                                 w -= a (m' / (sqrt(s') + eps) + weight_decay w)

Adam's bias correction c = sqrt(1 - beta2^t) / (1 - beta1^t), at step t from 1, makes up for m and s starting at zero.
AdamW corrects each by itself, as m' = m / (1 - beta1^t) and s' = s / (1 - beta2^t), and only then adds eps. Its weight
decay is decoupled: unlike l2 w, it is not divided by the size of the gradient.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from deeplearn import checks
from deeplearn.ops.dispatch import Array, operation

RULES = {"sgd": "", "sgdm": "m", "rmsprop": "s", "adam": "ms", "adamw": "ms"}  # and what each keeps between steps
CLIPPING = ("l2norm", "global-l2norm", "absolute-value")


class Rule(NamedTuple):
    name: str
    beta1: float = 0
    beta2: float = 0
    eps: float = 0


class Slot(NamedTuple):
    """One parameter, its gradient and its optimiser state. w, m and s are C-ordered and change in place."""

    w: Array
    dw: Array
    m: Array | None = None
    s: Array | None = None
    rate_factor: float = 1
    l2: float = 0
    weight_decay: float = 0  # only adamw has it


def _check_slots(slots: Sequence[Slot], like: Array, changing: str) -> None:
    for slot in slots:
        for name in ("w", "dw", *changing):
            array = getattr(slot, name)
            if type(array) is not type(like) or array.shape != slot.w.shape or array.dtype != like.dtype:
                found = f"{getattr(array, 'dtype', type(array).__name__)} {getattr(array, 'shape', '')}"
                raise ValueError(f"A slot's {name} must be a {like.dtype} array of shape {slot.w.shape}, not {found}.")
            if name in changing and not (array.flags.c_contiguous and getattr(array.flags, "writeable", True)):
                raise ValueError(f"A slot's {name} changes in place, so it must be C-ordered and writable. Copy it.")


def _check_update(slots: Sequence[Slot], rule: Rule, rate: Array, steps: Array | None) -> None:
    _check_slots(slots, rate, "w" + RULES[checks.one_of("The rule", rule.name, RULES)])
    if rule.name in ("adam", "adamw") and steps is None:
        raise ValueError(f"{rule.name} needs the number of steps taken so far.")
    if len(rate) == 0 or (len(rate) > 1 and steps is None):
        raise ValueError(f"rate must hold one value, or be a table that comes with steps, but it holds {len(rate)}.")


@operation(_check_update, rate="rates", steps="int64: one")
def update(slots: Sequence[Slot], rule: Rule, rate: Array, steps: Array | None = None) -> None:
    """Take one step, in place. `steps` is an array of one value: the number of steps taken before this one.

    `rate` is an array of one value too, or a table of the rates of successive steps, which is read round and round.

    >>> w = np.array([1.0, 2.0])
    >>> update([Slot(w, dw=np.array([10.0, -10.0]))], Rule("sgd"), rate=np.array([0.1]))
    >>> w
    array([0., 3.])
    """
    name, beta1, beta2, eps = rule
    taken = 0 if steps is None else steps[0]
    t = taken + 1
    for slot in slots:
        w, m, s = slot.w, cast(Array, slot.m), cast(Array, slot.s)
        a = rate[taken % len(rate)] * slot.rate_factor
        g = slot.dw + slot.l2 * w
        if name == "sgd":
            w -= a * g
        elif name == "sgdm":
            m[...] = beta1 * m + a * g
            w -= m
        elif name == "rmsprop":
            s[...] = beta2 * s + (1 - beta2) * g**2
            w -= a * g / (np.sqrt(s) + eps)
        else:
            m[...] = beta1 * m + (1 - beta1) * g
            s[...] = beta2 * s + (1 - beta2) * g**2
            if name == "adam":
                c = np.sqrt(1 - beta2**t) / (1 - beta1**t)
                w -= a * c * m / (np.sqrt(s) + eps)
            else:
                corrected_m, corrected_s = m / (1 - beta1**t), s / (1 - beta2**t)
                w -= a * (corrected_m / (np.sqrt(corrected_s) + eps) + slot.weight_decay * w)


def clip_gradients(slots: Sequence[Slot], method: str, threshold: float) -> list[Slot]:
    """Return slots whose dw is the clipped gradient g = dw + l2 w.

    "l2norm" scales each g to a norm of at most `threshold`, "global-l2norm" scales all by one factor so that they
    have at most that norm together, and "absolute-value" clips each number.
    """
    gradients = clipped(slots[0].w, slots, method, threshold) if slots else []
    return [slot._replace(dw=g, l2=0) for slot, g in zip(slots, gradients, strict=True)]


def _check_clipping(like: Array, slots: Sequence[Slot], method: str, threshold: float) -> None:
    _check_slots(slots, like, "")
    checks.one_of("The clipping method", method, CLIPPING)
    checks.positive("The threshold", threshold)


@operation(_check_clipping, like="...")
def clipped(like: Array, slots: Sequence[Slot], method: str, threshold: float) -> list[Array]:
    """Return the gradients for `clip_gradients`. `like` is any array of the slots' type and device."""
    gradients = [slot.dw + slot.l2 * slot.w for slot in slots]
    if method == "absolute-value":
        return [np.clip(g, -threshold, threshold) for g in gradients]
    squares = [(g**2).sum() for g in gradients]
    if method == "global-l2norm":
        squares = [sum(squares)] * len(squares)
    return [
        g * (threshold / np.maximum(np.sqrt(square), threshold)) for g, square in zip(gradients, squares, strict=True)
    ]
