"""A progress bar with the time left, for a terminal or a notebook."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deeplearn.training.progress import Callback, Progress


class ProgressBar(Callback):
    """Shows the epoch, the recent loss, and whatever other callbacks put in `notes`."""

    def __init__(self, epochs_at: Callable[[Progress], tuple[int, int]] = lambda p: (p.epoch + 1, p.epochs)) -> None:
        self.epochs_at = epochs_at  # gives the epoch under way, from 1, and the number of epochs
        self.notes: dict[str, str] = {}
        self._bar: Any = None

    def after_steps(self, progress: Progress, log: np.ndarray) -> None:
        if self._bar is None:  # opened after the first step, so that compiling does not count towards the time left
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"
            self._bar = tqdm(initial=progress.steps, bar_format=layout, miniters=1, smoothing=0.5, delay=1e-9)
        steps_left = (progress.epochs - progress.epoch) * progress.steps_per_epoch - progress.steps_in_epoch
        self._bar.total = progress.steps + steps_left
        self._bar.set_description_str("epoch {}/{}".format(*self.epochs_at(progress)), refresh=False)
        self._bar.set_postfix({"loss": f"{log[:, 0].mean():.4g}", **self.notes}, refresh=False)
        self._bar.update(progress.steps - self._bar.n)

    def close(self, progress: Progress) -> None:
        if self._bar is not None:
            self._bar.set_postfix(
                {"loss": f"{progress.log[-progress.steps_per_epoch :][-100:, 0].mean():.4g}", **self.notes}
            )
            self._bar.close()
