"""A progress bar with the time left, for a terminal or a notebook."""

from typing import Any

import numpy as np

from deeplearn.training.progress import Callback, Progress


class ProgressBar(Callback):
    """Shows the epoch, the recent loss, and whatever other callbacks put in `notes`."""

    def __init__(self, notes: dict[str, str] | None = None) -> None:
        self.notes = {} if notes is None else notes
        self._bar: Any = None

    def after_steps(self, progress: Progress, log: np.ndarray) -> None:
        if self._bar is None:  # opened after the first step, so that compiling does not count towards the time left
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"
            if not progress.total_steps:
                layout = "{desc} step {n}, {elapsed} gone{postfix}"
            self._bar = tqdm(initial=progress.steps, bar_format=layout, miniters=1, smoothing=0.5, delay=1e-9)
        self._bar.total = progress.total_steps
        self._bar.set_description_str(f"epoch {progress.epoch + 1}/{progress.epochs}", refresh=False)
        self._bar.set_postfix({"loss": f"{log[:, 0].mean():.4g}", **self.notes}, refresh=False)
        self._bar.update(progress.steps - self._bar.n)

    def close(self, progress: Progress) -> None:
        if self._bar is not None:
            recent_losses = progress.log[-min(progress.steps_per_epoch, 100) :, 0]
            self._bar.set_postfix({"loss": f"{recent_losses.mean():.4g}", **self.notes})
            self._bar.close()
