"""A learner's steps of the optimiser.

A parameter may be frozen for a while, or get no gradient in some steps. Adam's bias correction depends on how often
that parameter has been updated, so each has a count of its own.
"""

import functools
from collections import Counter
from collections.abc import Collection

import numpy as np

from deeplearn import ops
from deeplearn.ops import Array
from deeplearn.own_loop.gradients import GradientBuffer
from deeplearn.training.solvers import Solver


class Updates:
    """Use it inside `ops.using`."""

    def __init__(self, solver: Solver) -> None:
        self.solver, self.steps = solver, 0
        self.missed = Counter[str]()  # by each parameter's name in the solver: the steps that it took no part in
        self._clocks: list[Array] = []  # one for each of the different counts in a step

    def take_step(self, buffer: GradientBuffer, keys: Collection[tuple[str, str]], replay: ops.Replay) -> None:
        """Update the parameters in `keys`, by their gradients in the buffer."""
        self.solver.rate.fill(self.solver.rate_at(self.steps))
        pairs = list(zip(self.solver.parameters, buffer.parts, strict=True))
        counts = [self.steps - self.missed[name] if key in keys else None for name, key in pairs]
        different = list(dict.fromkeys(count for count in counts if count is not None))
        while len(self._clocks) < len(different):
            self._clocks.append(ops.to_device(np.zeros(1, np.int64)))
        for clock, count in zip(self._clocks, different, strict=False):
            clock.fill(count)
        places = tuple([None if count is None else different.index(count) for count in counts])
        replay.call(functools.partial(self._step, buffer, places), ("update", places))
        self.missed.update([name for name, key in pairs if key not in keys])
        self.steps += 1

    def note_new(self, names: Collection[str]) -> None:
        """These parameters have just been unfrozen, and start with a fresh state."""
        for name in names:
            self.missed[name] = self.steps

    def _step(self, buffer: GradientBuffer, places: tuple[int | None, ...]) -> None:
        gradients = [None if place is None else part for place, part in zip(places, buffer.parts.values(), strict=True)]
        self.solver.step(gradients, [self._clocks[place] for place in places if place is not None])
