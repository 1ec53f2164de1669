"""Gathering batches and counting steps, by the kernels in batch.cu and tally.cu."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from deeplearn import checks
from deeplearn.ops.batch import Rows
from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu import device
from deeplearn.ops.gpu.elementwise import merged_axes
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, ceil_div, strides


def take(data: Array, rows: Rows, dtype: DTypeLike) -> Array:
    batch, reads, limits = start_batch(data, rows, dtype)
    shape, (steps,) = merged_axes(data.shape[1:], [strides(data)[1:]])
    kernels = Kernels("batch.cu", dtype, Stored=data.dtype, AXES=len(shape))
    numbers = batch.size, rows.size, limits, shape, steps
    kernels.launch("take", ceil_div(batch.size, THREADS), THREADS, reads, (batch,), numbers)
    return batch


def start_batch(data: Array, rows: Rows, dtype: DTypeLike) -> tuple[Array, tuple[Array, ...], np.ndarray]:
    """Return an empty batch, and the arrays and the limits by which a kernel finds its samples."""
    device.batch_size.set(max(device.batch_size.get(), rows.size))
    limits = np.array([len(rows.order), len(data), strides(data)[0]], np.int64)
    order = rows.order if rows.order.flags.c_contiguous else rows.order.copy()
    return empty((*data.shape[1:], rows.size), dtype), (data, order, rows.start), limits


def tally(log: Array, clock: Array, values: Sequence[Array], samples: int) -> None:
    if not (log.flags.c_contiguous and clock.flags.c_contiguous):
        raise ValueError("tally: the log and the clock change in place, so they must be C-ordered.")
    is_double = np.array([checks.float_dtype(value.dtype) == np.float64 for value in values], np.int32)
    kernels = Kernels("tally.cu", log.dtype, VALUES=len(values))
    kernels.launch("tally", 1, 1, (list(values),), (log, clock), (is_double, len(log), samples))
