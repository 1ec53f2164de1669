"""Sequences cut into padded batches.

Sequences of about the same length share a batch (bucketing), so little work goes into padding. But if the length says
something about the target, such batches would train badly, and random ones are used. A batch's length is rounded up, so
there are few different shapes of batch. Padding is masked, so it changes no sequence's result.

A sample may hold sequences of different lengths, such as a sentence and its translation. Each is padded on its own, and
the longer one decides the sample's bucket.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deeplearn import checks, ops
from deeplearn.data.sequences import Sequences
from deeplearn.ops import Array
from deeplearn.training.batch_balance import imbalance, mean_targets
from deeplearn.training.samples import Column, Run, Samples, batch_sizes

SPARE_STEPS = 4096  # a batch ends early rather than hold this much more padding than real steps
SPARE_STEPS_IN_TRAINING = 65_536  # more, since a small batch gives a noisy step
MAX_IMBALANCE = 4  # for batches of one length. Random batches have about 1, and accuracy falls from about 10.


class Batching(NamedTuple):
    """`length` is "longest" or "shortest" in each batch, or the steps in a piece of truncated backpropagation."""

    length: str | int = "longest"
    by_length: bool = False
    most_steps: float = math.inf  # in a batch of several sequences, padding included
    rounds_all: bool = False  # whether even the longest sequence is padded, so that other data has the same shapes

    @classmethod
    def checked(cls, length: Any, by_length: bool) -> "Batching":
        if isinstance(length, str):
            return cls(checks.one_of("sequence_length", length, ("longest", "shortest")), by_length)
        return cls(checks.whole_number("sequence_length", length), by_length)

    @property
    def in_pieces(self) -> bool:
        return isinstance(self.length, int)


class Steps(NamedTuple):
    """The last item of a batch of sequences."""

    lengths: tuple[Array, ...]  # int32 (N,) for each column of sequences
    continues: bool  # whether these pieces follow on from the first N of the batch before


def rounded_up(lengths: Any, bits: int) -> Any:
    """Round up to numbers with at most `bits` significant binary digits.

    >>> rounded_up(np.array([7, 9, 17, 100]), 3)
    array([  7,  10,  20, 112])
    """
    unit = 2 ** np.maximum(np.frexp(lengths)[1] - bits, 0)
    return -(-lengths // unit) * unit


def padded_length(longest: int, inputs: int) -> int:
    """Round up a batch's length. Several `inputs` can combine into more shapes of batch, so they are rounded more.

    >>> padded_length(17, inputs=1), padded_length(17, inputs=2)
    (18, 20)
    """
    return int(rounded_up(int(longest), 4 if inputs == 1 else 3))


def _distinct(arrays: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[int]]:
    """Return the arrays without repeats, and the place of each of the given ones among those."""
    firsts = [next(i for i, other in enumerate(arrays) if np.array_equal(array, other)) for array in arrays]
    kept = sorted(set(firsts))
    return [arrays[i] for i in kept], [kept.index(i) for i in firsts]


class SequenceSamples(Samples):
    """Columns of which some hold `Sequences`. A sample is a piece, or the whole.

    Only sequences that have the same lengths in all the columns can be cut into pieces, or trimmed to the shortest.
    """

    def __init__(self, columns: Sequence[Column], batching: Batching) -> None:
        self.batching, self.is_sequence = batching, [isinstance(column.data, Sequences) for column in columns]
        sequences = [column.data for column in itertools.compress(columns, self.is_sequence)]
        self.all_lengths, self.places = _distinct([data.lengths for data in sequences])  # targets repeat an input's
        assert batching.length == "longest" or len(self.all_lengths) == 1
        self.lengths, self.columns = np.max(self.all_lengths, axis=0), columns
        self.extremes = [(int(lengths.min()), int(lengths.max())) for lengths in self.all_lengths]
        self.longest = int(self.lengths.max())
        self.piece = min(self.longest, int(batching.length)) if batching.in_pieces else self.longest
        self.piece_counts = -(-self.lengths // self.piece)
        self.first_pieces = np.cumsum(self.piece_counts) - self.piece_counts
        owners = np.repeat(np.arange(len(self.lengths)), self.piece_counts)
        offsets = (np.arange(len(owners)) - self.first_pieces[owners]) * self.piece

        def by_piece(column: Column) -> Column:
            if isinstance(column.data, Sequences):
                return Column(column.data.starts[owners] + offsets, np.int32)
            return dataclasses.replace(column, data=column.data[owners]) if batching.in_pieces else column

        super().__init__(*map(by_piece, columns))
        self.steps = [ops.to_device(data.steps) for data in sequences]
        self.piece_lengths = [
            ops.to_device(np.minimum(lengths[owners] - offsets, self.piece).astype(np.int32))
            for lengths in self.all_lengths
        ]

    def plan(self, batch_size: int, rng: np.random.Generator, shuffle: bool) -> tuple[np.ndarray, list[Run]]:
        order, _ = super().plan(batch_size, rng, shuffle)
        order = order[order < len(self.lengths)]  # of the sequences, not of their pieces
        groups = self._groups(order, batch_size, training=shuffle)
        if shuffle:
            groups = [groups[i] for i in rng.permutation(len(groups))]
        if self.batching.length == "shortest":
            trimmed = np.empty_like(self.lengths)
            for group in groups:
                trimmed[group] = self.lengths[group].min()
            self.piece_lengths[0][...] = ops.to_device(trimmed)
        batches = [batch for group in groups for batch in self._batches(group)]
        alike = itertools.groupby(batches, key=lambda batch: (len(batch[0]), batch[1]))
        return np.concatenate([pieces for pieces, _ in batches]), [Run(len(list(run)), *key) for key, run in alike]

    def _groups(self, order: np.ndarray, batch_size: int, training: bool) -> list[np.ndarray]:
        """Split the sequences into the groups that share a batch."""
        if not self.batching.by_length:
            return list(self._in_turn(order, batch_size))
        spare_steps = SPARE_STEPS_IN_TRAINING if training else SPARE_STEPS
        groups = list(self._by_length(order, batch_size, spare_steps))
        if training and self._length_tells_the_target(groups):
            mixed = self._in_turn(order, batch_size)  # these are cut up only where a few sequences are far longer
            return [part for group in mixed for part in self._by_length(group, batch_size, spare_steps)]
        return groups

    def _length_tells_the_target(self, groups: list[np.ndarray]) -> bool:
        if self.batching.length == "shortest":  # random batches would have most of their steps trimmed away
            return False
        if self.lengths.min() == self.longest:
            return False
        return any(imbalance(targets, groups) > MAX_IMBALANCE for targets in self._targets)

    @functools.cached_property
    def _targets(self) -> list[np.ndarray]:
        """A table for each column after the first input: the targets, and any further inputs but pictures."""
        return [mean_targets(column) for column in self.columns[1:] if len(column.data.shape) <= 2]

    def _in_turn(self, order: np.ndarray, batch_size: int) -> Iterator[np.ndarray]:
        """Yield groups of consecutive sequences, whatever their lengths."""
        start = 0
        while start < len(order):
            size = self._next_size(len(order) - start, batch_size)
            yield order[start : start + size]
            start += size

    def _by_length(self, order: np.ndarray, batch_size: int, spare_steps: int) -> Iterator[np.ndarray]:
        """Yield groups of similar length, from the longest sequences to the shortest."""
        coarse = rounded_up(self.lengths[order].astype(np.int64), 3)  # those that tie stay in their random order
        ranks = np.argsort(-coarse, kind="stable")
        order, coarse, start = order[ranks], coarse[ranks], 0
        while start < len(order):
            lengths = coarse[start : start + batch_size]
            padded = lengths[0] * np.arange(1, len(lengths) + 1)
            fits = (padded <= 2 * np.cumsum(lengths) + spare_steps) & (padded <= self.batching.most_steps)
            room = batch_size if self.batching.in_pieces or fits.all() else max(1, int(fits.sum()))
            size = self._next_size(len(order) - start, room)
            yield order[start : start + size]
            start += size

    def _next_size(self, left: int, room: int) -> int:
        """Return the size of the next group, chosen so that the last group is not a small one."""
        size = batch_sizes(min(left, 2 * room), room)[0]
        return min(size, room) if self.batching.in_pieces else size  # the state between pieces has that much room

    def _batches(self, group: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[tuple[int, ...], bool]]]:
        """Yield each batch of a group: its pieces, and (their padded lengths, whether they continue earlier ones)."""
        if not self.batching.in_pieces:
            choose = np.min if self.batching.length == "shortest" else np.max
            Ts = [self._padded(choose(lengths[group]), place) for place, lengths in enumerate(self.all_lengths)]
            yield group, (tuple(Ts), False)
            return
        group = group[np.argsort(-self.lengths[group], kind="stable")]  # so those that go on are always the first
        for k in range(self.piece_counts[group[0]]):
            T = self._padded(self.lengths[group[0]] - k * self.piece)
            yield self.first_pieces[group[self.piece_counts[group] > k]] + k, ((T,), k > 0)

    def _padded(self, length: int, place: int = 0) -> int:
        shortest, longest = self.extremes[place]
        if shortest == longest:  # sequences of one length are never padded
            return min(int(length), self.piece)
        rounded = padded_length(length, len(self.all_lengths))
        return rounded if self.batching.rounds_all else min(rounded, longest, self.piece)

    def take(self, rows: ops.Rows, shape: Any) -> Sequence[Array]:
        (Ts, continues), lengths = shape, [ops.take(each, rows, np.int32) for each in self.piece_lengths]
        batch = list(super().take(rows, shape))
        for column, steps, place in zip(np.flatnonzero(self.is_sequence), self.steps, self.places, strict=True):
            padded = ops.take_steps(steps, batch[column], lengths[place], Ts[place], steps.dtype)  # (F, T, N)
            batch[column] = padded[0] if steps.dtype == np.int32 else padded  # labels are (T, N)
        return (*batch, Steps(tuple(lengths[place] for place in self.places), continues))
