"""Which of a step's kernels must wait for which. This file imports without CuPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def edges_between(launches: Sequence[Any]) -> list[tuple[int, int]]:
    """Pairs (i, j) such that launch j must wait for launch i: one of them writes memory that the other uses.

    Pairs that follow from others are left out.
    """
    uses = [
        (low, high, writes, number)
        for number, launch in enumerate(launches)
        for writes, ranges in enumerate((launch.reads, launch.writes))
        for low, high in ranges
    ]
    low, high, writes, owner = np.array(uses, np.int64).T
    edges = []
    all_before: list[int] = []  # bit i of all_before[j] says that j waits for i, directly or not
    for j in range(len(launches)):
        first, end = np.searchsorted(owner, [j, j + 1])
        own = np.s_[first:end, None]
        overlap = (low[own] < high[:first]) & (low[:first] < high[own])  # (j's uses, earlier uses)
        clash = overlap & (writes[own] + writes[:first] > 0)
        before = 0
        for i in owner[:first][clash.any(axis=0)][::-1].tolist():
            if not before & (1 << i):
                edges.append((i, j))
                before |= all_before[i] | (1 << i)
        all_before.append(before)
    return edges
