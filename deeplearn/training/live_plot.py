"""The progress plot that grows during training: in a window, in a notebook, or for a file."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from deeplearn.io.atomic import check_writable
from deeplearn.training.history import Recorder, add_to_plot
from deeplearn.training.progress import Callback, Progress

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".svg", ".pdf", ".eps")


def plot_option(plot: Any) -> bool | Path:
    """Check a trainer's `plot=`, and return True, False, or a picture file that can be written."""
    if plot is None or (isinstance(plot, int | np.integer | np.bool_) and plot in (0, 1)):
        return bool(plot)
    if not (isinstance(plot, str | os.PathLike) and Path(plot).suffix.lower() in PICTURE_SUFFIXES):
        raise ValueError(
            f'plot must be True for a live plot, False for none, or a file such as "progress.png", but it is {plot!r}. '
            f"The file's name may end in {', '.join(PICTURE_SUFFIXES)}."
        )
    check_writable(plot)
    return Path(plot).expanduser().absolute()


def live_figure(plot: bool | Path, total: int | None, unit: str = "Step") -> Any:
    """Return the figure for a checked `plot=`. Its `finish` writes the file, if there is one."""
    from deeplearn.plot import LiveFigure

    return LiveFigure(total, unit=unit, file=plot if isinstance(plot, Path) else None)


class LivePlot(Callback):
    """Draws the history as it grows. If `plot` is a file, that is written however the run ends."""

    def __init__(self, recorder: Recorder, plot: bool | Path = True) -> None:
        self.recorder, self.plot, self.drawn = recorder, plot, 0
        self.figure: Any = None

    def after_steps(self, progress: Progress, log: np.ndarray) -> None:
        self._catch_up(progress)
        self.figure.draw(status=f"Epoch {progress.epoch + 1} of {progress.epochs}")

    def close(self, progress: Progress) -> None:
        if self.recorder.pieces:
            self._catch_up(progress)
            self.figure.finish()

    def _catch_up(self, progress: Progress) -> None:
        self.figure = self.figure or live_figure(self.plot, progress.total_steps)
        for piece in self.recorder.pieces[self.drawn :]:
            add_to_plot(self.figure, piece)
        self.drawn = len(self.recorder.pieces)
