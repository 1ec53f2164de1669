"""Picture files as an array that is read on demand."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from deeplearn.data.picture_files import BrokenPicture
from deeplearn.data.preparation import Preparation

CACHE_BYTES = 2**30  # 7,133 colour pictures of 224x224
SMALL_FILE_BYTES = 2000  # below this, decoding is mostly Python, which threads only slow down

Result = TypeVar("Result")


class PictureReader:
    """Acts as the uint8 (N, H, W, C) array of the prepared files: `reader[indexes]` is a batch.

    It caches as many of the first pictures as fit in `cache_bytes`. An epoch visits each picture once, so evicting
    older pictures would gain nothing.
    """

    dtype = np.dtype(np.uint8)

    def __init__(self, files: Sequence[Path], preparation: Preparation, cache_bytes: int = CACHE_BYTES) -> None:
        if not (preparation.size and preparation.channels):
            raise ValueError(f"A reader needs a size and a number of channels, but it was given {preparation}.")
        self.files, self.preparation = files, preparation
        (H, W), C = preparation.size, preparation.channels
        self.shape = (len(files), H, W, C)
        self._cache = np.empty((min(len(files), cache_bytes // (H * W * C)), H, W, C), np.uint8)
        self._versions: dict[int, tuple[int, int]] = {}  # of each file that has been read: its size and time

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, indexes: Sequence[int] | np.ndarray | slice) -> np.ndarray:
        wanted = np.arange(len(self))[indexes]
        batch = np.empty((len(wanted), *self.shape[1:]), np.uint8)
        cached = np.array([i < len(self._cache) and i in self._versions for i in wanted.tolist()], bool)
        batch[cached] = self._cache[wanted[cached]]
        self._read(wanted[~cached].tolist(), batch, np.flatnonzero(~cached))
        return batch

    def data(self) -> "np.ndarray | PictureReader":
        """Read every new or changed file, so that broken ones are named now and not in the middle of training.

        The result is the whole array, read-only, if it fits in the cache, and otherwise this reader.
        """
        self._read([i for i, file in enumerate(self.files) if self._versions.get(i) != _version(file)])
        if len(self._cache) < len(self):
            return self
        whole = self._cache.view()
        whole.flags.writeable = False
        return whole

    def _read(self, indexes: list[int], batch: np.ndarray | None = None, places: np.ndarray | None = None) -> None:
        """Read these files into the cache, as far as it reaches, and into batch[places]."""

        def read_one(file: Path, n: int) -> str | None:
            i, version = indexes[n], _version(file)
            try:
                picture = self.preparation.read(file)
            except (BrokenPicture, OSError) as error:
                return str(error)
            if i < len(self._cache):
                self._cache[i] = picture
            if batch is not None and places is not None:
                batch[places[n]] = picture
            self._versions[i] = version
            return None

        outcomes = read_each(read_one, [self.files[i] for i in indexes], range(len(indexes)))
        problems = [problem for problem in outcomes if problem]
        if problems:
            more = f" And {len(problems) - 10} more." if len(problems) > 10 else ""
            count = f"{len(problems)} of {len(self)} pictures cannot be used: " if len(self) > 1 else ""
            raise BrokenPicture(f"{count}{' '.join(problems[:10])}{more} Save again as PNG or JPEG, or remove.")


def read_each(read: Callable[..., Result], files: Sequence[Path], *more: Iterable[Any]) -> list[Result]:
    """Return `list(map(read, files, *more))`, using threads unless the files are tiny."""
    sizes = [file.stat().st_size for file in files[:20] if file.is_file()]
    if len(files) < 2 or sum(sizes) <= SMALL_FILE_BYTES * len(sizes):
        return list(map(read, files, *more))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(read, files, *more))


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
