"""Noticing that training has diverged, and going back to weights from before that.

A large loss alone proves nothing: the batch may hold an outlier, or the run may have begun at a loss near 0. So a
suspect loss is compared with a baseline for the same batch, which is the greatest of

    1,    the run's first loss,    the loss of the first weights,    the loss of weights that are all 0.

Training has diverged if the loss is not finite, if it stays far above the baseline, or if it ends well above it.
"""

import collections
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from deeplearn.ops import Array

RUNNING_FACTOR, RUNNING_STEPS = 1e6, 20  # a loss this many times the baseline, for this many steps in a row
FINAL_FACTOR, FINAL_STEPS = 1e3, 5  # the same at the end, where the median of this many steps raises the suspicion
SUSPECT_GROWTH = 3  # weights that have lately grown by this factor raise it too, since no step has seen the last update
MOST_GROWTH = 1e4  # weights that grow by this factor have pinned every bounded output at one end of its range
MOST_STEPS_BETWEEN_COPIES = 50
LEAST_SAMPLES = 32  # for a mean loss that later ones are held to
TOLERANCE = 2  # a copy is sound if the mean loss after it is within this factor of the least so far


class Diverged(ArithmeticError):
    """The loss has exploded. `dl.interrupted()` gives the network from before that."""


class Trainee(NamedTuple):
    """What the loop must know of a model to watch it for divergence."""

    weights: Callable[[], Sequence[Array]]  # the arrays that are learnt
    loss: Callable[..., Array]  # loss(batch, tick) as in a step, but without the update
    state: Callable[[], Sequence[Array]] = tuple  # the model's other arrays that a step may change
    bounded: bool = False  # whether the outputs are bounded, so that the weights can explode while the loss cannot


class _Copy(NamedTuple):
    steps: int  # that had been taken
    weights: list[Array]
    state: list[Array]


class Guard:
    """Watches one run, which has taken `steps` steps before. `last_loss` gives the loss on the latest batch afresh.

    Now and then it copies the weights. The steps after a copy show whether it is sound.
    """

    def __init__(self, trainee: Trainee | None, last_loss: Callable[[], float], steps: int, batch_size: int) -> None:
        self.trainee = trainee or Trainee(tuple, lambda *_: None)
        self.last_loss = last_loss if trainee else lambda: self.recent[-1]
        self.steps, self.batch_size = steps, batch_size
        self.first = self.sound = self.candidate = self._copy()
        self.weight_limit = MOST_GROWTH * max(1, _largest(self.first.weights)) if self.trainee.bounded else math.inf
        self.baseline = 1.0
        self.recent: collections.deque[float] = collections.deque(maxlen=RUNNING_STEPS)
        self.sum_since_copy, self.least_mean = 0.0, math.inf
        self.last_calm_step = steps  # the latest whose loss was near the baseline, or below it

    def look(self, losses: np.ndarray) -> str:
        """Take note of some steps' losses. Like the other checks, say what went wrong, or else return ""."""
        sizes, steps_before = abs(losses), self.steps
        if steps_before == self.first.steps and np.isfinite(sizes[0]):
            self.baseline = max(self.baseline, sizes[0])
        self.steps += len(losses)
        self.recent.extend(sizes[-RUNNING_STEPS:].tolist())
        if sizes.max() <= 10 * self.baseline:
            self.last_calm_step = self.steps
        else:
            finite = np.isfinite(losses)
            calm = np.flatnonzero((sizes <= 10 * self.baseline) & np.logical_and.accumulate(finite))
            if len(calm):
                self.last_calm_step = steps_before + int(calm[-1]) + 1
            if not finite.all():
                line = int(finite.argmin())
                return f"the loss became {losses[line]} at step {steps_before + line + 1}"
            stays_high = len(self.recent) == RUNNING_STEPS and min(self.recent) > RUNNING_FACTOR * self.baseline
            if stays_high and (problem := self._compare_with_baseline(RUNNING_FACTOR)):
                return problem
        self.sum_since_copy += sizes.sum()
        interval = min((self.candidate.steps - self.first.steps) // 4, MOST_STEPS_BETWEEN_COPIES)
        return self._renew_copy() if self.steps - self.candidate.steps > interval else ""

    def check_weights(self) -> str:
        largest = _largest(self.trainee.weights())
        return "" if largest < self.weight_limit else f"a weight reached {largest:.3g} at step {self.steps}"

    def check_result(self) -> str:
        """Whether the weights as they now are would do as the result of the run."""
        if not self.recent:
            return ""
        high = np.median(list(self.recent)[-FINAL_STEPS:]) > FINAL_FACTOR * self.baseline
        grown = not _largest(self.trainee.weights()) <= SUSPECT_GROWTH * _largest(self.sound.weights)
        problem = self.check_weights() if grown or self.trainee.bounded else ""
        return problem or (self._compare_with_baseline(FINAL_FACTOR) if high or grown else "")

    def go_back(self) -> int:
        """Put the latest sound copy into the model, and return the number of steps that it had taken."""
        self._restore(self.sound)
        return self.sound.steps

    def _compare_with_baseline(self, factor: float) -> str:
        loss = float(np.max([abs(self.last_loss()), self.recent[-1]]))  # after and before the last update
        if loss > factor * self.baseline:
            self._measure_baseline()
        if loss <= factor * self.baseline:
            return ""
        return f"the loss grew from about {self.baseline:.3g} or less to {loss:.3g} by step {self.steps}"

    def _measure_baseline(self) -> None:
        if not self.first.weights:
            return
        now = self._copy()
        try:
            self._restore(self.first)
            losses = [self.last_loss()]
            for w in self.trainee.weights():
                w[...] = 0
            losses.append(self.last_loss())
        finally:
            self._restore(now)
        self.baseline = max([self.baseline, *(abs(loss) for loss in losses if math.isfinite(loss))])

    def _renew_copy(self) -> str:
        if self.trainee.bounded and (problem := self.check_weights()):
            return problem
        count = self.steps - self.candidate.steps
        mean = self.sum_since_copy / count
        if mean <= TOLERANCE * min(self.least_mean, self.baseline):
            self.sound = self.candidate
        if count * self.batch_size >= LEAST_SAMPLES:
            self.least_mean = min(self.least_mean, mean)
        self.candidate, self.sum_since_copy = self._copy(), 0.0
        return ""

    def _copy(self) -> _Copy:
        return _Copy(self.steps, [w.copy() for w in self.trainee.weights()], [a.copy() for a in self.trainee.state()])

    def _restore(self, copy: _Copy) -> None:
        for arrays, values in ((self.trainee.weights(), copy.weights), (self.trainee.state(), copy.state)):
            for array, value in zip(arrays, values, strict=True):
                array[...] = value


def _largest(arrays: Sequence[Array]) -> float:
    """The greatest magnitude in any of the arrays, or NaN if they hold one."""
    return float(np.max([float(abs(array).max()) for array in arrays if array.size], initial=0))
