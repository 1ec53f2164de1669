"""Calling a loss that a user wrote or edited. Like an own layer, it gets NumPy copies, and its results are checked."""

import copy

import numpy as np

from deeplearn import ops
from deeplearn.layers import Context, Output
from deeplearn.network.own_code import checked, on_host, to_host
from deeplearn.ops import Array


def loss(layer: Output, y: Array, t: Array, ctx: Context) -> list[Array]:
    """Return the loss, dy, and whatever else the layer reports."""
    with on_host(layer, ctx):
        is_padded = y.ndim == 3 and ctx.lengths is not None and ctx.lengths.min() < y.shape[1]
        results = (_loss_without_padding if is_padded else _loss)(layer, to_host(y), to_host(t), ctx)
    return [ops.to_device(np.asarray(result, y.dtype), copy=True) for result in results]


def _loss(layer: Output, y: np.ndarray, t: np.ndarray, ctx: Context) -> list[np.ndarray]:
    result = layer.loss(y.copy(), t.copy(), ctx)
    value, dy = layer.checked_pair(result[:2] if isinstance(result, tuple) else result, "loss", "loss, dy")
    method = f"{type(layer).__name__}.loss"
    value, *reported = (checked(method, "a loss", number, (), y.dtype) for number in (value, *result[2:]))
    return [value, checked(method, "dy", dy, y.shape, y.dtype), *reported]


def _loss_without_padding(layer: Output, y: np.ndarray, t: np.ndarray, ctx: Context) -> list[np.ndarray]:
    """Return the results of a loss on padded sequences, with the padding left out.

    A loss that is not changed by other padding masks it itself, and gets the whole batch. Any other gets the sequences
    of each length apart, with their padding cut off, and its results are averaged over the sequences.
    """
    lengths, (_, T, N) = np.asarray(ctx.lengths), y.shape
    is_real = np.arange(T + 1)[:, None] < lengths  # (T + 1, N)
    longer_y, longer_t = (np.concatenate([a, a[..., -1:, :]], axis=-2) for a in (y, t))
    with np.errstate(all="ignore"):
        value, dy, *reported = _loss(layer, y, t, ctx)
        other_value, other_dy, *_ = _loss(layer, np.where(is_real, longer_y, longer_y / 2 + 0.3), longer_t, ctx)
    if np.isclose(value, other_value, rtol=1e-6, atol=0) and not other_dy[:, ~is_real].any():
        return [value, np.where(is_real[:T], dy, 0), *reported]

    dy, totals = np.zeros_like(y), np.zeros(1 + len(reported))
    for length in np.unique(lengths):
        group, part_ctx = lengths == length, copy.copy(ctx)
        part_ctx.lengths, share = lengths[group], group.sum() / N
        value, part_dy, *reported = _loss(layer, y[:, :length, group], t[..., :length, group], part_ctx)
        totals += share * np.array([value, *reported])
        dy[:, :length, group] = share * part_dy
    return [totals[0], dy, *totals[1:]]
