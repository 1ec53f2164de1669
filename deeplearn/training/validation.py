"""Validation during training: keep the best model, and stop when it has not been bettered for a while."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from deeplearn.training.history import Recorder
from deeplearn.training.progress import Callback, Progress


class Validation(Callback):
    """Validates after each epoch, or else after every `every` steps, and always after the last step.

    `evaluate` gives {"loss": ..., other measures}. `weights` gives what is to be kept of the best model. Training stops
    when `patience` validations in a row have not lowered the least loss.
    """

    def __init__(
        self,
        evaluate: Callable[[], dict[str, float]],
        recorder: Recorder,
        every: int | None = None,
        patience: int | None = None,
        weights: Callable[[], Any] = lambda: None,
        notes: dict[str, str] | None = None,
    ) -> None:
        self.evaluate, self.recorder, self.every, self.patience = evaluate, recorder, every, patience
        self.weights, self.notes = weights, {} if notes is None else notes
        self.state: dict[str, Any] = {"last_step": 0, "waited": 0, "best_step": 0, "best_loss": math.inf, "best": None}

    @property
    def out_of_patience(self) -> bool:
        return self.patience is not None and self.state["waited"] >= self.patience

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
        results = self.evaluate()
        self.recorder.add_validation(results)
        self.notes.update({f"validation {name}": f"{value:.4g}" for name, value in list(results.items())[-1:]})
        self.state.update(last_step=progress.steps, waited=self.state["waited"] + 1)
        if results["loss"] < self.state["best_loss"]:
            self.state.update(waited=0, best_step=progress.steps, best_loss=results["loss"], best=self.weights())
        progress.stop = progress.stop or self.out_of_patience
