"""Noticing that training has diverged, and going back to weights from before that.

A large loss alone proves nothing: the batch may hold an outlier, or the run may have begun at a loss near 0. So a
suspect loss is compared with a baseline for the same batch, which is the greatest of

    1,    the run's first loss,    the loss of the first weights,    the loss of weights that are all 0.

Training has diverged if a loss is not finite or is a billion times the baseline. It has also diverged if a loss was
10,000 times the baseline and the run ends without recovering, or if the run ends at 1,000 times the baseline.
"""

import collections
import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from deeplearn.ops import Array

EXPLOSION, SPIKE, BAD_ENDING, CALM = 1e9, 1e4, 1e3, 10  # multiples of the baseline
RECOVERY, FINAL_STEPS = 0.9, 5  # after a spike, the median loss of the last steps must fall to this share of a guess's
SUSPECT_GROWTH = 3  # if the weights have lately grown by this factor, the last update is tried on a batch
MAX_GROWTH = 1e4  # weights that grow by this factor have saturated every bounded output
MAX_STEPS_BETWEEN_COPIES = 50
MIN_SAMPLES = 32  # behind a mean loss, before later ones are compared with it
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
    """The model's arrays after some number of steps."""

    steps: int
    weights: list[Array]
    state: list[Array]


class Guard:
    """Watches one run, which has taken `steps` steps before. Each check says what went wrong, or else returns "".

    `loss_at(step)` gives the loss on the batch of one of the latest steps, with the weights as they now are.
    Now and then the guard copies the weights. The steps after a copy show whether it is sound.
    """

    def __init__(self, trainee: Trainee, loss_at: Callable[[int], float], steps: int, batch_size: int) -> None:
        self.trainee, self.loss_at, self.steps, self.batch_size = trainee, loss_at, steps, batch_size
        self.first = self.sound = self.candidate = self._copy()
        self.weight_limit = MAX_GROWTH * max(1, _largest(self.first.weights)) if self.trainee.bounded else math.inf
        self.first_loss, self.baseline = 0.0, 1.0
        self.spike = ""  # the first one, in words
        self.recovered_loss = math.inf  # what the loss must fall below after a spike
        self.recent: collections.deque[float] = collections.deque(maxlen=FINAL_STEPS)
        self.sum_since_copy, self.least_mean = 0.0, math.inf
        self.last_calm_step = steps

    def check_losses(self, losses: np.ndarray) -> str:
        """Check the losses of the latest steps, and copy the weights if that is due."""
        sizes = abs(losses).tolist()
        if self.steps == self.first.steps and math.isfinite(sizes[0]):
            self.first_loss, self.baseline = sizes[0], max(1, sizes[0])
        total = sum(sizes)
        if math.isfinite(total) and max(sizes) <= self._calm_loss():  # the usual case, all at once
            self.steps = self.last_calm_step = self.steps + len(sizes)
        else:
            for loss in losses.tolist():
                self.steps += 1
                if problem := self._check_loss(loss):
                    return problem
                if abs(loss) <= self._calm_loss():
                    self.last_calm_step = self.steps
        self.recent.extend(sizes[-FINAL_STEPS:])
        self.sum_since_copy += total
        interval = min((self.candidate.steps - self.first.steps) // 4, MAX_STEPS_BETWEEN_COPIES)
        return self._renew_copy() if self.steps - self.candidate.steps > interval else ""

    def check_weights(self) -> str:
        """Check that the weights are finite and within their limit."""
        largest = _largest(self.trainee.weights())
        return "" if largest < self.weight_limit else f"a weight reached {largest:.3g} at step {self.steps}"

    def check_result(self) -> str:
        """Check that the weights, as they now are, would do as the result of the run."""
        if self.spike and statistics.median(self.recent) > self.recovered_loss:
            return f"{self.spike} and had not recovered by step {self.steps}"
        grown = not _largest(self.trainee.weights()) <= SUSPECT_GROWTH * _largest(self.sound.weights)
        if (grown or self.trainee.bounded) and (problem := self.check_weights()):
            return problem
        if grown or self.spike or self.last_calm_step < self.steps:  # no step has seen the last update yet
            loss = abs(self.loss_at(self.steps))
            if not loss <= BAD_ENDING * self.baseline:
                self._measure_baseline()
            if not loss <= BAD_ENDING * self.baseline:
                return f"the loss grew from {self.first_loss:.3g} to {loss:.3g} with the update of step {self.steps}"
        return ""

    def go_back(self) -> int:
        """Put the latest sound copy into the model, and return the number of steps that it had taken."""
        self._restore(self.sound)
        return self.sound.steps

    def _calm_loss(self) -> float:
        """Return the largest loss that gives no cause for suspicion."""
        return min(CALM * self.baseline, self.recovered_loss)

    def _check_loss(self, loss: float) -> str:
        if not math.isfinite(loss):
            return f"the loss became {loss} at step {self.steps}"
        if abs(loss) <= (EXPLOSION if self.spike else SPIKE) * self.baseline:
            return ""
        guessing_loss = self._measure_baseline()
        growth = f"the loss grew from {self.first_loss:.3g} to {loss:.3g} at step {self.steps}"
        if abs(loss) > SPIKE * self.baseline and not self.spike:
            self.spike, self.recovered_loss = growth, RECOVERY * max(self.first_loss, guessing_loss)
        return growth if abs(loss) > EXPLOSION * self.baseline else ""

    def _measure_baseline(self) -> float:
        """Raise the baseline to that of this step's batch. Return the loss of guessing, with weights that are all 0."""
        now = self._copy()
        try:
            self._restore(self.first)
            losses = [self.loss_at(self.steps)]
            for w in self.trainee.weights():
                w[...] = 0
            losses.append(self.loss_at(self.steps))
        finally:
            self._restore(now)
        starting_loss, guessing_loss = (abs(loss) if math.isfinite(loss) else 0 for loss in losses)
        self.baseline = max(self.baseline, starting_loss, guessing_loss)
        return guessing_loss

    def _renew_copy(self) -> str:
        """Accept the previous copy as sound if the losses since then were low, and take a new one."""
        if self.trainee.bounded and (problem := self.check_weights()):
            return problem
        count = self.steps - self.candidate.steps
        mean = self.sum_since_copy / count
        if mean <= min(TOLERANCE * min(self.least_mean, self.baseline), self.recovered_loss):
            self.sound = self.candidate
        if count * self.batch_size >= MIN_SAMPLES:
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
    """Return the greatest magnitude in any of the arrays, or NaN if they hold one."""
    return float(np.max([float(abs(array).max()) for array in arrays if array.size], initial=0))
