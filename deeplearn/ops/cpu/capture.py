"""Replaying a step on the CPU: the launches that it made, as one native program.

NumPy arithmetic in a step would be missing from that program. So the step runs twice as Python first, and is replayed
only if both runs used the same arrays and the program gives exactly the second run's results.
"""

from collections.abc import Callable, Sequence

import numpy as np

from deeplearn.ops import memory
from deeplearn.ops.capture import ran_plain_code, recording
from deeplearn.ops.cpu.team import Launch, Program

LONG_LAUNCH = 5e6  # cycles. If launches average more, their Python costs less than checking a replay would.


class _Recording:
    def __init__(self, pool: memory.Pool, wanted: bool) -> None:
        self.pool = pool
        self.launches: list[Launch] = []
        self.outside: list[np.ndarray] = []  # the arrays that the step did not make. They must outlive the program.
        self.changed: dict[int, np.ndarray] = {}
        self.complete = wanted

    def note(self, launch: Launch, arrays: Sequence[np.ndarray], changes: Sequence[np.ndarray]) -> None:
        if not self.complete:
            return
        self.launches.append(launch)
        self.outside += [array for array in arrays if array.size and not self.pool.owns(array)]
        self.changed |= {id(array): array for array in changes if not self.pool.owns(array)}

    def addresses(self) -> list[int]:
        return [array.ctypes.data for array in self.outside]

    def state(self) -> list[np.ndarray]:
        return [array.copy() for array in self.changed.values()]


class Captured:
    def __init__(self, step: Callable[[], None], replay: bool) -> None:
        self.step = step
        self.pool = memory.pool_for_steps()
        self.record: _Recording | None = None
        self.program: Program | None = None
        self.hopeful = replay

    def __call__(self, times: int) -> None:
        if recording.get() is not None or self.pool.spoiled:  # within another step, or after one kept a result
            ran_plain_code()
            for _ in range(times):
                self.step()
            return
        with self.pool.lock:
            while times and self.program is None and not self.pool.spoiled:
                self._run_as_python()
                times -= 1
            if times and self.program and not self.pool.spoiled:
                self.program.run(times)
                times = 0
        if times:
            self(times)

    def _run_as_python(self) -> None:
        earlier = self.record
        rehearsed = self._rehearse(earlier) if earlier else []
        self.record, latest = None, _Recording(self.pool, self.hopeful)
        token = recording.set(latest)
        try:
            with memory.reusing(self.pool):
                self.step()
        finally:
            recording.reset(token)
            self.pool.spoiled = self.pool.in_use()

        work = sum(launch.work for launch in latest.launches)
        self.hopeful = latest.complete and work < LONG_LAUNCH * len(latest.launches)
        if earlier and self.hopeful:
            same_results = all(a.tobytes() == b.tobytes() for a, b in zip(rehearsed, earlier.state(), strict=True))
            self.hopeful = same_results and earlier.addresses() == latest.addresses()
            self.program = Program(latest.launches) if self.hopeful else None
        self.record = latest if self.hopeful else None

    @staticmethod
    def _rehearse(record: _Recording) -> list[np.ndarray]:
        """The state that a replay would leave. The real state is put back."""
        before = record.state()
        try:
            Program(record.launches).run()
            return record.state()
        finally:
            for array, values in zip(record.changed.values(), before, strict=True):
                array[...] = values
