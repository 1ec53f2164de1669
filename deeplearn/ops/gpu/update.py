"""Updating and clipping many parameters in one launch, by the kernels in update.cu."""

import math
from collections.abc import Sequence

import numpy as np

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, ceil_div
from deeplearn.ops.update import RULES, Rule, Slot

MAX_SLOTS = 60  # a kernel's arguments must fit in 4 kB
MAX_BLOCKS = 1024  # for one slot


class _Group:
    """The slots of one launch, and the blocks that each gets."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots, dtype = slots, slots[0].w.dtype
        self.w, self.dw = [contiguous(slot.w) for slot in slots], [contiguous(slot.dw) for slot in slots]
        sizes = np.array([slot.w.size for slot in slots], np.int32)
        first_block = np.cumsum([0, *(min(MAX_BLOCKS, ceil_div(size, THREADS)) for size in sizes)], dtype=np.int32)
        self.blocks = int(first_block[-1])
        self.table = first_block, sizes, np.array([slot.l2 for slot in slots], dtype)
        self.kernels = Kernels("update.cu", dtype, SLOTS=len(slots))

    def launch(self, name: str, reads: tuple, writes: tuple, numbers: tuple = ()) -> None:
        self.kernels.launch(name, self.blocks, THREADS, (self.dw, *reads), writes, (*self.table, *numbers))


def _groups(slots: Sequence[Slot]) -> list[_Group]:
    return [_Group(slots[first : first + MAX_SLOTS]) for first in range(0, len(slots), MAX_SLOTS)]


def update(slots: Sequence[Slot], rule: Rule, rate: Array, steps: Array | None = None) -> None:
    kept = RULES[rule.name]
    betas = _forms_of(rule.beta1, rate.dtype), _forms_of(rule.beta2, rate.dtype)
    for group in _groups(slots):
        m = [slot.m if "m" in kept else None for slot in group.slots]
        s = [slot.s if "s" in kept else None for slot in group.slots]
        rate_factors = np.array([slot.rate_factor for slot in group.slots], rate.dtype)
        decays = np.array([slot.weight_decay for slot in group.slots], rate.dtype)
        numbers = rate_factors, decays, len(rate), list(RULES).index(rule.name), *betas, float(rule.eps)
        group.launch("update", (contiguous(rate), steps), (group.w, m, s), numbers)


def _forms_of(beta: float, dtype: np.dtype) -> np.ndarray:
    return np.array([beta, 1 - beta, math.log(beta) if beta > 0 else -math.inf], dtype)


def clipped(like: Array, slots: Sequence[Slot], method: str, threshold: float) -> list[Array]:
    groups = _groups(slots)
    ends = np.cumsum([group.blocks for group in groups]).tolist()
    squares = empty((ends[-1],), like.dtype)
    own_squares = [squares[end - group.blocks : end] for group, end in zip(groups, ends, strict=True)]
    if method != "absolute-value":
        for group, own in zip(groups, own_squares, strict=True):
            group.launch("squares", (group.w,), (own,))
    gradients = []
    for group, own in zip(groups, own_squares, strict=True):
        partial = {"absolute-value": None, "l2norm": own, "global-l2norm": squares}[method]
        together = len(squares) if method == "global-l2norm" else 0
        out = [empty(w.shape, like.dtype) for w in group.w]
        group.launch("clip", (group.w, partial), (out,), (together, float(threshold)))
        gradients += out
    return gradients
