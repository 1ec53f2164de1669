"""A network's weights on the device, with its optimiser. `dl.train` and `dl.Learner` both train one of these."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from deeplearn import ops
from deeplearn.layers import BatchNorm, Context
from deeplearn.network.graph import Graph
from deeplearn.network.network import Network
from deeplearn.network.shapes import Extent
from deeplearn.network.tape import Gradients
from deeplearn.ops import Array
from deeplearn.training.solvers import Parameter, Solver

SolverState = dict[str, dict[str, np.ndarray]]


class WorkingCopy:
    """Use it inside `ops.using`. `kept` is the solver's state from an earlier run."""

    def __init__(self, net: Network, solver: Solver, kept: SolverState | None = None) -> None:
        self.net, self.solver = net, solver
        self.graph = net.graph.copy(ops.to_device)
        self.layers = {id(layer): (path, layer) for path, layer in self.graph.walk()}
        self.start_solver(kept)

    def start_solver(self, kept: SolverState | None) -> None:
        """Give the solver the parameters that are not frozen."""
        self.learnt = self.graph.learnt()
        parameters = {
            f"{path}/{name}": Parameter(getattr(layer, name), *layer.factors_of(name))
            for path, layer, name in self.learnt
        }
        if parameters:
            self.solver.start(parameters, kept)

    def in_solver_order(self, gradients: Gradients) -> Sequence[Array | None]:
        """Return a tape's gradients as `Solver.step` takes them."""
        return [gradients.get((id(layer), name)) for _, layer, name in self.learnt]

    def store_state(self, ctx: Context) -> None:
        """Store the state that layers have written in a training pass, such as moving averages."""
        for (owner, name), value in ctx.state.items():
            if owner in self.layers and name in self.layers[owner][1].state_names:
                _store(getattr(self.layers[owner][1], name), value)

    def network(self) -> Network:
        """Return the network with the latest weights. It shares no array with the working copy."""
        net = copy.copy(self.net)
        net.graph = self.graph.copy(ops.to_numpy)
        return net

    def refuse_single_values(self, batch_size: int) -> None:
        refuse_single_values(self.graph, self.net.ready().extents, batch_size)


def refuse_single_values(graph: Graph, extents: dict[str, list[Extent]], batch_size: int) -> None:
    """Refuse batch normalisation of a single value. That gives 0, so later layers would not see the input."""
    for path, layer in graph.walk():
        learns = isinstance(layer, BatchNorm) and not layer.frozen and path in extents
        if learns and batch_size * math.prod(extents[path][0].shape[1:]) == 1:
            raise ValueError(
                f"Layer {path!r} (BatchNorm) needs at least two values of each feature for its mean and variance, "
                "but a batch of one sample has only one. Use a larger batch size and more than one sample, or "
                "replace the layer by L.GroupNorm(1), which normalises each sample on its own."
            )


def _store(state: Array, value: Array) -> None:
    if not ops.on_gpu(value):  # plain NumPy code may have written a number, or another float type
        value = np.asarray(value, state.dtype)
    value = value if value.dtype == state.dtype else value.astype(state.dtype)
    if value is not state:
        ops.assign(state, value.reshape(state.shape))
