"""A random sample of a stream's inputs, in bounded memory: a form of reservoir sampling.

Every sample gets a random key from 0 to 1, and is kept if its key is below `share`. Whenever too many are kept, `share`
is halved. Each pass over the data gives the same keys to the same places, so its samples replace the last pass's.
"""

from typing import Any

import numpy as np

from deeplearn.data.scale import as_floats
from deeplearn.data.sequences import Sequences
from deeplearn.network.data import Data
from deeplearn.training import Column

MAX_SAMPLES = 2048
MAX_VALUES = 2**25  # in all the samples together, unless that leaves fewer than MIN_SAMPLES
MIN_SAMPLES = 64


class RandomSample:
    """`like` is data with the same columns as the batches."""

    def __init__(self, like: Data, seed: int) -> None:
        self.like, self.seed, self.share = like, seed, 1.0
        values = sum(_values(column) for column in _input_columns(like)) / like.length
        self.most = np.clip(MAX_VALUES / values, MIN_SAMPLES, MAX_SAMPLES)
        self.kept: dict[int, tuple[np.ndarray, list[np.ndarray]]] = {}  # by the batch's place: keys, and each column
        self.count = 0
        self.start_pass()

    def start_pass(self) -> None:
        self.rng, self.place = np.random.default_rng([self.seed, 4]), 0

    def add(self, batch: Data) -> None:
        keys = self.rng.random(batch.length)
        rows = np.flatnonzero(keys < self.share)
        if self.place in self.kept:
            self.count -= len(self.kept.pop(self.place)[0])
        if len(rows):
            self.kept[self.place] = keys[rows], [_copy_of_rows(column, rows) for column in _input_columns(batch)]
        self.place, self.count = self.place + 1, self.count + len(rows)
        while self.count > self.most:
            self._halve()

    def data(self) -> Data:
        """Return the inputs that are kept."""
        columns = zip(*(self.kept[place][1] for place in sorted(self.kept)), strict=True)

        def next_column(like: Any) -> Any:
            samples = np.concatenate(next(columns))
            return Sequences.joining(list(samples), like.steps.dtype) if isinstance(like, Sequences) else samples

        return self.like.with_input_data(next_column) if self.kept else self.like

    def _halve(self) -> None:
        self.share /= 2
        for place, (keys, columns) in list(self.kept.items()):
            stays = keys < self.share
            self.kept[place] = keys[stays], [column[stays] for column in columns]
            if not stays.any():
                del self.kept[place]
        self.count = sum(len(keys) for keys, _ in self.kept.values())


def _input_columns(data: Data) -> list[Column]:
    return [column for columns in data.inputs.values() for column in columns]


def _values(column: Column) -> int:
    return int(np.prod(column.data.steps.shape if isinstance(column.data, Sequences) else column.data.shape))


def _copy_of_rows(column: Column, rows: np.ndarray) -> np.ndarray:
    """Return the samples as one array. Sequences may differ in length, so theirs is an array of arrays."""
    if not isinstance(column.data, Sequences):
        return as_floats(column.data[rows], column.dtype)
    steps, starts, ends = column.data.steps, column.data.starts, column.data.starts + column.data.lengths
    return np.fromiter((steps[starts[row] : ends[row]].copy() for row in rows), object)
