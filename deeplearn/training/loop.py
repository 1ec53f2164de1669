"""The one training loop. It knows batches, epochs and callbacks, but no model: all of that is in the step."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.ops import Array
from deeplearn.ops.batch import LINE, POSITION, STEPS
from deeplearn.training.divergence import Diverged, Guard, Trainee
from deeplearn.training.interrupt import Job, deferring_interrupts
from deeplearn.training.samples import Run, Samples

STRETCH_SECONDS = 0.05  # steps run unwatched for about this long, between looks at the loss, Ctrl-C and the callbacks
MOST_REPLAYED_SHAPES = 64


@dataclass
class Progress:
    """How far a run has come. Callbacks read it, and set `stop` to end the run."""

    seed: int
    epochs: int
    steps_per_epoch: int = 0
    epoch: int = 0  # the one under way, from 0
    steps: int = 0  # taken so far, in all epochs
    steps_in_epoch: int = 0
    stop: bool = False
    stop_reason: str = ""  # "interrupted", "diverged" or "error", once an exception has ended the run
    restored_step: int | None = None  # after divergence, the step whose weights the model was set back to
    exploded_step: float = math.inf  # after divergence, the first step whose weights may have exploded
    stretches: list[np.ndarray] = field(default_factory=list, repr=False)  # each is (steps, values)

    @property
    def log(self) -> np.ndarray:
        """What each step of this call reported: (steps, values), with the loss in column 0."""
        self.stretches[:] = [np.concatenate(self.stretches)]
        return self.stretches[0]

    def stop_if(self, answer: object) -> None:
        """End the run if a user's callback has returned True. Any other value, such as a figure, means nothing."""
        self.stop = self.stop or (isinstance(answer, bool | np.bool_) and bool(answer))


class Callback:
    """Watches a run. `after_steps` comes after every `every` steps for certain, and at other times too."""

    every: int | None = None
    skips_explosions = False  # True leaves `after_epoch` out while the weights would not do as the run's result

    def before_epoch(self, progress: Progress) -> None: ...

    def after_steps(self, progress: Progress, log: np.ndarray) -> None:
        """`log` holds the lines of the steps since the last call."""

    def after_epoch(self, progress: Progress) -> None: ...

    def close(self, progress: Progress) -> None:
        """The run is over, for whatever reason."""


class Tick:
    """What a step may know of time and chance."""

    def __init__(self, progress: Progress, steps: Array) -> None:
        self._progress, self._draws = progress, 0
        self.steps = steps  # int64 (1,): the number of steps before this one

    def noise(self) -> ops.Noise:
        """Random numbers that differ from every other draw, also when the step is replayed."""
        self._draws += 1
        return ops.Noise.of(self._progress.seed, self._draws, self.steps)

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """A generator for plain NumPy code, which is never replayed."""
        return np.random.default_rng([self._progress.seed, 1, int(self.steps[0])])


StepFunction = Callable[[Sequence[Array], Tick], Sequence[Array]]


def chosen_seed(seed: int | None) -> int:
    """`seed`, or a fresh one for None."""
    return int(np.random.SeedSequence().generate_state(1)[0]) if seed is None else checks.whole_number("seed", seed, 0)


def fit(
    step: StepFunction,
    samples: Samples,
    *,
    epochs: int,
    batch_size: int,
    seed: int | None,
    snapshot: Callable[[], Any],
    shuffle: bool = True,
    values: int = 1,
    callbacks: Sequence[Callback] = (),
    replay: bool = True,
    resume: tuple[int, int, int] = (0, 0, 0),
    trainee: Trainee | None = None,
    remedy: str = "Lower the learning rate, or scale the data.",
) -> Progress:
    """Call `step(batch, tick)` for each batch of each epoch. Call this inside `ops.using`.

    The step updates its model in place and returns `values` single numbers as arrays, the loss first. With `replay`, it
    keeps to the rules in ops/capture.py. `snapshot` makes the model that `interrupted` gives, if this call or the rest
    of its trainer is stopped. `trainee` lets the loop check the last update, and set the model back after divergence.
    `resume` is an earlier run's (epoch, steps_in_epoch, steps); with that run's seed, batches and noise go on as they
    would have.
    """
    progress = Progress(chosen_seed(seed), epochs, stretches=[np.empty((0, values))])
    progress.epoch, progress.steps_in_epoch, progress.steps = resume
    stepper = _Stepper(step, samples, progress, values, replay)
    guard = Guard(trainee, functools.partial(stepper.loss_at, trainee), progress.steps, batch_size)
    device = ops.current_device()

    def model_so_far() -> Any:
        with ops.using(device), np.errstate(over="ignore", invalid="ignore"):
            if progress.stop_reason == "diverged":
                progress.restored_step, progress.exploded_step = guard.go_back(), guard.last_calm_step
            return snapshot()

    def stop_if_diverged(problem: str) -> None:
        if problem:
            progress.stop_reason = "diverged"
            raise Diverged(f"Training diverged: {problem}, in epoch {progress.epoch + 1}. {remedy}")

    def run_epoch(allow_interrupt: Callable[[], None]) -> None:
        order, runs = samples.plan(batch_size, np.random.default_rng([progress.seed, 0, progress.epoch]), shuffle)
        progress.steps_per_epoch = sum(run.batches for run in runs)
        stepper.start_epoch(order, runs)
        for callback in callbacks:
            callback.before_epoch(progress)
        while progress.steps_in_epoch < progress.steps_per_epoch and not progress.stop:
            log = stepper.take_steps(_steps_until_due(callbacks, progress.steps))
            job.has_progress = True
            stop_if_diverged(guard.look(log[:, 0]))
            for callback in callbacks:
                callback.after_steps(progress, log)
            if progress.steps_in_epoch < progress.steps_per_epoch:  # a whole epoch first gets its checkpoint
                allow_interrupt()
        is_last = progress.stop or progress.epoch + 1 == epochs
        if is_last:
            stop_if_diverged(guard.check_result())
        if progress.steps_in_epoch == progress.steps_per_epoch:
            for callback in callbacks:
                if not (callback.skips_explosions and guard.check_result()):
                    callback.after_epoch(progress)
        if progress.stop and not is_last:
            stop_if_diverged(guard.check_result())
        allow_interrupt()

    def run_epochs() -> None:
        first_epoch = progress.epoch
        try:
            with deferring_interrupts() as allow_interrupt, np.errstate(over="ignore", invalid="ignore"):
                for progress.epoch in range(first_epoch, epochs):
                    if progress.epoch > first_epoch:
                        progress.steps_in_epoch = 0
                    run_epoch(allow_interrupt)
                    if progress.stop:
                        break
        except BaseException as error:
            if not progress.stop_reason:
                progress.stop_reason = "interrupted" if isinstance(error, KeyboardInterrupt) else "error"
                if job.has_progress and isinstance(error, Exception):  # a callback may have met weights that are NaN
                    stop_if_diverged(guard.check_weights())
            raise
        finally:
            for callback in callbacks:
                callback.close(progress)

    job = Job(model_so_far)
    job.run(run_epochs)
    return progress


def _steps_until_due(callbacks: Sequence[Callback], steps: int) -> int:
    return min((callback.every - steps % callback.every for callback in callbacks if callback.every), default=2**62)


class _Stepper:
    """Runs an epoch's steps a stretch at a time. The order, the clock and the log stay on the device."""

    def __init__(self, step: StepFunction, samples: Samples, progress: Progress, values: int, replay: bool) -> None:
        self.step, self.samples, self.progress, self.values, self.replay = step, samples, progress, values, replay
        self.clock = ops.to_device(np.zeros(3, np.int64))
        self.order = self.log = ops.to_device(np.empty(0))
        self.repeaters: dict[tuple[int, Any], Callable[[int], None]] = {}
        self.stretch = 1

    def start_epoch(self, order: np.ndarray, runs: list[Run]) -> None:
        if len(order) != len(self.order) or self.progress.steps_per_epoch > len(self.log):
            self.order = ops.to_device(np.empty(len(order), np.int64))
            self.log = ops.to_device(np.zeros((self.progress.steps_per_epoch, self.values)))
            self.repeaters.clear()
        self.order[...] = ops.to_device(order)
        self.host_order, self.plan, self.runs, self.position = order, runs, runs[::-1], 0
        for _ in range(self.progress.steps_in_epoch):
            self._next_batches(1)
        self.clock[...] = ops.to_device(np.array([self.progress.steps, self.position, self.progress.steps_in_epoch]))

    def take_steps(self, most: int) -> np.ndarray:
        """Take up to `most` steps, and return their lines of the log."""
        started, first = time.perf_counter(), self.progress.steps_in_epoch
        count = min(most, self.stretch, self.progress.steps_per_epoch - first)
        left = count
        while left:
            start = self.position
            run = self._next_batches(1 if self.samples.streams else left)
            if self.samples.streams:
                self.samples.load(self.host_order[start : self.position])
            self._repeater(run.size, run.shape)(run.batches)
            left -= run.batches
        log = ops.to_numpy(self.log[first : first + count], copy=True)
        self.progress.steps += count
        self.progress.steps_in_epoch += count
        self.progress.stretches.append(log)
        self.stretch = max(
            1, min(8 * self.stretch, int(count * STRETCH_SECONDS / (time.perf_counter() - started + 1e-9)))
        )
        return log

    def loss_at(self, trainee: Any, step: int) -> float:
        """The loss on the batch of one of this epoch's steps, counted from 1, with the weights as they now are."""
        batches = [run for run in self.plan for _ in range(run.batches)]
        place = step - 1 - (self.progress.steps - self.progress.steps_in_epoch)
        start, (_, size, shape) = sum(batch.size for batch in batches[:place]), batches[place]
        self.samples.load(self.host_order[start : start + size])
        position, steps_before = (ops.to_device(np.array([n], np.int64)) for n in (start, step - 1))
        batch = self.samples.take(ops.Rows(self.order, position, size), shape)
        return trainee.loss(batch, Tick(self.progress, steps_before)).item()

    def _next_batches(self, most: int) -> Run:
        run = self.runs.pop()
        if run.batches > most:
            self.runs.append(run._replace(batches=run.batches - most))
            run = run._replace(batches=most)
        self.position += run.batches * run.size
        return run

    def _repeater(self, size: int, shape: Any) -> Callable[[int], None]:
        if (size, shape) not in self.repeaters:
            clock, order, log = self.clock, self.order, self.log
            step, samples, progress = self.step, self.samples, self.progress  # not `self`: that would be a cycle

            def whole_step() -> None:
                batch = samples.take(ops.Rows(order, clock[POSITION:LINE], size), shape)
                ops.tally(log, clock, step(batch, Tick(progress, clock[STEPS:POSITION])), size)

            replay = self.replay and len(self.repeaters) < MOST_REPLAYED_SHAPES
            self.repeaters[size, shape] = ops.captured(whole_step, replay=replay)
        return self.repeaters[size, shape]
