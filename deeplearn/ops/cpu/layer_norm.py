"""Layer normalisation, with a lane for each column. One wide vector of columns is copied to a workspace at a time.

The rows of x often lie a power of two apart, so that they would push each other out of the cache between the passes.
"""

import math
from typing import Any

import numpy as np

from deeplearn.ops.cpu.arithmetic import sum_of_rows
from deeplearn.ops.cpu.kernel import Pointer, Workspace, block, kernel, part_count
from deeplearn.ops.cpu.native import inner, shifted
from deeplearn.ops.cpu.streaming import prefetch_range
from deeplearn.ops.cpu.vector import COLUMNS, VECTOR_BYTES, first, full, lanes, load, mask_of, sqrt, store, total, where
from deeplearn.ops.dispatch.memory import empty

MAX_PARTIAL_SUMS = 8
AHEAD = 8  # rows


def layer_norm(x: np.ndarray, scale: np.ndarray, offset: np.ndarray, epsilon: float) -> np.ndarray:
    y, F, width, work = empty(x.shape, x.dtype), len(x), COLUMNS * VECTOR_BYTES // x.itemsize, x.size / 2
    room, parts = Workspace.of(F * width, x.dtype), part_count(work, math.ceil(x.size / F / width))
    _layer_norm(x, scale, offset, float(epsilon), y, room, F, x.size // F, work=work, parts=parts)
    return y


@inner
def _centre(x: Pointer, centred: Pointer, F: int, columns: int, epsilon: float, mask: Any) -> Any:
    """Write x - mean for one vector of columns, and return 1 / sqrt(var + epsilon). Lanes outside the mask get 0."""
    width, whole = COLUMNS * lanes(x), mask_of(-1, x)
    sums = squares = full(0, x, mask)
    for f in range(F):
        prefetch_range(shifted(x, (f + AHEAD) * columns), width)
        value = load(x, f * columns, mask)
        store(centred, f * width, value, whole)
        sums += value
    mean = sums / F
    for f in range(F):
        value = load(centred, f * width, whole) - mean
        store(centred, f * width, value, whole)
        squares += value * value
    return where(mask, 1 / sqrt(squares / F + epsilon), 0)


@kernel
def _layer_norm(
    part: int,
    parts: int,
    x: Pointer,
    scale: Pointer,
    offset: Pointer,
    epsilon: float,
    y: Pointer,
    centred: Pointer,
    F: int,
    columns: int,
) -> None:
    width, whole = COLUMNS * lanes(x), mask_of(-1, x)
    _, _, left, right = block(part, parts, parts, 1, columns, width)
    for n in range(left, right, width):
        mask = first(right - n, x)
        inverse_std = _centre(shifted(x, n), centred, F, columns, epsilon, mask)
        for f in range(F):
            prefetch_range(shifted(y, (f + AHEAD) * columns + n), width)
            xhat = load(centred, f * width, whole) * inverse_std
            store(y, f * columns + n, scale[f] * xhat + offset[f], mask)


def layer_norm_backward(
    x: np.ndarray, dy: np.ndarray, scale: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    dx, F, width = empty(x.shape, x.dtype), len(x), COLUMNS * VECTOR_BYTES // x.itemsize
    parts = part_count(x.size, min(math.ceil(x.size / F / width), MAX_PARTIAL_SUMS))
    sums, room = empty((parts, 2, F), x.dtype), Workspace.of(2 * F * width, x.dtype)
    _backward(x, dy, scale, float(epsilon), dx, sums, room, F, x.size // F, work=x.size, parts=parts)
    dscale, doffset = sum_of_rows(sums) if parts > 1 else sums[0]
    return dx, dscale, doffset


@kernel
def _backward(
    part: int,
    parts: int,
    x: Pointer,
    dy: Pointer,
    scale: Pointer,
    epsilon: float,
    dx: Pointer,
    sums: Pointer,
    centred: Pointer,
    F: int,
    columns: int,
) -> None:
    """`sums` receives each part's share of dscale and of doffset."""
    width, whole = COLUMNS * lanes(x), mask_of(-1, x)
    dscale, doffset, dxhats = (
        shifted(sums, 2 * part * F),
        shifted(sums, (2 * part + 1) * F),
        shifted(centred, F * width),
    )
    for f in range(F):
        dscale[f] = doffset[f] = 0
    _, _, left, right = block(part, parts, parts, 1, columns, width)
    for n in range(left, right, width):
        mask = first(right - n, x)
        inverse_std = _centre(shifted(x, n), centred, F, columns, epsilon, mask)
        sum_dxhat = sum_dxhat_xhat = full(0, x, mask)
        for f in range(F):
            prefetch_range(shifted(dy, (f + AHEAD) * columns + n), width)
            gradient = load(dy, f * columns + n, mask)
            product = gradient * (load(centred, f * width, whole) * inverse_std)
            dscale[f] += total(product)
            doffset[f] += total(gradient)
            store(dxhats, f * width, scale[f] * gradient, whole)
            sum_dxhat += scale[f] * gradient
            sum_dxhat_xhat += scale[f] * product
        mean_dxhat, mean_dxhat_xhat = sum_dxhat / F, sum_dxhat_xhat / F
        for f in range(F):
            prefetch_range(shifted(dx, (f + AHEAD) * columns + n), width)
            xhat, dxhat = load(centred, f * width, whole) * inverse_std, load(dxhats, f * width, whole)
            store(dx, f * columns + n, (dxhat - mean_dxhat - xhat * mean_dxhat_xhat) * inverse_std, mask)
