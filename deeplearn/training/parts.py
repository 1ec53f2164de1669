"""Subsets of a data set that share its memory. A copy of the subset would nearly double the memory."""

from typing import Any

import numpy as np

from deeplearn.training.samples import Column, Run, Samples


class Part(Samples):
    """The samples whose indexes are in `chosen`."""

    def __init__(self, chosen: np.ndarray, *columns: Column) -> None:
        super().__init__(*columns)
        self.chosen, self.count = chosen, len(chosen)

    def plan(self, batch_size: int, rng: np.random.Generator, shuffle: bool) -> tuple[np.ndarray, list[Run]]:
        order, runs = super().plan(batch_size, rng, shuffle)
        return self.chosen[order], runs


class Chosen:
    """Some samples of one column's data, as a reader that is asked for a batch at a time."""

    def __init__(self, whole: Any, chosen: np.ndarray) -> None:
        self.whole, self.chosen = whole, chosen
        self.shape, self.dtype = (len(chosen), *whole.shape[1:]), whole.dtype

    def __getitem__(self, indexes: np.ndarray) -> np.ndarray:
        return self.whole[self.chosen[indexes]]
