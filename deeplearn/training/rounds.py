"""Epochs of a small data set, several at a time.

Starting an epoch costs the loop more Python than a few hundred samples cost arithmetic. So the loop's epoch is here a
round: several shuffled passes over the data, one after the other. Each pass has its own batches, and one generator
shuffles them all, so the steps are the same however the passes are grouped into rounds.
"""

import numpy as np

from deeplearn.training.parts import Part
from deeplearn.training.progress import Progress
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
        self.rng: np.random.Generator | None = None  # the first round's generator

    def plan(self, batch_size: int, rng: np.random.Generator, shuffle: bool) -> tuple[np.ndarray, list[Run]]:
        passes = min(self.passes, self.epochs - self.done)
        self.done += passes
        order = np.tile(self.chosen, (passes, 1))
        self.rng = self.rng or rng
        order = self.rng.permuted(order, axis=1, out=order) if shuffle else order
        runs = Run.covering(self.count, batch_size)
        if len(runs) == 1:  # batches of one size make one long run, which is replayed without a break
            return order.ravel(), [Run(passes * runs[0].batches, runs[0].size)]
        return order.ravel(), passes * runs

    @property
    def is_at_stop(self) -> bool:
        return self.done % self.stop_each == 0 or self.done == self.epochs

    def epochs_at(self, progress: Progress) -> tuple[int, int]:
        """For a progress bar."""
        return self.done, self.epochs
