"""The progress plot that grows during training, in a window or a notebook."""

from typing import Any

import numpy as np

from deeplearn.training.history import Recorder, add_to_plot
from deeplearn.training.loop import Callback, Progress


class LivePlot(Callback):
    """Draws whatever the recorder has gained since the last look."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.drawn = recorder, 0
        self.figure: Any = None

    def after_steps(self, progress: Progress, log: np.ndarray) -> None:
        from deeplearn import plot

        self.figure = self.figure or plot.LiveFigure(total_steps=progress.epochs * progress.steps_per_epoch)
        self._catch_up()
        self.figure.draw(status=f"Epoch {progress.epoch + 1} of {progress.epochs}")

    def close(self, progress: Progress) -> None:
        if self.figure is not None:
            self._catch_up()
            self.figure.finish()

    def _catch_up(self) -> None:
        for piece in self.recorder.pieces[self.drawn :]:
            add_to_plot(self.figure, piece)
        self.drawn = len(self.recorder.pieces)
