"""Running a function over all the data a batch at a time, so that only one batch's values are in memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.ops import Array
from deeplearn.training.samples import Samples

Function = Callable[[Sequence[Array]], Sequence[Array]]


class Evaluator:
    """Applies `function(batch)`, which returns some arrays, to the samples. Use it inside `ops.using`.

    It can be used again, say after each epoch, and then sees whatever has changed in place since.
    """

    def __init__(self, function: Function, samples: Samples, batch_size: int) -> None:
        self.function, self.samples, self.replay = function, samples, ops.Replay()
        self.host_order, self.runs = samples.plan(batch_size, np.random.default_rng(0), shuffle=False)
        self.rows = ops.Rows.of(self.host_order)
        self.results: dict[tuple[int, Any], list[Array]] = {}  # where a batch of each shape leaves its results

    def batches(self) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Yield each batch's sample numbers and its results, as NumPy arrays of its own."""
        self.replay.check_code()
        start = 0
        for batches, size, shape in self.runs:
            for _ in range(batches):
                indexes = self.host_order[start : start + size]
                self.samples.load(indexes)
                self.rows.start.fill(start)
                yield indexes, [ops.to_numpy(result, copy=True) for result in self._next_results(size, shape)]
                start += size

    def joined(self) -> list[np.ndarray]:
        """Return each result for all the samples. The results must have their samples last."""
        joined: list[np.ndarray] = []
        for indexes, results in self.batches():
            joined = joined or [np.empty((*part.shape[:-1], self.samples.count), part.dtype) for part in results]
            in_a_row = bool((np.diff(indexes) == 1).all())
            for whole, part in zip(joined, results, strict=True):
                whole[..., slice(indexes[0], indexes[-1] + 1) if in_a_row else indexes] = part
        return joined

    def _next_results(self, size: int, shape: Any) -> list[Array]:
        for _ in self.replay.steps(1, (size, shape)):
            results = self.function(self.samples.take(self.rows._replace(size=size), shape))
            if (size, shape) not in self.results:
                self.results[size, shape] = [np.empty_like(result, order="C") for result in results]
            for place, result in zip(self.results[size, shape], results, strict=True):
                ops.assign(place, result)
        return self.results[size, shape]
