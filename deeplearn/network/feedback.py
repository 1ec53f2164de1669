"""Feeding a network's output at one step back in as its input at the next: forecasts, and the steps of generation."""

from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.data.columns import matched_columns
from deeplearn.data.sequences import read_sequences
from deeplearn.layers import Context, LabelOutput, Layer, SequenceInput, Value
from deeplearn.network import state
from deeplearn.network.data import Data
from deeplearn.network.forward import forward
from deeplearn.network.graph import Graph
from deeplearn.network.shapes import Extent
from deeplearn.network.tape import Tape
from deeplearn.ops import Array


class Stepper:
    """Runs a network on one sequence of up to `most_steps`: first its start, then one step at a time.

    Each call returns the output at the latest step, (K,), which the next call overwrites. Use it inside `ops.using`.
    """

    def __init__(self, graph: Graph, dtype: np.dtype, most_steps: int, device: str) -> None:
        self.graph = graph.copy(ops.to_device) if device == "gpu" else graph
        self.dtype, self.most_steps = dtype, most_steps
        self.cache_length = state.cache_length(graph, most_steps)
        self.body_end, self.head = _split_off_head(self.graph)
        self.carrier, self.replay = state.Carrier(self.graph, batch_size=1), ops.Replay()
        [(self.input_name, entry)] = graph.inputs.items()
        self.features = 1 if getattr(entry, "vocabulary", None) else entry.shape[0]
        self.batches: dict[int, tuple[Array, Array]] = {}  # by the number of steps. A replay reads the same arrays.
        self.y: Array = None

    def start(self, steps: np.ndarray) -> np.ndarray:
        """Read (T, F) from the network's own state on, and forget any earlier call."""
        x, lengths = self._batch(len(steps))
        x[:, :, 0] = ops.to_device(np.ascontiguousarray(steps.T, self.dtype))
        if len(steps) < self.most_steps:
            self._run(x, lengths, {})
        else:  # no step can follow, so no state is kept
            for _ in self.replay.steps(1, "whole"):
                self._run(x, lengths, None)
        return ops.to_numpy(self.y)

    def step(self, values: np.ndarray) -> np.ndarray:
        """Read one more step: (F,), or one symbol's number."""
        x, lengths = self._batch(1)
        x[:, 0, 0] = ops.to_device(values)
        for _ in self.replay.steps(1):
            self._run(x, lengths, self.carrier.first(1))
        return ops.to_numpy(self.y)

    def _batch(self, T: int) -> tuple[Array, Array]:
        if T not in self.batches:
            x, lengths = np.zeros((self.features, T, 1), self.dtype), np.array([T], np.int32)
            self.batches[T] = ops.to_device(x), ops.to_device(lengths)
        return self.batches[T]

    def _run(self, x: Array, lengths: Array, carried: state.State | None) -> None:
        tape = Tape(Context(state=carried))
        tape.ctx.cache_length = None if carried is None else self.cache_length
        [value], _ = forward(self.graph, tape, {self.input_name: (x, lengths)}, keep=[self.body_end])
        if carried is not None:
            self.carrier.keep(tape.ctx)
        if value.array.ndim == 3 and value.shape[1] > 1:  # the head is needed only at the last step
            value = Value(ops.copy(value.array[:, -1:]), lengths=self._batch(1)[1])
        y = tape.run(self.head, value).array.reshape(-1)
        if self.y is None:
            self.y = np.empty_like(y)
        ops.assign(self.y, y)


def _split_off_head(graph: Graph) -> tuple[str, list[Layer]]:
    """Return the name of a layer, and the chain of layers after it that carry nothing from one step to the next."""
    name, head = graph.ends[0], list[Layer]()
    while graph.layers[name].input_count == 1 and not any(part.carries for _, part in graph.layers[name].walk()):
        [source] = graph.feeding(name)
        if graph.layers[source.layer].output_count != 1:
            break
        head.insert(0, graph.layers[name])
        name = source.layer
    return name, head


def forecast(
    graph: Graph, extents: dict[str, list[Extent]], dtype: np.dtype, past: Any, steps: Any, observed: Any, device: str
) -> np.ndarray:
    entry = only_input(graph, "forecast")
    features, answers = entry.shape[0], extents[graph.ends[0]][0].shape[0]
    if isinstance(graph.layers[graph.ends[0]], LabelOutput) or entry.vocabulary or answers != features:
        raise ValueError(
            f"forecast feeds a step's answer back in, so the network must end in L.FullyConnected({features}) and "
            "L.Regression(), and be trained on x = series[:-1] with the targets series[1:]."
        )
    if (steps is None) == (observed is None):
        raise ValueError("Give either the number of steps to forecast, or the observed values to go on from.")
    if observed is None:
        steps = checks.whole_number("steps", steps)
    else:
        truth = read_sequences("observed", matched_columns(observed, entry.column_names), features, np.float64)
        require_one("observed", len(truth.lengths))
        steps = len(truth.steps)
    [known] = Data.of(graph, dtype, past).inputs[str(entry.name)]
    require_one("The start", len(known.data.lengths))
    steps_read = len(known.data.steps) + steps - 1  # the last forecast is not read
    require_room(graph, steps_read)

    ys = np.empty((steps, features), dtype)
    with ops.using(device) as chosen:
        stepper = Stepper(graph, dtype, steps_read, chosen)
        ys[0] = stepper.start(known.data.steps)
        for t in range(1, steps):
            previous = ys[t - 1] if observed is None else truth.steps[t - 1]
            ys[t] = stepper.step(entry.measured_from_origin(previous))
    return ys[:, 0] if np.ndim(past) <= 1 else ys


def only_input(graph: Graph, call: str) -> SequenceInput:
    state.require_stepwise(graph, call)
    [entry, *others] = graph.inputs.values()
    if others or len(graph.ends) > 1 or not isinstance(entry, SequenceInput):
        raise ValueError(f"{call} needs a network with one L.SequenceInput and one output.")
    return entry


def require_room(graph: Graph, steps: int) -> None:
    for use in graph.on_sequences:
        state.require_room(use, np.array([steps]))


def require_one(name: str, count: int) -> None:
    if count != 1:
        raise ValueError(f"{name} must be one sequence, but it is {count}. Make one call for each.")
