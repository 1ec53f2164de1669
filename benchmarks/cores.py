"""How long a value takes to pass from one core to another.

Cores that share a cache need some 40 ns, and those on different dies over 150. A virtual machine's cores can move from
the one case to the other at any time, and the times of small networks follow.
"""

import threading
import time

import numba
import numpy as np

from deeplearn.ops.cpu.native import atomic_add, atomic_read, pointer_to

PASSES = 4000


@numba.njit(nogil=True)
def _take_turns(counter, start, stop):
    for turn in range(start, stop, 2):
        while atomic_read(pointer_to(counter), 16) != turn:
            pass
        atomic_add(pointer_to(counter), 16, 1)


def nanoseconds_apart() -> float:
    if numba.config.NUMBA_NUM_THREADS < 2:
        return float("nan")
    counter, times = np.zeros(32, np.int64), []
    other = threading.Thread(target=_take_turns, args=(counter, 1, 10 * PASSES))
    other.start()
    for start in range(0, 10 * PASSES, PASSES):
        begun = time.perf_counter()
        _take_turns(counter, start, start + PASSES)
        times.append(time.perf_counter() - begun)
    other.join()
    return 1e9 * min(times) / PASSES
