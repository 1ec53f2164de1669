"""Replaying a step as a CUDA graph.

The step runs twice as Python, and is watched: it must launch the same kernels with the same numbers, and keep none of
their results. The third time its kernels are noted instead of launched, while CUDA holds back any other work for the
GPU. If there was none, and the step waited for no value, the notes are the whole step and become a graph. A step that
fails one of these tests keeps running as Python.
"""

from collections.abc import Callable
from typing import Any

import cupy

from deeplearn.ops.gpu import driver
from deeplearn.ops.gpu.kernel import Launch, Notes, noting
from deeplearn.ops.gpu.schedule import edges_between

SMALL_BYTES = 2**22
KERNELS_IN_A_GRAPH = 200  # a short step is repeated within one graph, so that its end overlaps the next one's start


class Captured:
    def __init__(self, step: Callable[[], None]) -> None:
        self.step = step
        self.watched: list[Notes] = []
        self.decided = False
        self.launches: list[Launch] = []  # stays empty if the step cannot be replayed
        self.memory: list[Any] = []  # the graphs hold bare addresses, so this keeps what they point to
        self.graphs: dict[int, driver.Graph] = {}

    def __call__(self, times: int) -> None:
        while times and len(self.watched) < 2:
            self._watch()
            times -= 1
        if times and not self.decided:
            self.launches, self.decided = self._record(), True
        if self.launches:
            together = max(1, KERNELS_IN_A_GRAPH // len(self.launches))  # steps in the long graph
            worth_building = times >= 4 * together
            repeats = times // together if worth_building or together in self.graphs else 0
            self._replay(together, repeats)
            self._replay(1, times - together * repeats)
        else:
            for _ in range(times):
                self.step()

    def _watch(self) -> None:
        with noting(launch=True) as notes:
            self.step()
        self.watched.append(notes)
        if len(self.watched) == 2:
            first, second = ([launch.settings for launch in notes.launches] for notes in self.watched)
            kept_a_result = any(result() is not None for result in notes.results)
            self.decided = first != second or kept_a_result

    def _record(self) -> list[Launch]:
        """The step's launches, or none if it also did other work on the GPU, which this stream catches."""
        stream = cupy.cuda.Stream(non_blocking=True)
        try:
            with noting(launch=False) as notes, stream, cupy.cuda.using_allocator(_allocator(self.memory)):
                stream.begin_capture()
                try:
                    self.step()
                finally:
                    caught = stream.end_capture()
            if driver.count_nodes(caught.graph) == 0:
                return notes.launches
        except Exception:  # if the capture was not the cause, the step raises it again when it runs as Python
            pass
        self.memory.clear()
        return []

    def _replay(self, steps: int, times: int) -> None:
        if times and steps not in self.graphs:
            launches = self.launches * steps
            early_start = int(cupy.cuda.Device().compute_capability) >= 90
            calls = [launch.call for launch in launches]
            self.graphs[steps] = driver.Graph(calls, edges_between(launches), early_start)
        for _ in range(times):
            self.graphs[steps].launch()


def _allocator(kept: list[Any]) -> Callable[[int], Any]:
    """Gives out memory that stays in `kept`. Only large arrays take turns in it, since kernels that share must wait."""

    def keep(nbytes: int) -> Any:
        with cupy.cuda.Stream.null:
            kept.append(cupy.get_default_memory_pool().malloc(nbytes))
        return kept[-1]

    large = cupy.cuda.MemoryPool(keep)
    return lambda nbytes: keep(nbytes) if nbytes < SMALL_BYTES else large.malloc(nbytes)
