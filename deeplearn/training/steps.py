"""Taking the steps of an epoch. The order of the samples, the step count and the log stay on the device."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.ops import Array
from deeplearn.ops.batch import LINE, POSITION, STEPS
from deeplearn.training.progress import Progress
from deeplearn.training.samples import Run, Samples

STRETCH_SECONDS = 0.05  # steps run for about this long between looks at the loss, Ctrl-C and the callbacks


class Tick:
    """The step count and the random-number source of one training step."""

    def __init__(self, progress: Progress, steps: Array) -> None:
        self._progress, self.draws = progress, 0
        self.steps = steps  # int64 (1,): the number of steps before this one

    def noise(self) -> ops.Noise:
        """Random numbers that differ from every other draw, also when the step is replayed."""
        self.draws += 1
        return ops.Noise.of(self._progress.seed, self.draws, self.steps)

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        return self.new_rng()

    def new_rng(self) -> np.random.Generator:
        """Return a NumPy generator, seeded by the run and the step."""
        ops.not_replayable("the step draws random numbers with NumPy")
        return np.random.default_rng([self._progress.seed, 1, int(self.steps[0])])


class Stepper(ABC):
    """Hands out an epoch's batches, a stretch of steps at a time, and logs what each step reports."""

    tick: Tick  # of the step under way
    reported: Sequence[Array]  # by that step

    def __init__(self, progress: Progress, values: int) -> None:
        self.progress, self.values = progress, values
        self.clock = ops.to_device(np.zeros(3, np.int64))
        self.replay = ops.Replay()
        self.stretch = 1  # the number of steps that take about STRETCH_SECONDS

    @abstractmethod
    def start_epoch(self, rng: np.random.Generator) -> int:
        """Return the number of steps in the epoch."""

    @abstractmethod
    def take_steps(self, count: int) -> Generator[Sequence[Array], None, np.ndarray]:
        """Take up to `count` steps, and return their lines of the log. Yield the batch of each one not replayed."""

    @abstractmethod
    def batch_of(self, step: int) -> Sequence[Array]:
        """Return the batch of a step in the latest stretch. Steps count from 1 here."""

    def loss_at(self, trainee: Any, step: int) -> float:
        """The loss on the batch of that step, with the weights as they now are."""
        steps_before = ops.to_device(np.array([step - 1], np.int64))
        return trainee.loss(self.batch_of(step), Tick(self.progress, steps_before)).item()

    def _end_stretch(self, lines: Array, started: float) -> np.ndarray:
        """Count the steps that these lines of the log stand for, and choose the length of the next stretch."""
        log, count = ops.to_numpy(lines, copy=True), len(lines)
        self.progress.steps += count
        self.progress.steps_in_epoch += count
        self.progress.stretches.append(log)
        if count:
            seconds = time.perf_counter() - started + 1e-9
            self.stretch = max(1, min(8 * self.stretch, int(count * STRETCH_SECONDS / seconds)))
        return log


class SampleStepper(Stepper):
    """Cuts the batches out of a data set."""

    def __init__(self, samples: Samples, batch_size: int, shuffle: bool, progress: Progress, values: int) -> None:
        super().__init__(progress, values)
        self.samples, self.batch_size, self.shuffle = samples, batch_size, shuffle
        self.order = self.log = ops.to_device(np.empty(0))

    def start_epoch(self, rng: np.random.Generator) -> int:
        order, runs = self.samples.plan(self.batch_size, rng, self.shuffle)
        steps = sum(run.batches for run in runs)
        if len(order) != len(self.order) or steps > len(self.log):
            self.order = ops.to_device(np.empty(len(order), np.int64))
            self.log = ops.to_device(np.zeros((steps, self.values)))
            self.replay = ops.Replay()
        self.order[...] = ops.to_device(order)
        self.host_order, self.plan, self.runs, self.position = order, runs, runs[::-1], 0
        self.clock[...] = ops.to_device(np.array([self.progress.steps, 0, 0]))
        return steps

    def take_steps(self, count: int) -> Generator[Sequence[Array], None, np.ndarray]:
        self.replay.check_code()
        started, first = time.perf_counter(), self.progress.steps_in_epoch
        left = count
        while left:
            start = self.position
            run = self._next_batches(1 if self.samples.streams else left)
            if self.samples.streams:
                self.samples.load(self.host_order[start : self.position])
            for _ in self.replay.steps(run.batches, (run.size, run.shape)):
                self.tick = Tick(self.progress, self.clock[STEPS:POSITION])
                yield self.samples.take(ops.Rows(self.order, self.clock[POSITION:LINE], run.size), run.shape)
                ops.tally(self.log, self.clock, self.reported, run.size)
            left -= run.batches
        return self._end_stretch(self.log[first : first + count], started)

    def batch_of(self, step: int) -> Sequence[Array]:
        batches = [run for run in self.plan for _ in range(run.batches)]
        place = step - 1 - (self.progress.steps - self.progress.steps_in_epoch)
        start, (_, size, shape) = sum(batch.size for batch in batches[:place]), batches[place]
        self.samples.load(self.host_order[start : start + size])
        return self.samples.take(ops.Rows(self.order, ops.to_device(np.array([start], np.int64)), size), shape)

    def _next_batches(self, most: int) -> Run:
        run = self.runs.pop()
        if run.batches > most:
            self.runs.append(run._replace(batches=run.batches - most))
            run = run._replace(batches=most)
        self.position += run.batches * run.size
        return run
