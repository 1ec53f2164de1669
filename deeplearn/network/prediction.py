"""Running a network on data, with no gradients.

For one image, the layers' Python would take far longer than their arithmetic. So the passes of recent small batches are
kept, and replayed. They read the network's own arrays, so they see any change made in place. Any assignment to a layer
throws them away.
"""

import copy
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.layers import Context, Layer, Value
from deeplearn.network import sequence_prediction, shapes
from deeplearn.network.data import Data, samples_first
from deeplearn.network.forward import forward
from deeplearn.network.graph import Graph
from deeplearn.network.tape import Tape
from deeplearn.ops import Array
from deeplearn.training import Evaluator

MOST_KEPT_PASSES = 4
MOST_KEPT_VALUES = 2**24  # in all the outputs of one pass

PassMaker = Callable[[Graph, Data], Callable[[Sequence[Array]], list[Array]]]


class Predictor:
    """All that is worked out from a graph as it now stands. Use it only while `is_current`."""

    def __init__(self, graph: Graph, dtype: np.dtype) -> None:
        self.extents = shapes.build(graph, np.random.default_rng(0), dtype)
        self.operations, self.values = shapes.work(graph, self.extents)
        self.replayable = graph.replayable
        self._watch(graph)

    def for_copy(self, graph: Graph) -> "Predictor":
        """The same for a copy of the graph, without sending shapes through its layers again."""
        predictor = copy.copy(self)
        predictor._watch(graph)
        return predictor

    def _watch(self, graph: Graph) -> None:
        self.graph = graph
        self._views = [view for _, layer in graph.walk() for view in _live_views(vars(layer))]
        self._seen = list(itertools.chain(*self._views))
        self._passes: dict[Any, tuple[Data, Evaluator]] = {}
        self._lock = threading.Lock()

    def is_current(self) -> bool:
        now = list(itertools.chain(*self._views))
        return len(now) == len(self._seen) and all(map(operator.is_, now, self._seen))

    def outputs(self, data: Data, paths: Sequence[str], batch_size: int, device: str) -> list[np.ndarray]:
        """The outputs of the layers at these paths, in the users' layout."""
        if data.sequences:
            with ops.using(device, work=self.operations * data.steps) as chosen:
                graph = self.graph.copy(ops.to_device) if chosen == "gpu" else self.graph
                return sequence_prediction.outputs(graph, _pass(graph, data, paths), data, batch_size)
        make_pass = functools.partial(_pass, paths=paths)
        return [samples_first(y) for y in self.results(data, make_pass, tuple(paths), batch_size, device)]

    def results(
        self, data: Data, make_pass: PassMaker, key: Hashable, batch_size: int, device: str
    ) -> list[np.ndarray]:
        """What make_pass(graph, data) gives for each batch, with the samples last. Equal keys mean equal passes."""
        count = data.length
        with ops.using(device, work=self.operations * count) as chosen:
            small = count <= batch_size and count * self.values <= MOST_KEPT_VALUES
            in_memory = all(isinstance(column.data, np.ndarray) for column in data.columns)
            # A thread that finds the kept passes in use does not wait, but makes a pass of its own.
            if chosen == "cpu" and self.replayable and small and in_memory and self._lock.acquire(blocking=False):
                try:
                    return self._replayed(data, make_pass, key)
                finally:
                    self._lock.release()
            graph = self.graph.copy(ops.to_device) if chosen == "gpu" else self.graph
            return Evaluator(make_pass(graph, data), data.samples(), batch_size, replay=self.replayable).joined()

    def _replayed(self, data: Data, make_pass: PassMaker, key: Hashable) -> list[np.ndarray]:
        key = (key, *((column.data.shape, column.data.dtype == np.uint8) for column in data.columns))
        if key not in self._passes:
            dtypes = iter(np.uint8 if column.data.dtype == np.uint8 else column.dtype for column in data.columns)
            buffers = data.with_input_data(lambda array: np.empty(array.shape, next(dtypes)))
            self._passes[key] = buffers, Evaluator(make_pass(self.graph, buffers), buffers.samples(), data.length)
            if len(self._passes) > MOST_KEPT_PASSES:
                del self._passes[next(iter(self._passes))]
        buffers, evaluator = self._passes[key]
        for buffer, column in zip(buffers.columns, data.columns, strict=True):
            buffer.data[...] = column.data
        [(_, outputs)] = evaluator.batches()
        return outputs


def _pass(graph: Graph, data: Data, paths: Sequence[str]) -> Callable[[Sequence[Array]], list[Array]]:
    def outputs(batch: Sequence[Array]) -> list[Array]:
        return forward(graph, Tape(Context()), data.split(batch)[0], keep=paths)[0]

    def inner_outputs(batch: Sequence[Array]) -> list[Array]:
        tape = _Listener(graph.find(paths[0])[1])
        forward(graph, tape, data.split(batch)[0], keep=[paths[0].partition("/")[0]])
        if not tape.heard:
            raise ValueError(f"{paths[0]!r} did not run for some of these samples, so it has no activations.")
        return tape.heard

    return inner_outputs if "/" in paths[0] else outputs


class _Listener(Tape):
    """Keeps the last outputs of one layer inside a block."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(Context(), everything=True)
        self.layer, self.heard = layer, list[Array]()

    def call(self, layer: Layer, x: Sequence[Value], **options: Any) -> tuple[Value, ...]:
        y = super().call(layer, x, **options)
        if layer is self.layer:
            self.heard = [value.array for value in y]
        return y


def _live_views(container: Any) -> Iterator[Any]:
    """Views that follow the items of a dictionary or a list, and those of the ones inside it."""
    items = container.values() if isinstance(container, dict) else container
    yield items
    for item in items:
        if isinstance(item, (dict, list)):
            yield from _live_views(item)
