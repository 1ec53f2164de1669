"""A network while it is trained: a working copy on the device, and the step that changes it."""

import copy
import functools
import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from deeplearn import ops
from deeplearn.layers import BatchNorm, Context
from deeplearn.network.data import Data
from deeplearn.network.forward import forward
from deeplearn.network.network import Network
from deeplearn.network.state import Carrier
from deeplearn.network.statistics import Statistics
from deeplearn.network.tape import Tape
from deeplearn.ops import Array
from deeplearn.training import Evaluator, Tick, Trainee
from deeplearn.training.history import Recorder, Series
from deeplearn.training.sequence_samples import Batching
from deeplearn.training.solvers import Parameter, Solver


class Learner:
    """Use it inside `ops.using`. `run` is what a checkpoint holds beside the network; it is empty for a new run."""

    def __init__(
        self, net: Network, data: Data, solver: Solver, batch_size: int, seed: int, run: dict, in_pieces: bool = False
    ) -> None:
        self.net, self.data, self.solver, self.batch_size = net, data, solver, batch_size
        self.graph = net.graph.copy(ops.to_device)
        self.carrier = Carrier(self.graph, min(batch_size, data.length)) if in_pieces else None
        self.layers = {id(layer): (path, layer) for path, layer in self.graph.walk()}
        self.learnt = self.graph.learnt()
        if not self.learnt:
            raise ValueError("The network has nothing to learn: its layers are frozen, or have no parameters.")
        _refuse_single_values(net, min(batch_size, data.length))
        parameters = {
            f"{p}/{name}": Parameter(getattr(layer, name), *layer.factors_of(name)) for p, layer, name in self.learnt
        }
        solver.start(parameters, run.get("solver"))
        self.values = 1 + sum(1 + layer.reports for layer in self.graph.losses.values())
        named = functools.partial(_named, net)
        self.recorder = Recorder(named, lambda: solver.epoch_rate, net.history.series if run else {})
        self.statistics, self.measured_at = Statistics(self.graph, data, batch_size, seed, net.ready().values), (0, "")

    def step(self, batch: Sequence[Array], tick: Tick) -> list[Array]:
        """Forward, backward, update."""
        carried = self.carrier.first(len(batch[-1].lengths)) if self.carrier and batch[-1].continues else None
        ctx = Context(training=True, tick=tick, state=carried)
        tape = Tape(ctx, record=True)
        _, reports = forward(self.graph, tape, *self.data.split(batch))
        gradients = tape.backward()
        self.solver.step([gradients.get((id(layer), name)) for _, layer, name in self.learnt], tick.steps)
        for (owner, name), value in ctx.state.items():
            if owner in self.layers and name in self.layers[owner][1].state_names:
                _store(getattr(self.layers[owner][1], name), value)
        if self.carrier:
            self.carrier.keep(ctx)
        return _log_line(reports)

    def trainee(self) -> Trainee:
        """What the loop needs to notice divergence, and to undo it."""
        weights = [getattr(layer, name) for _, layer, name in self.learnt]
        state = [getattr(layer, name) for _, layer in self.layers.values() for name in layer.state_names]

        def loss(batch: Sequence[Array], tick: Tick) -> Array:
            tape = Tape(Context(training=True, tick=tick), record=True)
            return _log_line(forward(self.graph, tape, *self.data.split(batch))[1])[0]

        return Trainee(lambda: weights, loss, lambda: state)

    def validator(self, data: Data) -> Callable[[], dict[str, float]]:
        """A function that gives the loss and the other measures on `data`, as the network would now predict it."""
        graph = self.graph

        def measure(batch: Sequence[Array]) -> list[Array]:
            return _log_line(forward(graph, Tape(Context()), *data.split(batch))[1])

        evaluator = Evaluator(measure, data.samples(Batching(by_length=True)), self.batch_size)
        sizes = [1 + layer.reports for layer in graph.losses.values()]

        def validate() -> dict[str, float]:
            self.settle()
            batches = [([x.item() for x in line[1:]], data.weights(rows)) for rows, line in evaluator.batches()]
            lines, weights = zip(*batches, strict=True)
            means = np.average(lines, axis=0, weights=np.repeat(weights, sizes, axis=1))
            loss = means[np.cumsum(sizes) - sizes].sum()
            return {name: float(x[0]) for name, x in _named(self.net, np.array([[loss, *means]])).items()}

        return validate

    def settle(self) -> None:
        """Bring batch normalisation's statistics up to date with the weights."""
        stop_reason = self.recorder.progress.stop_reason  # a run that was stopped has weights that no record shows
        if self.measured_at != (self.recorder.steps, stop_reason):
            try:
                self.statistics.measure()
            except Exception as error:
                if not stop_reason:
                    raise
                warnings.warn(
                    f"The weights are kept, but batch normalisation's statistics are out of date: {error!r} stopped "
                    "their measurement. Fix that, and train the network for one more epoch before you use it.",
                    stacklevel=1,
                )
            self.measured_at = self.recorder.steps, stop_reason

    def weights(self) -> dict[str, dict[str, np.ndarray]]:
        self.settle()
        return {
            path: {name: ops.to_numpy(array, copy=True) for name, array in layer.arrays().items()}
            for path, layer in self.layers.values()
        }

    def snapshot(self) -> Network:
        """The network as it now is, sharing nothing with the working copy."""
        self.settle()
        net = copy.copy(self.net)
        net.graph = self.graph.copy(ops.to_numpy)
        net.history, net.trained = self.recorder.history(self.solver.rule.name), True
        return net


def _refuse_single_values(net: Network, batch_size: int) -> None:
    """One value minus its own mean is 0, so the layers after it would see nothing of the input."""
    extents = net.ready().extents
    for path, layer in net.graph.walk():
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


def _log_line(reports: dict[str, list[Array]]) -> list[Array]:
    """The sum of the losses, then each output layer's own numbers."""
    total = functools.reduce(ops.add, [report[0] for report in reports.values()])
    return [total, *(number for report in reports.values() for number in report)]


def _named(net: Network, log: np.ndarray) -> Series:
    series, columns = {"loss": log[:, 0]}, iter(log.T[1:])
    for name, layer in net.graph.losses.items():
        loss, *reported = (next(columns) for _ in range(1 + layer.reports))
        prefix = f"{name}/" if len(net.graph.losses) > 1 else ""
        series |= {prefix + measure: x for measure, x in ({"loss": loss} | layer.metrics(loss, *reported)).items()}
    return series
