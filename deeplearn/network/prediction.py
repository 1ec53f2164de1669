"""Running a network on data, with no gradients."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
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

PassMaker = Callable[[Graph, Data], Callable[[Sequence[Array]], list[Array]]]


class Predictor:
    """All that is worked out from a graph as it now stands. Use it only while `is_current`."""

    def __init__(self, graph: Graph, dtype: np.dtype) -> None:
        self.extents = shapes.build(graph, np.random.default_rng(0), dtype)
        self.operations, self.values = shapes.work(graph, self.extents)
        self.graph = graph
        self._views = [view for _, layer in graph.walk() for view in _live_views(vars(layer))]
        self._seen = list(itertools.chain(*self._views))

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
        return [samples_first(y) for y in self.results(data, make_pass, batch_size, device)]

    def results(self, data: Data, make_pass: PassMaker, batch_size: int, device: str) -> list[np.ndarray]:
        """What make_pass(graph, data) gives for each batch, with the samples last."""
        with ops.using(device, work=self.operations * data.length) as chosen:
            graph = self.graph.copy(ops.to_device) if chosen == "gpu" else self.graph
            return Evaluator(make_pass(graph, data), data.samples(), batch_size).joined()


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
