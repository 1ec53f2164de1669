"""Gathering strided numbers by permuting a register, when the batch is too small to fill a vector.

With few samples, the columns that a stride takes are short groups of numbers. One register loads several groups, and
one permutation puts them in their places. A table, worked out beforehand, says how.
"""

from typing import Any

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer
from deeplearn.ops.cpu.native import inner
from deeplearn.ops.cpu.vector import load, permuted, register_mask_of

START, LOADED, FILLED, NUMBERS = range(4)  # a line of the table. NUMBERS has an entry for each lane.


def table_of(sources: np.ndarray) -> np.ndarray:
    """sources[..., lane] is the place that a lane is to get, or -1. Those of one line must fit in one register."""
    wanted, lanes = sources >= 0, np.arange(sources.shape[-1])
    start = np.where(wanted, sources, sources.max(initial=0)).min(axis=-1, keepdims=True)
    numbers = np.where(wanted, sources - start, 0)
    assert numbers.max() < len(lanes)
    loaded, filled = (np.bitwise_or.reduce(wanted << bit, axis=-1, keepdims=True) for bit in (numbers, lanes))
    return np.concatenate([start, loaded, filled, numbers], axis=-1).astype(np.int32, order="C")


@inner
def placed(register: Any, line: Pointer, x: Pointer) -> Any:
    """A register of x's type that was loaded as `line` says, with its numbers in their places."""
    return permuted(register, load(line, NUMBERS, register_mask_of(-1, x)))
