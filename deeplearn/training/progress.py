"""How far a run has come, and the callbacks that watch it."""

import math
from dataclasses import dataclass, field

import numpy as np

from deeplearn import checks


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

    @property
    def total_steps(self) -> int:
        """The length of the whole run, if the epochs to come are as long as this one."""
        return self.steps - self.steps_in_epoch + (self.epochs - self.epoch) * self.steps_per_epoch

    def stop_if(self, answer: object) -> None:
        """End the run if a user's callback has returned True. Any other value, such as a figure, means nothing."""
        self.stop = self.stop or (isinstance(answer, bool | np.bool_) and bool(answer))


class Callback:
    """Watches a run. `after_steps` comes after every `every` steps for certain, and at other times too."""

    every: int | None = None
    skips_explosions = False  # if True, `after_epoch` is not called while the weights have diverged

    def before_epoch(self, progress: Progress) -> None: ...

    def before_steps(self, progress: Progress, count: int) -> None:
        """Up to `count` steps come next, with no callback between them."""

    def after_steps(self, progress: Progress, log: np.ndarray) -> None:
        """`log` has a row for each step since the last call, with the numbers that the step reported."""

    def after_epoch(self, progress: Progress) -> None: ...

    def close(self, progress: Progress) -> None:
        """The run is over, for whatever reason."""


def chosen_seed(seed: int | None) -> int:
    """Return `seed`, or a fresh one for None."""
    return int(np.random.SeedSequence().generate_state(1)[0]) if seed is None else checks.whole_number("seed", seed, 0)
