"""Validation during training, with early stopping and a copy of the best weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from deeplearn.training.history import Recorder
from deeplearn.training.progress import Callback, Progress

Measures = dict[str, float]


class Validation(Callback):
    """Validates after each epoch, or else after every `every` steps.

    evaluate    returns the measures of the model as it now is. The progress bar shows the last of them.
    score       turns the measures into the number that the best model has least of. By default that is the loss.
    weights     returns the copy to keep of the best model. Without it, none is kept.
    patience    training stops when this many validations in a row have not lowered the least score
    """

    def __init__(
        self,
        evaluate: Callable[[], Measures],
        recorder: Recorder,
        *,
        score: Callable[[Measures], float] = lambda measures: measures["loss"],
        weights: Callable[[], Any] | None = None,
        every: int | None = None,
        patience: int | None = None,
    ) -> None:
        self.evaluate, self.recorder, self.score, self.weights = evaluate, recorder, score, weights
        self.every, self.patience = every, patience
        self.notes: dict[str, str] = {}  # for the progress bar
        # Checkpoints store this dictionary.
        self.state: dict[str, Any] = {"last_step": 0, "waited": 0, "best_step": 0, "best_loss": math.inf, "best": None}

    @property
    def out_of_patience(self) -> bool:
        return self.patience is not None and self.state["waited"] >= self.patience

    @property
    def best_step(self) -> int:
        return self.state["best_step"]

    def best_weights(self) -> Any:
        """Return the kept copy, or None if there is none or if it dates from after the loss exploded."""
        return self.state["best"] if self.best_step < self.recorder.progress.exploded_step else None

    def after_steps(self, progress: Progress, log: np.ndarray) -> None:
        if self.every and progress.steps % self.every == 0:
            self.validate(progress)

    def after_epoch(self, progress: Progress) -> None:
        if not self.every:
            self.validate(progress)

    def validate(self, progress: Progress) -> None:
        """Validate now, unless that has been done since the last step."""
        if self.state["last_step"] == progress.steps:
            return
        measures = self.evaluate()
        self.recorder.add_validation(measures)
        shown = list(measures)[-1]
        self.notes[f"validation {shown}"] = f"{measures[shown]:.4g}"
        self.state.update(last_step=progress.steps, waited=self.state["waited"] + 1)
        if (score := self.score(measures)) < self.state["best_loss"]:
            best = self.weights() if self.weights else None
            self.state.update(waited=0, best_step=progress.steps, best_loss=score, best=best)
        progress.stop = progress.stop or self.out_of_patience


class LastValidation(Callback):
    """Validates after the last epoch, while the progress bar and the plot are still open.

    It is called after the checkpoint is written, so a resumed run has the same validations as an unbroken one.
    """

    def __init__(self, validation: Validation) -> None:
        self.validation = validation

    def after_epoch(self, progress: Progress) -> None:
        if progress.stop or progress.epoch + 1 == progress.epochs:
            self.validation.validate(progress)
