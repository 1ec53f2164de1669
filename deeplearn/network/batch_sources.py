"""Where batches come from when they are made in Python: a user's iterable or function, or rows of the data.

A batch here is a pair (x, targets) as users write it, with the samples first. batch_stream.py checks each one.
"""

import collections
import copy
import inspect
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.data import as_folder
from deeplearn.data.columns import column_names
from deeplearn.data.sampling import picked
from deeplearn.data.scale import as_floats
from deeplearn.data.sequences import Sequences
from deeplearn.network.data import Data
from deeplearn.network.graph import Graph
from deeplearn.training import Column, Samples
from deeplearn.training.sequence_samples import Batching

Pair = tuple[Any, Any]
END = object()  # of a pass


def holds_batches(x: Any, takes_targets: bool) -> bool:
    """Whether x is a function or an iterable of batches, and not data such as an array, a folder or a list of rows."""
    if isinstance(x, Sequence):
        return bool(x) and _is_pair(x[0]) and not np.isscalar(x[0][0]) and (takes_targets or x[0][1] is None)
    is_data = isinstance(x, Mapping) or hasattr(x, "__array__")
    return not is_data and (callable(x) or isinstance(x, Iterable))


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2


def is_one_batch(item: Any) -> bool:
    """Whether this is one pair (x, targets). A list of two tuples is two batches."""
    return _is_pair(item) and not (isinstance(item, list) and all(isinstance(part, tuple) for part in item))


def checked_pair(batch: Any, which: str, takes_targets: bool = True) -> Pair:
    if not takes_targets and not (_is_pair(batch) and batch[1] is None):
        return batch, None
    if not _is_pair(batch):
        found = f"{len(batch)} items" if isinstance(batch, list | tuple) else f"the type {type(batch).__name__}"
        raise TypeError(f"{which} must be a pair (x, targets), but it has {found}.")
    x, targets = batch
    if (np.isscalar(targets) or getattr(targets, "ndim", 1) == 0) and not isinstance(x, str):
        raise ValueError(
            f"{which} has the single target {targets}, so it seems to be one sample. A batch holds several, with the "
            "samples first. Gather all the samples into two arrays, and call dl.train(net, x, targets)."
        )
    return x, targets


def all_samples(batches: Any, takes_targets: bool) -> Pair | None:
    """Return the data behind what `dl.batches` has made, or None for any other batches."""
    if not hasattr(batches, "all_samples"):
        return None
    data = batches.all_samples()
    return checked_pair(data if len(data) > 1 else data[0], "Each batch", takes_targets)


class BatchSource(ABC):
    in_passes = True  # whether each epoch is one pass over the same data
    has_memory = True  # whether an epoch's batches may depend on those of the epochs before

    @abstractmethod
    def start_epoch(self, rng: np.random.Generator) -> int | None:
        """Return the epoch's number of batches, or None if only its end will tell."""

    @abstractmethod
    def next_batch(self) -> Pair | None:
        """Return the next batch, or None at the end of the epoch."""


class GivenBatches(BatchSource):
    """The batches of an iterable, or of a function that returns one batch or an iterable of them.

    An epoch is one pass over the iterable. With `steps_per_epoch`, the batches are an endless stream instead: each
    epoch goes on where the last one stopped, and an iterable starts again when it has run out.
    """

    def __init__(
        self, given: Any, seed: int, steps: int | None, steps_per_epoch: int | None, takes_targets: bool
    ) -> None:
        self.given, self.steps_per_epoch, self.takes_targets = given, steps_per_epoch, takes_targets
        self.arguments = {} if isinstance(given, Iterable) else _arguments_of(given, np.random.default_rng([seed, 3]))
        self.ahead: collections.deque[Pair] = collections.deque()  # read, but not yet handed out
        self.read_in_all = 0
        # A class of the user's may start again in its __iter__. A generator, zip or map cannot.
        self.has_one_pass = isinstance(given, Iterator) and not inspect.isfunction(type(given).__iter__)
        self.is_endless = False
        self._start_pass()
        if self.is_endless and not (steps or steps_per_epoch):
            raise ValueError(
                "The function returns one batch at each call, so dl.train cannot tell how long to train. "
                "Add steps=1000, or steps_per_epoch=100 with epochs=10."
            )
        self.in_passes = not (steps_per_epoch or (steps and self.has_one_pass))

    def start_epoch(self, rng: np.random.Generator) -> int | None:
        if not self.in_passes:
            return self.steps_per_epoch
        if not (self.ahead or self._read()):
            self._start_pass()
        return None if self.length is None else self.length - self.read_in_pass + len(self.ahead)

    def next_batch(self) -> Pair | None:
        if self.ahead or self._read():
            return self.ahead.popleft()
        if self.in_passes:
            return None
        if self.has_one_pass:
            raise ValueError(
                f"The batches ran out after {self.read_in_all:,} steps, before the end of the run. Ask for fewer "
                "steps, or pass a function that makes the generator anew, as in dl.train(net, lambda: generate())."
            )
        self._start_pass()
        return self.next_batch()

    def preview(self) -> Iterator[Pair]:
        """Yield the batches of the first pass for as long as they are asked for. Training still gets them all."""
        while self._read():
            self.ahead[-1] = copy.deepcopy(self.ahead[-1])  # a generator may fill the same arrays again
            yield self.ahead[-1]

    def _start_pass(self) -> None:
        batches = self.given if isinstance(self.given, Iterable) else self._call()
        if batches is not self.given and is_one_batch(batches):
            self.is_endless = self.has_one_pass = True
            batches = itertools.chain([batches], (self._call() for _ in itertools.count()))
        if not isinstance(batches, Iterable) or hasattr(batches, "__array__"):
            raise TypeError(
                f"The function must return one batch (x, {'targets' if self.takes_targets else None}) or an iterable "
                "of batches, but it returned "
                f"{batches!r:.60}."
            )
        self.length, self.read_in_pass = _length_of(batches), 0
        self.iterator = iter(batches)

    def _call(self) -> Any:
        return self.given(**self.arguments)

    def _read(self) -> bool:
        """Read one more batch of this pass, and return whether there was one."""
        batch = next(self.iterator, END)
        if batch is not END:
            self.read_in_all += 1
            self.read_in_pass += 1
            self.ahead.append(checked_pair(batch, f"Batch {self.read_in_all:,}", self.takes_targets))
            if self.length is not None and self.read_in_pass > self.length:
                raise ValueError(f"len(batches) is {self.length:,}, but there are more batches. Correct its __len__.")
            return True
        self.iterator = iter(())
        if not self.read_in_pass:
            when = f" after the first {self.read_in_all:,}" if self.read_in_all else ""
            raise ValueError(
                f"There are no batches{when}. A generator can be read only once, so make a new one for each pass: "
                "give dl.train a function that does, or a list."
            )
        if self.length is not None and self.read_in_pass < self.length:
            raise ValueError(
                f"len(batches) is {self.length:,}, but there were only {self.read_in_pass:,}. Correct its __len__."
            )
        return False


def _length_of(batches: Any) -> int | None:
    try:
        return len(batches) if isinstance(batches, Sized) else None
    except TypeError:  # as from a loader whose data set has no length
        return None


def _arguments_of(function: Any, rng: np.random.Generator) -> dict[str, Any]:
    """A function of batches takes nothing, or the run's random number generator as `rng`."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a function that is not written in Python may have none
        return {}
    arguments = {"rng": rng} if "rng" in signature.parameters else {}
    if arguments and signature.parameters["rng"].default not in (inspect.Parameter.empty, None):
        arguments = {}  # it has a generator of its own
    try:
        signature.bind(**arguments)
    except TypeError:
        raise TypeError(
            f"A function of batches is called with no arguments, or with only rng, but this one takes {signature}. "
            "Wrap it, as in lambda: get_batch('train')."
        ) from None
    return arguments


class RowsOfData(BatchSource):
    """The batches that dl.train cuts from x and the targets, for a user's `augment` function."""

    has_memory = False

    def __init__(self, given: Pair, data: Data, batch_size: int, shuffle: bool, batching: Batching) -> None:
        self.given, self.data, self.batch_size, self.shuffle = with_arrays(given, data), data, batch_size, shuffle
        with ops.using("numpy"):  # these samples only plan the batches
            numbers = Column(np.arange(data.length, dtype=np.int32), np.int32)
            self.samples = data.samples(batching) if data.sequences else Samples(numbers)

    def start_epoch(self, rng: np.random.Generator) -> int:
        order, runs = self.samples.plan(self.batch_size, rng, self.shuffle)
        sizes = [run.size for run in runs for _ in range(run.batches)]
        self.rows = iter(np.split(order, np.cumsum(sizes[:-1], dtype=int)))
        return len(sizes)

    def next_batch(self) -> Pair | None:
        rows = next(self.rows, None)
        return None if rows is None else rows_to_augment(self.given, self.data, rows)


def given_columns(graph: Graph, data: Data) -> Data:
    """Return the data without the columns of outputs that take no targets, for which users give nothing."""
    return data._replace(targets={name: data.targets[name] for name in graph.supervised})


def with_arrays(given: Pair, data: Data) -> Pair:
    """Return the pair with arrays for its lists, unless they hold sequences, and with a folder's labels as targets."""

    def as_array(part: Any, column: Column) -> Any:
        if not isinstance(part, list | tuple) or isinstance(column.data, Sequences) or _are_files(part, column):
            return part
        if column_names(part[0]):  # rows that are matched by name
            return part
        return checks.numeric_array("x", part) if len(column.data.shape) == 4 else np.asarray(part)

    x, targets = given
    if targets is None and data.targets and _are_files(x, data.columns[0]) and (folder := as_folder(x)) is not None:
        targets = folder.labels
    return _for_each_part((x, targets), data, as_array)


def rows_to_augment(given: Pair, data: Data, rows: np.ndarray) -> Pair:
    """Return a copy of these samples. `data` is `given` after its checks. Pixels become floats from 0 to 1."""

    def rows_of(part: Any, column: Column) -> Any:
        if data.is_one_sequence:
            return copy.deepcopy(part)
        if _are_files(part, column):
            return as_floats(column.data[rows], column.dtype)
        if getattr(column.data, "dtype", None) == np.uint8 and isinstance(part, np.ndarray):
            return as_floats(part[rows], column.dtype)
        chosen = picked(part, rows)
        return copy.deepcopy(chosen) if isinstance(chosen, list) or np.asarray(chosen).dtype == object else chosen

    return _for_each_part(given, data, rows_of)


def _are_files(part: Any, column: Column) -> bool:
    return len(column.data.shape) == 4 and not isinstance(part, np.ndarray) and as_folder(part) is not None


def _for_each_part(given: Pair, data: Data, change: Any) -> Pair:
    """Apply change(part, its column) to the data of each input layer and of each output layer."""

    def changed(parts: Any, columns: dict[str, Column]) -> Any:
        if isinstance(parts, Mapping):
            return {name: change(part, columns[name]) if name in columns else part for name, part in parts.items()}
        if len(columns) == 1:
            return change(parts, *columns.values())
        return tuple(map(change, parts, columns.values())) if columns else parts

    inputs = {name: columns[0] for name, columns in data.inputs.items()}
    return changed(given[0], inputs), changed(given[1], data.targets)
