"""Gathering a minibatch from the data, and logging steps. Data has its samples first; a batch has them last."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from deeplearn.ops.dispatch import operation
from deeplearn.ops.dispatch.devices import Array, to_device

STORED_TYPES = tuple(map(np.dtype, (np.uint8, np.int32, np.float32, np.float64)))
STEPS, POSITION, LINE = range(3)  # a clock's counters: all steps, this epoch's samples, and this epoch's steps


class Rows(NamedTuple):
    """The samples order[start : start + size]. `start` is an array, which `tally` advances after each step.

    Kernels clamp every index to its array, so they cannot read outside the data whatever `order` holds.
    """

    order: Array  # int64 (samples in an epoch,)
    start: Array  # int64 (1,)
    size: int

    @classmethod
    def of(cls, indexes: Sequence[int] | np.ndarray) -> "Rows":
        return cls(to_device(np.array(indexes, np.int64)), to_device(np.zeros(1, np.int64)), len(indexes))


def check_rows(data: Array, rows: Rows, dtype: DTypeLike) -> None:
    order, start, size = rows
    allowed = STORED_TYPES[1:] if data.dtype == np.int32 else STORED_TYPES[2:]
    if data.dtype not in STORED_TYPES or np.dtype(dtype) not in allowed:
        raise TypeError(f"Data is uint8, int32, float32 or float64, and {data.dtype} cannot be read as {dtype}.")
    if not (order.dtype == start.dtype == np.int64 and order.ndim == start.size == 1 and 0 < size <= len(order)):
        raise ValueError(f"Rows take an int64 order and start, and a size of 1 to {len(order)}; use Rows.of.")


@operation(check_rows, data="any: S ...")
def take(data: Array, rows: Rows, dtype: DTypeLike) -> Array:
    """Gather the rows as a batch, (S, ...) -> (..., N). `data` may be any view. uint8 means value/255.

    >>> take(np.array([[0, 255], [51, 102]], np.uint8), Rows.of([1]), np.float64)
    array([[0.2],
           [0.4]])
    """
    indexes = rows.order[rows.start + np.arange(rows.size, like=rows.order)]
    batch = np.moveaxis(data[indexes], 0, -1).astype(dtype, order="C")
    return batch / 255 if data.dtype == np.uint8 else batch


def _check_tally(log: Array, clock: Array, values: Sequence[Array], samples: int) -> None:
    if log.dtype != np.float64 or clock.shape != (3,) or [value.size for value in values] != [1] * log.shape[1]:
        raise ValueError(f"A step must report {log.shape[1]} single numbers, not {[value.shape for value in values]}.")


@operation(_check_tally, log="lines values", clock="int64: three")
def tally(log: Array, clock: Array, values: Sequence[Array], samples: int) -> None:
    """End a step: write its values, such as the loss, on the log's next line, and advance the clock."""
    log[clock[LINE]] = [value.item() for value in values]
    clock += (1, samples, 1)
