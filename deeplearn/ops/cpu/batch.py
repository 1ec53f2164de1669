"""Gathering a batch: rows of the data are transposed into columns, one square tile at a time."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from deeplearn.ops.batch import LINE, POSITION, STEPS, Rows
from deeplearn.ops.cpu.kernel import Pointer, Strided, aligned, block, column_blocks, kernel, part_count, steps
from deeplearn.ops.cpu.native import inner, scratch, shifted
from deeplearn.ops.cpu.vector import lanes, prefetch, transpose_square
from deeplearn.ops.dispatch.memory import empty

SAMPLES_AT_A_TIME = 512


@inner
def sample_at(order: Pointer, order_length: int, position: int, samples: int) -> int:
    """Return order[position], with both indexes clamped to their arrays."""
    return min(max(order[min(max(position, 0), order_length - 1)], 0), samples - 1)


def take(data: np.ndarray, rows: Rows, dtype: DTypeLike) -> np.ndarray:
    data = aligned(data)
    y = empty((*data.shape[1:], rows.size), dtype)
    source = Strided(data), len(data), steps(data)[0], rows.order, len(rows.order), rows.start, rows.size
    size = y.size // rows.size
    inner_axes = sorted(range(1, data.ndim), key=lambda axis: -data.strides[axis])
    if y.dtype != np.int32 and size > 1 and rows.size > 2 and data.transpose(0, *inner_axes)[0].flags.c_contiguous:
        places = _offsets(
            tuple(data.shape[axis] for axis in inner_axes), tuple(steps(y)[axis - 1] for axis in inner_axes)
        )
        # Cut the work as the next kernel will: a table by its samples, and images by their rows.
        by_samples = column_blocks(part_count(y.size / 2), rows.size, 128) if data.ndim == 2 else 1
        parts = part_count(y.size / 2, by_samples * max(1, size // 64))
        _take_rows(*source, y, places, size, data.itemsize, by_samples, work=y.size / 2, parts=parts)
    else:
        places = _offsets(data.shape[1:], tuple(steps(data)[1:]))
        _take_numbers(
            *source, y, places, size, data.dtype == np.uint8, work=4 * y.size, parts=part_count(4 * y.size, size)
        )
    return y


@functools.lru_cache(64)
def _offsets(shape: tuple[int, ...], distances: tuple[int, ...]) -> np.ndarray:
    """Return the offset of each entry, in C order, of an array with this shape and these strides."""
    offsets = np.zeros(1, np.int64)
    for length, distance in zip(shape, distances, strict=True):
        offsets = (offsets[:, None] + distance * np.arange(length)).ravel()
    return offsets


@kernel
def _take_rows(
    part: int,
    parts: int,
    data: Pointer,
    samples: int,
    step: int,
    order: Pointer,
    order_length: int,
    start: Pointer,
    N: int,
    y: Pointer,
    places: Pointer,
    size: int,
    itemsize: int,
    across: int,
) -> None:
    """Each sample is one run of memory, whose number k goes to y[places[k] + n]."""
    L, starts = lanes(y), scratch(0)
    left, right, first, end = block(part, parts, across, (size + L - 1) // L, N, 64)
    left, right = left * L, min(right * L, size)
    for n in range(first, end, L):
        count = min(L, end - n)
        for i in range(min(2 * L, N - n)):
            starts[i] = step * sample_at(order, order_length, start[0] + n + i, samples)
            if i >= L or n == first:  # the next samples are far apart in memory, so prefetch them
                for k in range(left, min(right, left + 256) + 64 // itemsize - 1, 64 // itemsize):
                    prefetch(data, starts[i] + k)
        for k in range(left, right, L):
            transpose_square(data, starts, k, count, min(L, right - k), y, n, shifted(places, k))


@kernel
def _take_numbers(
    part: int,
    parts: int,
    data: Pointer,
    samples: int,
    step: int,
    order: Pointer,
    order_length: int,
    start: Pointer,
    N: int,
    y: Pointer,
    places: Pointer,
    size: int,
    pixels: int,
) -> None:
    """Gather from any layout. Number k of a sample lies at the offset places[k] from its first."""
    starts = scratch(0)
    _, _, left, right = block(part, parts, parts, 1, size, 1)
    for n in range(0, N, SAMPLES_AT_A_TIME):
        count = min(SAMPLES_AT_A_TIME, N - n)
        for i in range(count):
            starts[i] = step * sample_at(order, order_length, start[0] + n + i, samples)
        for k in range(left, right):
            for i in range(count):
                value = data[starts[i] + places[k]]
                y[k * N + n + i] = value / 255 if pixels else value


def tally(log: np.ndarray, clock: np.ndarray, values: Sequence[np.ndarray], samples: int) -> None:
    for column, value in enumerate(values):
        _tally(log, *log.shape, clock, np.asarray(value), column, int(samples), work=0, changes=[log, clock])


@kernel
def _tally(
    part: int,
    parts: int,
    log: Pointer,
    lines: int,
    columns: int,
    clock: Pointer,
    value: Pointer,
    column: int,
    samples: int,
) -> None:
    if 0 <= clock[LINE] < lines:
        log[clock[LINE] * columns + column] = value[0]
    if column == columns - 1:
        clock[STEPS] += 1
        clock[POSITION] += samples
        clock[LINE] += 1
