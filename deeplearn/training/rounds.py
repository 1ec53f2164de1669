"""Epochs of a small data set, several at a time.

Starting an epoch costs the loop more Python than a few hundred samples cost arithmetic. So the loop's epoch is here a
round: several shuffled passes over the data, laid end to end and then cut into batches.
"""

import numpy as np

from deeplearn.training.loop import Progress
from deeplearn.training.parts import Part
from deeplearn.training.samples import Column, Run

MOST_IN_A_ROUND = 2**20  # samples, unless one pass has more


class Rounds(Part):
    """`epochs` passes in all, and a round ends after every `stop_each` of them. Give `fit` epochs=`rounds`."""

    def __init__(self, chosen: np.ndarray, *columns: Column, epochs: int, stop_each: int) -> None:
        super().__init__(chosen, *columns)
        most = min(stop_each, max(1, MOST_IN_A_ROUND // self.count))
        self.passes = next(passes for passes in range(most, 0, -1) if stop_each % passes == 0)
        self.epochs, self.stop_each, self.rounds = epochs, stop_each, -(-epochs // self.passes)
        self.done = 0  # the passes that are over once the round under way is

    def plan(self, batch_size: int, rng: np.random.Generator, shuffle: bool) -> tuple[np.ndarray, list[Run]]:
        passes = min(self.passes, self.epochs - self.done)
        self.done += passes
        order = np.tile(self.chosen, (passes, 1))
        order = rng.permuted(order, axis=1, out=order) if shuffle else order
        return order.ravel(), Run.covering(order.size, batch_size)

    @property
    def is_at_stop(self) -> bool:
        return self.done % self.stop_each == 0 or self.done == self.epochs

    def epochs_at(self, progress: Progress) -> tuple[int, int]:
        """For a progress bar."""
        return self.done, self.epochs
