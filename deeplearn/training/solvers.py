"""Optimisers, here called solvers: an update rule from ops/update.py, its state and its learning rate.

One step adds the L2 penalty's gradient, then clips, then applies the rule.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deeplearn import checks, ops
from deeplearn.ops import Array
from deeplearn.ops.update import CLIPPING, RULES
from deeplearn.training.progress import Callback, Progress

DEFAULTS = {
    "sgdm": {"learn_rate": 0.01, "momentum": 0.9},
    "rmsprop": {"learn_rate": 0.001, "squared_gradient_decay": 0.9, "epsilon": 1e-8},
    "adam": {"learn_rate": 0.001, "gradient_decay": 0.9, "squared_gradient_decay": 0.999, "epsilon": 1e-8},
}


@dataclass(frozen=True)
class Piecewise:
    """A schedule that multiplies the learning rate by `factor` after every `period` epochs.

    >>> [Piecewise(period=2, factor=0.5)(epoch) for epoch in range(5)]
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    period: int = 10
    factor: float = 0.1

    def __post_init__(self) -> None:
        checks.whole_number("period", self.period)
        checks.number("factor", self.factor)

    def __call__(self, epoch: int) -> float:
        return self.factor ** (epoch // self.period)


def half_cosine(epochs: int) -> Callable[[int], float]:
    """Return cosine annealing: a factor that falls smoothly from 1, and would reach 0 just after the last epoch."""
    return lambda epoch: (1 + math.cos(math.pi * epoch / epochs)) / 2


class Parameter(NamedTuple):
    """An array that is learnt, with its factors of the learning rate and of the L2 penalty."""

    w: Array
    rate_factor: float = 1
    l2_factor: float = 1


class Solver(Callback):
    """An optimiser. Call `start` inside `ops.using`. As a callback of the run, it sets each epoch's learning rate."""

    def __init__(
        self,
        name: str,
        options: dict[str, Any],
        l2: float = 0,
        clip: float | None = None,
        clip_method: str = "l2norm",
        schedule: Callable[[int], float] | str | None = None,
    ) -> None:
        defaults = DEFAULTS[checks.one_of("solver", name, DEFAULTS)]
        given = {option: value for option, value in options.items() if value is not None}
        for option, value in given.items():
            if option not in defaults:
                raise ValueError(f"The solver {name!r} has no {option}. Its options are {', '.join(defaults)}.")
            least, below = (1e-30 if option == "epsilon" else 0), (math.inf if option == "learn_rate" else 1)
            given[option] = checks.number(option, value, least, below)
        chosen = defaults | given
        beta1 = chosen.get("momentum", chosen.get("gradient_decay", 0))
        self.rule = ops.Rule(name, beta1, chosen.get("squared_gradient_decay", 0), chosen.get("epsilon", 0))
        self.first_rate = self.epoch_rate = chosen["learn_rate"]
        self.l2 = checks.number("l2", l2)
        self.clip = None if clip in (None, math.inf) else checks.positive("clip", clip)
        self.clip_method = checks.one_of("clip_method", clip_method, CLIPPING)
        self.schedule: Any = Piecewise() if schedule == "piecewise" else schedule
        if not (self.schedule is None or callable(self.schedule)):
            raise ValueError(f"schedule must be dl.Piecewise(...) or a function of the epoch, not {schedule!r}.")

    def start(self, parameters: dict[str, Parameter], kept: dict[str, dict[str, np.ndarray]] | None = None) -> None:
        """Make the optimiser's state for these parameters: zeros, or `kept`, which is an earlier run's `state()`."""
        self.parameters = parameters
        if kept is not None and (missing := parameters.keys() - kept.keys()):
            raise ValueError(f"The checkpoint has no solver state for {min(missing)}, so its run cannot go on.")
        dtype = next(iter(parameters.values())).w.dtype
        self.rate = ops.to_device(np.zeros(1, dtype))
        self.kept = {
            name: {
                part: ops.to_device(kept[name][part] if kept else np.zeros(p.w.shape, dtype), copy=True)
                for part in RULES[self.rule.name]
            }
            for name, p in parameters.items()
        }

    def before_epoch(self, progress: Progress) -> None:
        factor = checks.number("The schedule's factor", self.schedule(progress.epoch)) if self.schedule else 1
        self.epoch_rate = self.first_rate * factor
        self.rate.fill(self.epoch_rate)

    def step(self, gradients: Sequence[Array | None], steps: Array) -> None:
        """Update the parameters in place. One whose gradient is None took no part in this step, and stays as it is."""
        slots = [
            ops.Slot(p.w, dw, **self.kept[name], rate_factor=p.rate_factor, l2=self.l2 * p.l2_factor)
            for (name, p), dw in zip(self.parameters.items(), gradients, strict=True)
            if dw is not None
        ]
        if self.clip:
            slots = ops.clip_gradients(slots, self.clip_method, self.clip)
        if slots:
            ops.update(slots, self.rule, self.rate, steps)

    def state(self) -> dict[str, dict[str, np.ndarray]]:
        return {
            name: {part: ops.to_numpy(a, copy=True) for part, a in kept.items()} for name, kept in self.kept.items()
        }
