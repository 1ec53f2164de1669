"""What a model must provide to be trained: a forward pass, a backward pass and an update."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deeplearn.ops import Array
from deeplearn.training.divergence import Trainee
from deeplearn.training.history import Recorder, Series
from deeplearn.training.solvers import Solver
from deeplearn.training.steps import Tick


class Learner(ABC):
    """A working copy of a model on the device, with its optimiser and its history. Use it inside `ops.using`.

    solver     an optimiser that has been started with the working copy's parameters
    values     how many numbers `forward` reports
    named      turns a table of those numbers, with a row for each step, into the series of the history
    earlier    the history of the run that this one resumes
    """

    state: Sequence[Array] = ()  # the arrays other than parameters that a step changes, such as moving averages

    def __init__(
        self, solver: Solver, values: int, named: Callable[[np.ndarray], Series], earlier: Series | None = None
    ) -> None:
        self.solver, self.values = solver, values
        self.recorder = Recorder(named, solver, earlier or {})

    @abstractmethod
    def forward(self, batch: Sequence[Array], tick: Tick) -> tuple[list[Array], Any]:
        """Return the numbers to report, with the loss first, and the values that are saved for `backward`."""

    @abstractmethod
    def backward(self, saved: Any) -> Sequence[Array | None]:
        """Return the gradient of the loss with respect to each of the solver's parameters, in their order."""

    def update(self, gradients: Sequence[Array | None], tick: Tick) -> None:
        """Change the parameters in place."""
        self.solver.step(gradients, tick.steps)

    @abstractmethod
    def snapshot(self) -> Any:
        """Return the model as it now is. It shares no array with the working copy."""

    def loss(self, batch: Sequence[Array], tick: Tick) -> Array:
        """Return the loss on a batch, and change nothing."""
        reported, _ = self.forward(batch, tick)
        return reported[0]

    def trainee(self) -> Trainee:
        """Return what the training run needs to notice divergence and to undo it."""
        weights = [parameter.w for parameter in self.solver.parameters.values()]
        return Trainee(lambda: weights, self.loss, lambda: self.state)
