"""Replaying a step on the CPU: the launches that it made, as one native program.

As a last safeguard, the step is recorded twice. It is replayed only if both runs used the same arrays, and the first
run's program gives exactly the second run's results.
"""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

import numpy as np

from deeplearn.ops.cpu.team import Launch, Program
from deeplearn.ops.dispatch import memory
from deeplearn.ops.dispatch.watching import Watch

LONG_LAUNCH = 5e6  # cycles. If launches average more, their Python costs less than checking a replay would.

current_recording: ContextVar["Recording | None"] = ContextVar("recording", default=None)


class Recording:
    """The launches of one run of a step."""

    def __init__(self, pool: memory.Pool) -> None:
        self.pool = pool
        self.launches: list[Launch] = []
        self.outside: list[np.ndarray] = []  # the arrays that the step did not make. They must outlive the program.
        self.changed: dict[int, np.ndarray] = {}

    def note(self, launch: Launch, arrays: Sequence[np.ndarray], changes: Sequence[np.ndarray]) -> None:
        self.launches.append(launch)
        self.outside += [array for array in arrays if array.size and not self.pool.owns(array)]
        self.changed |= {id(array): array for array in changes if not self.pool.owns(array)}

    def addresses(self) -> list[int]:
        return [memory.address(array) for array in self.outside]

    def state(self) -> list[np.ndarray]:
        return [array.copy() for array in self.changed.values()]

    def rehearse(self) -> list[np.ndarray]:
        """Return the state that a replay would leave. The real state is put back."""
        before = self.state()
        try:
            Program(self.launches).run()
            return self.state()
        finally:
            for array, values in zip(self.changed.values(), before, strict=True):
                array[...] = values


class Recorder:
    took_step = True

    def __init__(self) -> None:
        self.pool = memory.pool_for_steps()
        self.latest: Recording | None = None
        self.is_ready = False

    @property
    def is_spoiled(self) -> bool:
        return self.pool.is_spoiled

    @contextlib.contextmanager
    def recording(self, watch: Watch) -> Iterator[None]:
        earlier, latest = self.latest, Recording(self.pool)
        rehearsed = earlier.rehearse() if earlier else []
        token = current_recording.set(latest)
        try:
            with memory.reusing(self.pool):
                yield
        finally:
            current_recording.reset(token)
            self.pool.is_spoiled |= watch.ran_users_code  # which may have kept a result where a replay would write

        if watch.reason:
            return
        if sum(launch.work for launch in latest.launches) >= LONG_LAUNCH * len(latest.launches):
            watch.reason = "their kernels take so long that Python adds next to nothing"
        elif earlier:
            same_results = all(a.tobytes() == b.tobytes() for a, b in zip(rehearsed, earlier.state(), strict=True))
            if same_results and earlier.addresses() == latest.addresses():
                self.program, self.is_ready = Program(latest.launches), True
            else:
                watch.reason = "a trial replay gave other results than the step itself"
        self.latest = latest

    def repeat(self, times: int) -> None:
        self.program.run(times)
