"""Convolution of a few small maps with many filters, as deep in a network that looks at one picture.

Their rows are too short to fill vectors. So im2col is used after all, and the vectors run along the filters.
The weights are then the largest array, and come from main memory. Each part reads its share of them from first to last.
"""

import math

import numpy as np

from deeplearn.ops.cpu.arithmetic import c_ordered, combine, copy, row_sums, zeros
from deeplearn.ops.cpu.copying import assign
from deeplearn.ops.cpu.dense import dense
from deeplearn.ops.cpu.kernel import Pointer, kernel, optional, part_count, share
from deeplearn.ops.cpu.native import given, scratch, shifted
from deeplearn.ops.cpu.panel import times_panel
from deeplearn.ops.cpu.streaming import prefetch_range
from deeplearn.ops.cpu.vector import COLUMNS, ROWS, VECTOR_BYTES, first, lanes, load, mask_of, store
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.window import Window

FEW_POSITIONS, MANY_FILTERS = 512, 48
DEPTH = 64  # rows of a panel of weights


def suits(x: np.ndarray, w: np.ndarray, y_shape: tuple[int, ...]) -> bool:
    small = y_shape[0] >= MANY_FILTERS and math.prod(y_shape[1:]) <= FEW_POSITIONS
    return small and len(x) == w.shape[2] and w.flags.c_contiguous


def conv(x: np.ndarray, w: np.ndarray, b: np.ndarray | None, window: Window) -> np.ndarray:
    patches, F, width = _im2col(x, window), w.shape[3], COLUMNS * VECTOR_BYTES // x.itemsize
    (positions, terms), blocks = patches.shape, math.ceil(F / width)
    work = patches.size * blocks * COLUMNS / 2
    parts = part_count(work, min(terms, 8, max(2, terms // (8 * positions))))
    sums = empty((parts, blocks, positions, width), x.dtype)
    _sums(patches, w, optional(b, x.dtype), sums, positions, terms, F, work=work, parts=parts)
    if parts > 1:
        _add_shares(sums, parts, sums[0].size, work=sums.size / 4)
    y = copy(sums[0].swapaxes(1, 2)).reshape(blocks * width, *window.output_size(*x.shape[1:3]), -1)
    return y[:F]


@kernel
def _sums(
    part: int, parts: int, patches: Pointer, w: Pointer, b: Pointer, sums: Pointer, positions: int, terms: int, F: int
) -> None:
    """sums[part, block of filters, position] over this part's terms. The first part's begin with the bias."""
    width, whole, panel = COLUMNS * lanes(w), mask_of(-1, w), scratch(w)
    blocks, tiles = (F + width - 1) // width, (positions + ROWS - 1) // ROWS
    sums = shifted(sums, part * blocks * positions * width)
    for some in range(blocks):
        mask = first(F - some * width if part == 0 and given(b) else 0, w)
        for p in range(positions):
            store(sums, (some * positions + p) * width, load(b, some * width, mask), whole)
    start, stop = share(part, parts, terms)
    portion = DEPTH * F // (blocks * tiles) + 1
    for k in range(start, stop, DEPTH):
        depth, ahead = min(DEPTH, stop - k), shifted(w, (k + DEPTH) * F)
        for some in range(blocks):
            for i in range(depth):
                store(panel, i * width, load(w, (k + i) * F + some * width, first(F - some * width, w)), whole)
            for p in range(0, positions, ROWS):
                prefetch_range(ahead, portion)  # a little of the next weights for each tile
                ahead = shifted(ahead, portion)
                a = shifted(patches, p * terms + k), min(ROWS, positions - p), depth, terms
                times_panel(a, panel, shifted(sums, (some * positions + p) * width), width, width, whole, True)


@kernel
def _add_shares(part: int, parts: int, sums: Pointer, count: int, size: int) -> None:
    """Add the other arrays to the first of `count`."""
    width, whole = COLUMNS * lanes(sums), mask_of(-1, sums)
    start, stop = share(part, parts, size // width)
    for at in range(start * width, stop * width, width):
        running = load(sums, at, whole)
        for other in range(1, count):
            running += load(sums, other * size + at, whole)
        store(sums, at, running, whole)


def conv_backward_weights(
    x: np.ndarray, dy: np.ndarray, w: np.ndarray, window: Window, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    dy = c_ordered(dy)
    scaled = (dy if scale == 1 else combine(dy, scale, None, 1)).reshape(len(dy), -1)  # (F, positions)
    return dense(scaled.T, _im2col(x, window).T, None).reshape(w.shape), row_sums(scaled, 1)


def _im2col(x: np.ndarray, window: Window) -> np.ndarray:
    """Return one patch in each row: (C, H, W, N) -> (Ho Wo N, h w C)."""
    (C, H, W, N), (top, bottom, left, right) = x.shape, window.padding
    padded = zeros((top + H + bottom, left + W + right, N, C), x.dtype)
    assign(padded[top : top + H, left : left + W], x.transpose(1, 2, 3, 0))
    (row, column, sample, channel), (u, v), (i, j) = padded.strides, window.dilation, window.stride
    shape = (*window.output_size(H, W), N, *window.size, C)
    patches = np.ndarray(shape, x.dtype, padded, strides=(i * row, j * column, sample, u * row, v * column, channel))
    return copy(patches).reshape(math.prod(shape[:3]), -1)
