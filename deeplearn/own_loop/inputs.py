"""Reading the batches that a learner is given, and giving results back in the same form."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from deeplearn import checks
from deeplearn.data.columns import matched_columns, named
from deeplearn.data.scale import Scale, as_floats
from deeplearn.data.sequences import Sequences, read_sequences
from deeplearn.layers import Input
from deeplearn.network import statistics
from deeplearn.network.data import Data, by_name
from deeplearn.network.graph import Graph
from deeplearn.training import Column
from deeplearn.training.sequence_samples import padded_length

MAX_RECENT_BYTES = 2**26


class Batch(NamedTuple):
    """Checked inputs, with the samples first. Sequences are padded to (N, T, F)."""

    arrays: dict[str, np.ndarray]  # by the input layer's name
    sequences: dict[str, Sequences]  # the inputs that hold sequences
    behind_outputs: list[Sequences | None]  # for each of the network's outputs, the input whose lengths it has

    @classmethod
    def of(cls, graph: Graph, data: Data) -> "Batch":
        sequences = data.sequences
        arrays = {name: _as_array(column.data, len(sequences)) for name, (column,) in data.inputs.items()}
        return cls(arrays, sequences, data.sequences_behind(graph, graph.ends))

    @property
    def size(self) -> int:
        return len(next(iter(self.arrays.values())))

    def read_dy(self, name: str, dy: Any, place: int, shape: tuple[int, ...]) -> np.ndarray:
        """Check a gradient that a user gives for the output at this place, and pad it to that output's shape."""
        x = self.behind_outputs[place]
        if x is not None and not (hasattr(dy, "shape") and dy.shape == shape):
            steps = read_sequences(name, dy, shape[2], np.float64)
            if not np.array_equal(steps.lengths, x.lengths):
                raise ValueError(
                    f"{name} must hold one sequence for each of y, with the lengths {x.lengths.tolist()}, "
                    f"but its lengths are {steps.lengths.tolist()}."
                )
            return _as_array(steps, len(self.sequences))
        array = checks.numeric_array(name, dy)
        if array.shape != shape and (*array.shape, 1) != shape:
            raise ValueError(
                f"{name} must have the shape of y, {shape}, but it has {array.shape}. {_likely_fix(array.shape, shape)}"
            )
        if not np.isfinite(array).all():
            raise ValueError(
                f"{name} must be finite, but it holds NaN or infinity. The weights are unchanged. Look for a logarithm "
                "of 0 or a division by 0 in your loss. If y itself is huge or NaN, start again with a lower learn_rate."
            )
        if x is not None:
            array = array * _real_steps(x, shape[1])[:, :, None]
        return array.reshape(shape)


def unpadded(array: np.ndarray, x: Sequences | None) -> Any:
    """Return a result that has the steps of x in the form that x came in. Any other result stays as it is."""
    if x is None or x.form == "array":
        return array
    return x.as_given([item[:T] for item, T in zip(array, x.lengths, strict=True)])


def _likely_fix(given: tuple[int, ...], shape: tuple[int, ...]) -> str:
    if given == ():
        return "Pass the gradient of the loss with respect to y, not the loss itself."
    if given == (shape[0], shape[0]) and shape[1:] == (1,):
        return "Targets of shape (N,) were probably broadcast against y. Use t[:, None]."
    if given == shape[::-1]:
        return "The samples come first here, so transpose it."
    return "It holds the derivative of the loss with respect to each number in y."


def _as_array(data: Any, sequence_inputs: int) -> np.ndarray:
    if not isinstance(data, Sequences):
        return data if isinstance(data, np.ndarray) else data[np.arange(data.shape[0])]
    longest = int(data.lengths.max())
    if data.lengths.min() == longest:
        return data.steps.reshape(len(data.lengths), longest, -1)
    T = padded_length(longest, sequence_inputs)  # so that there are few different shapes of batch
    padded = np.zeros((len(data.lengths), T, data.steps.shape[1]), data.steps.dtype)
    padded[_real_steps(data, T)] = data.steps
    return padded


def _real_steps(sequences: Sequences, T: int) -> np.ndarray:
    return np.arange(T) < sequences.lengths[:, None]  # (N, T)


def _shaped_like(dx: Any, x: Any, names: Sequence[str] | None) -> Any:
    """Give dx the shape of x and the order of its named columns, so that x + dx means what it should."""
    if isinstance(x, list | tuple) and len(x) == len(dx) and (names or isinstance(dx, list)):
        items = [_shaped_like(part, item, names) for part, item in zip(dx, x, strict=True)]
        return items if isinstance(dx, list) else np.array(items)
    given = names and list(x.index if hasattr(x, "iloc") and x.ndim == 1 else getattr(x, "columns", ()))
    if given and all(isinstance(name, str) for name in given):
        places = np.asarray(matched_columns(named(np.arange(len(given)), given), names))
        reordered = np.zeros((*dx.shape[:-1], len(given)), dx.dtype)  # a column that is not read has no gradient
        reordered[..., places] = dx
        dx = reordered
    if isinstance(dx, np.ndarray) and np.size(x) == dx.size and not isinstance(x, str):
        return dx.reshape(np.shape(x))
    return dx


class BatchReader:
    """Checks each batch as `dl.train` checks its data, and lets the input layers note the scale of the values.

    One learner's outputs may be another's inputs, and grow a lot during training. So a batch of floats is compared only
    with the data that the network was trained on before, or with earlier pixels in uint8.
    """

    def __init__(self, graph: Graph, dtype: np.dtype) -> None:
        self.graph, self.dtype, self.layers = graph, dtype, graph.inputs
        self.first_largest = {name: layer.largest or 0 for name, layer in self.layers.items()}
        self.unsettled = [layer for layer in self.layers.values() if layer.has_yet_to_measure]
        self.measured_on = 0  # the size of the batch from which those layers have their statistics

    def read_and_measure(self, x: Any) -> Data:
        """A first call is often just a look at the shapes, so a larger batch is measured in its place."""
        data = self.read(x, training=True)
        if 0 < self.measured_on < data.length:
            for layer in self.unsettled:
                layer.mean, layer.std = np.zeros_like(layer.mean), np.ones_like(layer.std)
                layer.largest = layer.origin = None
            data = self.read(x, training=True)
        self.measured_on = max(self.measured_on, data.length)
        return data

    def settle(self) -> None:
        """Learning begins, so the statistics stay as they are from now on."""
        if self.measured_on == 1 and (rows := [layer for layer in self.unsettled if len(layer.shape) == 1]):
            raise ValueError(
                f"{rows[0].name!r} needs statistics for its {rows[0].normalization!r}, but has seen only one sample. "
                "Give the learner all the inputs to measure them on: dl.Learner(net, inputs=x)."
            )
        if self.measured_on:
            self.unsettled = []

    def in_form_of(self, x: Any, dxs: Sequence[np.ndarray | None], batch: Batch) -> list[Any]:
        """Return the gradient with respect to each input, in the form in which that input was given."""
        given, results = by_name("x", x, list(self.layers)), []
        for (name, layer), dx in zip(self.layers.items(), dxs, strict=True):
            names = getattr(layer, "column_names", None)
            results.append(
                None if dx is None else _shaped_like(unpadded(dx, batch.sequences.get(name)), given[name], names)
            )
        return results

    def read(self, x: Any, training: bool) -> Data:
        if not training:
            return Data.of(self.graph, self.dtype, x)
        scales = {name: layer.input_scale for name, layer in self.layers.items()}
        for name, given in by_name("x", x, list(self.layers)).items():
            may_drift = scales[name].kind != "bytes" and getattr(given, "dtype", None) != np.uint8
            if may_drift and scales[name].largest:
                self.layers[name].largest = self.first_largest[name]
        try:
            return Data.of(self.graph, self.dtype, x, training=True)
        finally:
            for name, layer in self.layers.items():
                _widen_scale(layer, scales[name])


def _widen_scale(layer: Input, earlier: Scale) -> None:
    if earlier.largest and earlier.largest > (layer.largest or 0):
        layer.largest = earlier.largest


class RecentSamples:
    """The inputs of the latest training batches, on which batch normalisation's statistics are measured."""

    def __init__(self, batches: list[dict[str, Any]]) -> None:
        """Each batch holds its "arrays", and the "lengths" of any sequences, by the input layer's name."""
        self.batches = collections.deque(batches)
        self.count, self.nbytes = sum(map(_count, batches)), sum(map(_nbytes, batches))

    def add(self, batch: Batch) -> None:
        lengths = {name: sequences.lengths for name, sequences in batch.sequences.items()}
        self.batches.append({"arrays": batch.arrays, "lengths": lengths})
        self.count, self.nbytes = self.count + batch.size, self.nbytes + _nbytes(self.batches[-1])
        while len(self.batches) > 1 and (self.count > statistics.MAX_SAMPLES or self.nbytes > MAX_RECENT_BYTES):
            oldest = self.batches.popleft()
            self.count, self.nbytes = self.count - _count(oldest), self.nbytes - _nbytes(oldest)

    def data(self, graph: Graph, dtype: np.dtype) -> Data:
        inputs = {}
        for name, layer in graph.inputs.items():
            parts = [batch["arrays"][name] for batch in self.batches]
            if len(layer.shape) == 2:
                lengths = np.concatenate([batch["lengths"][name] for batch in self.batches])
                items = [item for part in parts for item in part]
                steps = [item[:T] for item, T in zip(items, lengths, strict=True)]
                inputs[name] = [Column(Sequences.joining(steps, dtype), dtype)]
            else:
                inputs[name] = [layer.column_of(np.concatenate([as_floats(part, dtype) for part in parts]), dtype)]
        return Data(inputs, {})

    @property
    def batch_size(self) -> int:
        return max(map(_count, self.batches))


def _count(batch: dict[str, Any]) -> int:
    return len(next(iter(batch["arrays"].values())))


def _nbytes(batch: dict[str, Any]) -> int:
    return sum(array.nbytes for array in batch["arrays"].values())
