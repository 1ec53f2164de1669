"""Taking steps on batches that arrive one at a time, from a user's iterable or function.

A replayed step reads the same memory every time. So each batch is copied into buffers that stay in place.
"""

import time
from collections.abc import Generator, Sequence
from typing import Any, Protocol

import numpy as np

from deeplearn import ops
from deeplearn.ops import Array
from deeplearn.ops.batch import POSITION, STEPS
from deeplearn.training.progress import UNKNOWN, Progress
from deeplearn.training.sequence_samples import Steps
from deeplearn.training.steps import Stepper, Tick

LOG_LINES = 1024  # the most steps in a stretch
STRETCH_BYTES = 2**22  # a stretch ends when its batches, which the check for divergence may ask for, hold this much


class Stream(Protocol):
    """The batches of a run, in order."""

    def start_epoch(self, rng: np.random.Generator) -> int | None:
        """Return the epoch's number of batches, or None if only its end will tell."""

    def next_batch(self) -> Sequence[Array] | None:
        """Return a batch in new arrays, as `Samples.take` does. Return None at the end of the epoch."""


class StreamStepper(Stepper):
    """Hands out the batches of a stream, a stretch of steps at a time, and logs what each step reports."""

    def __init__(self, stream: Stream, progress: Progress, values: int) -> None:
        super().__init__(progress, values)
        self.stream = stream
        self.log = ops.to_device(np.zeros((LOG_LINES, values)))
        self.buffers: dict[tuple[int, np.dtype], Array] = {}  # by their place in the batch and their type
        self.recent: dict[int, Sequence[Array]] = {}  # the batches of the latest stretch, by their step from 1
        self.error: BaseException | None = None

    def start_epoch(self, rng: np.random.Generator) -> int:
        return self.stream.start_epoch(rng) or UNKNOWN

    def take_steps(self, count: int) -> Generator[Sequence[Array], None, np.ndarray]:
        if self.error:
            raise self.error
        self.replay.check_code()
        started, progress = time.perf_counter(), self.progress
        self.clock[...] = ops.to_device(np.array([progress.steps, 0, 0]))
        taken, held, has_ended = 0, 0, False
        while taken < min(count, LOG_LINES) and held < STRETCH_BYTES:
            try:
                batch = self.stream.next_batch()
            except BaseException as error:
                self.error = error  # it is raised next time, when the steps so far are in the history
                break
            if batch is None:
                has_ended = True
                break
            self.recent = self.recent if taken else {}
            taken += 1
            self.recent[progress.steps + taken] = batch
            held += sum(array.nbytes for array in _arrays(batch))
            yield from self._step(batch)
        log = self._end_stretch(self.log[:taken], started)
        if has_ended:
            progress.set_epoch_length(progress.steps_in_epoch)
        return log

    def batch_of(self, step: int) -> Sequence[Array]:
        return self.recent[step]

    def _step(self, batch: Sequence[Array]) -> Generator[Sequence[Array], None, None]:
        arrays: list[Any] = [self._in_buffer(place, array) for place, array in enumerate(_arrays(batch))]
        shapes = tuple((array.shape, array.dtype) for array in arrays)
        if isinstance(batch[-1], Steps):
            columns = len(batch) - 1
            arrays[columns:] = [batch[-1]._replace(lengths=tuple(arrays[columns:]))]
        for _ in self.replay.steps(1, shapes):
            self.tick = Tick(self.progress, self.clock[STEPS:POSITION])
            yield tuple(arrays)
            ops.tally(self.log, self.clock, self.reported, 0)

    def _in_buffer(self, place: int, array: Array) -> Array:
        """Copy the array to the start of its buffer. Batches of all shapes share the buffers."""
        key = place, array.dtype
        room = self.buffers[key].size if key in self.buffers else 0
        if array.size > room:
            self.buffers[key] = np.empty_like(array, shape=max(array.size, 2 * room))
            self.replay = ops.Replay()  # the old recordings read the old buffer
        copy = self.buffers[key][: array.size].reshape(array.shape)
        copy[...] = array
        return copy


def _arrays(batch: Sequence[Any]) -> list[Array]:
    return [*batch[:-1], *batch[-1].lengths] if isinstance(batch[-1], Steps) else list(batch)
