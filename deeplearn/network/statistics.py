"""Measuring the mean and the variance that batch normalisation uses in prediction.

Averages kept during training lag behind the weights. So the statistics are measured afresh whenever they are needed, by
forward passes over a fixed sample of the training data. Batches of M_b values with the means m_b and the variances v_b
pool into

    mean = sum of M_b m_b / M        variance = sum of M_b (v_b + (m_b - mean)^2) / M
"""

from collections.abc import Sequence

import numpy as np

from deeplearn import ops
from deeplearn.data.sequences import Sequences
from deeplearn.layers import BatchNorm, Context
from deeplearn.network.data import Data
from deeplearn.network.forward import forward
from deeplearn.network.graph import Graph
from deeplearn.network.tape import Tape
from deeplearn.ops import Array
from deeplearn.training import Evaluator
from deeplearn.training.parts import Chosen

MAX_SAMPLES = 1024  # which leaves a mean uncertain by at most 1/32 of a standard deviation
MIN_BATCH = 32  # the layers of a smaller batch would see inputs unlike those of prediction
MAX_VALUES = 2**25  # in all the outputs for those samples. Large pictures give enough values in smaller batches.


def are_needed(graph: Graph) -> bool:
    return any(isinstance(layer, BatchNorm) and layer.is_measured for _, layer in graph.walk())


class Statistics:
    """Measures a graph's batch normalisation. Use it inside `ops.using`, with the graph on the device."""

    def __init__(self, graph: Graph, data: Data, batch_size: int, seed: int, values: float) -> None:
        """`values` counts the outputs of all the layers for one sample."""
        self.needed = are_needed(graph)
        if not self.needed:
            return
        chosen = np.random.default_rng([seed, 2]).permutation(data.length)[:MAX_SAMPLES]
        sample = data.with_input_data(lambda x: x[chosen] if isinstance(x, Sequences) else Chosen(x, chosen))
        places: dict[tuple[int, int], tuple[Array, Array]] = {}  # results must be written in place to outlive a pass
        noted: dict[int, list[tuple[BatchNorm, Array, Array, int]]] = {}  # the latest pass's, for each batch size

        def note_moments(batch: Sequence[Array]) -> list[Array]:
            ctx = Context()
            ctx.moments = []
            forward(graph, Tape(ctx), sample.split(batch)[0], keep=graph.ends)
            notes = noted[batch[0].shape[-1]] = []
            for call, (layer, mean, variance, count) in enumerate(ctx.moments):
                if (id(layer), call) not in places:
                    places[id(layer), call] = np.empty_like(mean), np.empty_like(variance)
                kept = places[id(layer), call]
                ops.assign(kept[0], mean)
                ops.assign(kept[1], variance)
                notes.append((layer, *kept, count))
            return []

        self.noted = noted
        batch_size = max(batch_size, min(MIN_BATCH, int(MAX_VALUES / values)))
        self.passes = Evaluator(note_moments, sample.samples(), batch_size)

    def measure(self) -> None:
        """Store new statistics in the layers. Dropout is off, as it is in prediction."""
        if not self.needed:
            return
        found: dict[int, tuple[BatchNorm, list[tuple[np.ndarray, np.ndarray, int]]]] = {}
        for rows, _ in self.passes.batches():
            for layer, mean, variance, count in self.noted[len(rows)]:
                moments = ops.to_numpy(mean, copy=True), ops.to_numpy(variance, copy=True), count
                found.setdefault(id(layer), (layer, []))[1].append(moments)
        for layer, batches in found.values():
            means, variances, counts = (np.array(part, np.float64) for part in zip(*batches, strict=True))
            mean = np.average(means, axis=0, weights=counts)
            variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
            layer.mean[...] = ops.to_device(mean.astype(layer.mean.dtype))
            layer.variance[...] = ops.to_device(variance.astype(layer.mean.dtype))
