"""Checkpoints: a folder of files epoch_0001.npz, epoch_0002.npz, ..., each enough to go on from."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from deeplearn.io import store
from deeplearn.io.atomic import check_writable
from deeplearn.training.loop import Callback, Progress


class Checkpoints(Callback):
    """Stores `describe(progress)` after every `epochs` epochs, and after the last."""

    def __init__(
        self, folder: str | os.PathLike, epochs: int, describe: Callable[[Progress], Any], resumed: Path | None
    ) -> None:
        self.folder, self.epochs, self.describe = Path(folder).expanduser(), epochs, describe
        if _files(self.folder) and not (resumed and resumed.parent.samefile(self.folder)):
            raise FileExistsError(
                f"{self.folder} holds the checkpoints of another run, which would be overwritten. "
                f"Choose another folder, or go on with that run by adding resume={str(folder)!r}."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        check_writable(self._path(1))

    def after_epoch(self, progress: Progress) -> None:
        done = progress.epoch + 1
        if done % self.epochs == 0 or done == progress.epochs:
            try:
                store.write(self._path(done), self.describe(progress))
            except OSError as error:  # such as a full disk, which is no reason to throw the network away
                warnings.warn(f"Training goes on, but without the checkpoint of epoch {done}: {error}", stacklevel=1)

    def _path(self, epochs: int) -> Path:
        return self.folder / f"epoch_{epochs:04}.npz"


def find_checkpoint(path: str | os.PathLike) -> Path:
    """`path` itself, or the latest checkpoint if it is a folder."""
    path = Path(path).expanduser()
    if path.is_file():
        return path
    if not _files(path):
        raise FileNotFoundError(f"There is no checkpoint at {path}. To start a new run, leave resume= out.")
    return _files(path)[-1]


def _files(folder: Path) -> list[Path]:
    numbered = [path for path in folder.glob("epoch_*.npz") if path.stem.removeprefix("epoch_").isdecimal()]
    return sorted(numbered, key=lambda path: int(path.stem.removeprefix("epoch_")))
