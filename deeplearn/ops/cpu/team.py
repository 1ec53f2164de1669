"""Running a list of kernel launches on several threads, with no Python in between.

Each launch is cut into parts. A thread takes its own share of them, then steals any that others have not begun, and
waits only for parts that are under way. So the caller never waits for a worker to wake up, and can finish alone. How
work is cut does not depend on the threads, and neither does any result.

The workers are ordinary Python threads in code that releases the GIL. numba's own thread pools are not used: one kills
forked children, another aborts when called from two threads, and both make every launch wait for the slowest thread.
"""

import array
import contextlib
import ctypes
import functools
import itertools
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np

from deeplearn.ops.cpu.native import (
    atomic_add,
    atomic_advance,
    atomic_read,
    call_address,
    compile_for_python,
    pointer_to,
    shifted,
)

MAX_THREADS = numba.config.NUMBA_NUM_THREADS  # read once, since workspaces have a row for each
WORK_TO_WAKE = 150_000  # cycles that a run must have for each thread, to pay for waking it
WORK_TO_SHARE = 4_000  # cycles that the average launch must have for each thread, to pay for synchronising
SPINS = 2_000  # reads of a counter before a waiting thread yields its core
LINGERING = 1_000  # times that a finished worker yields its core, while it waits for another run, before it sleeps
LINE = 16  # counters lie this far apart, so that each has cache lines of its own


_shared_runs = np.zeros(1, np.int64)  # counts the runs that have had workers
_FIRST = np.zeros(1, np.int64)  # where a lone launch starts


class Launch(NamedTuple):
    words: list[int]  # the kernel's address, the number of parts, then its arguments
    work: float  # roughly, in CPU cycles

    def run(self) -> None:
        """Most launches are too short to share, and go without a Program's bookkeeping."""
        if self.work < 2 * WORK_TO_WAKE:
            _compiled_work()(_packed(self.words), _FIRST, np.zeros(2 * LINE, np.int64), _shared_runs, 1, _YIELD, 1, 0)
        else:
            Program([self]).run()


class Program:
    def __init__(self, launches: Sequence[Launch]) -> None:
        self.words = _packed(list(itertools.chain(*(launch.words for launch in launches))))
        self.starts = np.array([0, *itertools.accumulate(len(launch.words) for launch in launches)][:-1], np.int64)
        self.work = sum(launch.work for launch in launches)

    def run(self, times: int = 1) -> None:
        threads = int(min(self.work * times / WORK_TO_WAKE, self.work / max(1, len(self.starts)) / WORK_TO_SHARE))
        threads = min(threads, thread_count(), MAX_THREADS) if threads > 1 else 1
        counters = np.zeros((1 + len(self.starts) * threads) * LINE, np.int64)
        counters[1] = _shared_runs[0] + 1
        work = functools.partial(
            _compiled_work(), self.words, self.starts, counters, _shared_runs, times, _YIELD, threads
        )
        try:
            for worker in range(1, threads):
                with contextlib.suppress(RuntimeError):  # no thread can start, as when Python is shutting down
                    _workers().submit(work, worker)
        finally:  # even after Ctrl-C, no worker may go on writing to arrays that the caller lets go of
            work(0)


def _packed(words: list[int]) -> np.ndarray:
    return np.frombuffer(array.array("q", words), np.int64)  # three times as quick as np.array


def thread_count() -> int:
    """Return numba's thread count: the cores available, NUMBA_NUM_THREADS, or what numba.set_num_threads chose."""
    try:
        numba.threading_layer()
    except ValueError:  # numba has started no threads, so nobody has set their number
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


def _work(
    words: Any, starts: Any, counters: Any, runs: Any, times: int, yield_address: int, threads: int, me: int
) -> None:
    """`counters` holds the parts finished, this run's number, and then how many parts of each share are taken."""
    count = pointer_to(counters)
    if me == 0 and threads > 1:
        atomic_add(pointer_to(runs), 0, 1)
    goal = 0
    for time in range(times):
        for launch in range(len(starts)):
            entry, parts = words[starts[launch]], words[starts[launch] + 1]
            arguments = shifted(pointer_to(words), starts[launch] + 2)
            finished = 0
            for turn in range(threads if parts > 1 else 1):  # a lone part stays with the caller, and in its cache
                owner = (me + turn) % threads
                first = (parts * owner + threads - 1) // threads
                share = (parts * (owner + 1) + threads - 1) // threads - first
                at = (1 + launch * threads + owner) * LINE
                taken = atomic_read(count, at)
                while taken < (time + 1) * share:
                    if atomic_advance(count, at, taken):
                        call_address(entry, (first + taken - time * share, parts, arguments, me))
                        finished += 1
                    taken = atomic_read(count, at)
            if finished:
                atomic_add(count, 0, finished)
            goal += parts
            spins = 0
            while atomic_read(count, 0) < goal:
                spins += 1
                if spins > SPINS:
                    call_address(yield_address, ())
    for _ in range(LINGERING if me else 0):  # waking from sleep can take longer than a whole operation
        if atomic_read(pointer_to(runs), 0) > count[1]:
            break
        call_address(yield_address, ())


@functools.cache
def _compiled_work() -> Any:
    signature = "void(int64[::1], int64[::1], int64[::1], int64[::1], int64, int64, int64, int64)"
    return compile_for_python(_work, signature)


@functools.cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, MAX_THREADS - 1), "deeplearn")


if sys.platform == "win32":
    _yield_thread = ctypes.windll.kernel32.SwitchToThread
else:
    _yield_thread = ctypes.CDLL(None).sched_yield
    os.register_at_fork(after_in_child=_workers.cache_clear)  # a forked child has none of its parent's threads
_YIELD = ctypes.cast(_yield_thread, ctypes.c_void_p).value
