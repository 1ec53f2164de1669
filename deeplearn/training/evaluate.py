"""Running a function over all the data a batch at a time, so that memory follows the batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.ops import Array
from deeplearn.training.loop import MOST_REPLAYED_SHAPES
from deeplearn.training.samples import Samples

Function = Callable[[Sequence[Array]], Sequence[Array]]


class Evaluator:
    """Applies `function(batch)`, which returns some arrays, to the samples. Use it inside `ops.using`.

    It can be used again, say after each epoch, and then sees whatever has changed in place since.
    """

    def __init__(self, function: Function, samples: Samples, batch_size: int, *, replay: bool = True) -> None:
        self.function, self.samples, self.replay = function, samples, replay
        self.host_order, self.runs = samples.plan(batch_size, np.random.default_rng(0), shuffle=False)
        self.rows = ops.Rows.of(self.host_order)
        self.passes: dict[tuple[int, Any], tuple[Callable[[int], None], list[Array]]] = {}

    def batches(self) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Each batch's sample numbers and its results, as NumPy arrays of its own."""
        start = 0
        for run in self.runs:
            repeat, results = self._pass(run.size, run.shape)
            for _ in range(run.batches):
                indexes = self.host_order[start : start + run.size]
                self.samples.load(indexes)
                self.rows.start.fill(start)
                repeat(1)
                yield indexes, [ops.to_numpy(result, copy=True) for result in results]
                start += run.size

    def joined(self) -> list[np.ndarray]:
        """Each result for all the samples. The results must have their samples last."""
        joined: list[np.ndarray] = []
        for indexes, results in self.batches():
            joined = joined or [np.empty((*part.shape[:-1], self.samples.count), part.dtype) for part in results]
            in_a_row = bool((np.diff(indexes) == 1).all())
            for whole, part in zip(joined, results, strict=True):
                whole[..., slice(indexes[0], indexes[-1] + 1) if in_a_row else indexes] = part
        return joined

    def _pass(self, size: int, shape: Any) -> tuple[Callable[[int], None], list[Array]]:
        if (size, shape) not in self.passes:
            function, samples, rows = self.function, self.samples, self.rows._replace(size=size)
            kept: list[Array] = []

            def one_batch() -> None:
                results = function(samples.take(rows, shape))
                kept[:] = kept or [np.empty_like(result, order="C") for result in results]
                for place, result in zip(kept, results, strict=True):
                    ops.assign(place, result)

            replay = self.replay and len(self.passes) < MOST_REPLAYED_SHAPES
            self.passes[size, shape] = ops.captured(one_batch, replay=replay), kept
        return self.passes[size, shape]
