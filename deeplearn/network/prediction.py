"""Running a network on data, with no gradients."""

from collections.abc import Sequence

import numpy as np

from deeplearn import ops
from deeplearn.layers import Context
from deeplearn.network import sequence_prediction
from deeplearn.network.data import Data, samples_first
from deeplearn.network.forward import forward
from deeplearn.network.graph import Graph
from deeplearn.network.observer import Observer
from deeplearn.network.tape import Tape
from deeplearn.ops import Array
from deeplearn.training import Evaluator


def outputs(
    graph: Graph, data: Data, paths: Sequence[str], batch_size: int, device: str, operations: int
) -> list[np.ndarray]:
    """Return the outputs of the layers at these paths, with their samples first. One sample takes `operations`."""
    with ops.using(device, work=operations * data.steps) as chosen:
        graph = graph.copy(ops.to_device) if chosen == "gpu" else graph

        def batch_outputs(batch: Sequence[Array]) -> list[Array]:
            inputs, _ = data.split(batch)
            if "/" in paths[0]:
                return _outputs_inside_block(graph, inputs, paths[0])
            return forward(graph, Tape(Context()), inputs, keep=paths)[0]

        if data.sequences:
            return sequence_prediction.outputs(graph, batch_outputs, data, batch_size)
        return [samples_first(y) for y in Evaluator(batch_outputs, data.samples(), batch_size).joined()]


def _outputs_inside_block(graph: Graph, inputs: dict[str, Sequence[Array]], path: str) -> list[Array]:
    _, layer = graph.find(path)
    observer = Observer([(path, layer)], only=[layer])
    forward(graph, Tape(Context(), observer=observer), inputs, keep=[path.partition("/")[0]])
    return [value.array for value in observer.last_call(layer).y]
