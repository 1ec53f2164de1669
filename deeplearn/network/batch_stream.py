"""The way of a batch that is made in Python: it is checked, augmented, and turned to the inner layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn.layers import ImageInput
from deeplearn.network.batch_sources import (
    BatchSource,
    Pair,
    RowsOfData,
    checked_pair,
    given_columns,
    rows_to_augment,
    with_arrays,
)
from deeplearn.network.data import Data
from deeplearn.network.first_batches import in_batch
from deeplearn.network.learner import NetworkLearner
from deeplearn.network.network import Network
from deeplearn.network.random_sample import RandomSample
from deeplearn.network.statistics import Statistics, are_needed
from deeplearn.network.working_copy import refuse_single_values
from deeplearn.ops import Array
from deeplearn.training.progress import epoch_rng
from deeplearn.training.sequence_samples import Batching


class BatchStream:
    """The `Stream` of a network. `data` is what the network has learnt its input statistics and its classes from."""

    def __init__(self, net: Network, source: BatchSource, data: Data, augment: Any, seed: int) -> None:
        self.source, self.augment, self.seed = source, augment, seed
        self.net, self.extents = _without_drawings(net), net.ready().extents
        self.sample = RandomSample(data, seed) if are_needed(net.graph) else None
        self.count = 0  # of the batches so far

    def start_epoch(self, rng: np.random.Generator) -> int | None:
        self.rng = rng
        if self.sample and self.source.in_passes:
            self.sample.start_pass()
        return self.source.start_epoch(rng)

    def next_batch(self) -> Sequence[Array] | None:
        data = self._next_data()
        return None if data is None else data.samples(Batching(rounds_all=True)).whole(self.rng)

    def skip(self, epochs_of_steps: np.ndarray) -> None:
        """Read past the batches of a run that is resumed. `epochs_of_steps` is its history's `epoch`."""
        lengths = np.bincount(epochs_of_steps)[1:].tolist()
        for epoch, length in enumerate(lengths):
            if self.source.has_memory or epoch == len(lengths) - 1:
                self.start_epoch(epoch_rng(self.seed, epoch))
                for _ in range(length):
                    self._next_data()
            else:
                self.count += length

    def _next_data(self) -> Data | None:
        batch = self.source.next_batch()
        if batch is None:
            return None
        self.count += 1
        if callable(self.augment):
            data = self._checked(self._augmented(batch), f"In what augment returned for batch {self.count:,}")
        else:
            data = self._checked(batch, f"In batch {self.count:,}")
            data = data if self.augment is None else data.augmented(self.net.graph, self.augment)
        if self.sample:
            self.sample.add(data)
        return data

    def _augmented(self, batch: Pair) -> Pair:
        if not isinstance(self.source, RowsOfData):  # whose batches are checked copies already
            data = given_columns(self.net.graph, self._checked(batch, f"In batch {self.count:,}"))
            batch = rows_to_augment(with_arrays(batch, data), data, np.arange(data.length))
        return checked_pair(self.augment(*batch, self.rng), "What augment returns")

    def _checked(self, batch: Pair, where: str) -> Data:
        try:
            data = Data.with_targets(self.net.graph, self.extents, self.net.dtype, *batch)
            if data.length == 1:
                refuse_single_values(self.net.graph, self.extents, 1)
        except (ValueError, TypeError) as error:
            raise in_batch(error, where) from None
        return data


class StreamLearner(NetworkLearner):
    """Measures batch normalisation's statistics on a random sample of the batches that it has been trained on."""

    def __init__(self, net: Network, data: Data, *options: Any, stream: BatchStream) -> None:
        super().__init__(net, data, *options)
        self.stream, self.sampled_at = stream, 0

    def update_statistics(self) -> None:
        stream = self.stream
        if stream.sample and self.sampled_at != stream.count:
            values = self.net.ready().values
            self.statistics = Statistics(self.graph, stream.sample.data(), self.batch_size, stream.seed, values)
            self.sampled_at = stream.count
        super().update_statistics()


def _without_drawings(net: Network) -> Network:
    """Return a network that takes pictures as training does. In prediction, one for digits first centres a drawing."""
    net = net.copy()
    for layer in net.graph.inputs.values():
        if isinstance(layer, ImageInput):
            layer.stop_reading_drawings()
    return net
