"""Calling a loss that a user wrote or edited. Like an own layer, it gets NumPy copies, and its results are checked."""

import copy

import numpy as np

from deeplearn.layers import Context, Output
from deeplearn.network import own_call
from deeplearn.network.own_code import checked
from deeplearn.ops import Array


def loss(layer: Output, y: Array, t: Array, ctx: Context) -> list[Array]:
    """Return the loss, dy, and whatever else the layer reports."""

    def checked_loss(ctx: Context, y: np.ndarray, t: np.ndarray) -> tuple[list[np.ndarray], None]:
        is_padded = y.ndim == 3 and ctx.lengths is not None and ctx.lengths.min() < y.shape[1]
        results = (_loss_without_padding if is_padded else _loss)(layer, y, t, ctx)
        return [np.asarray(result, y.dtype) for result in results], None

    return own_call.call(layer, ctx, checked_loss, y, t)[0]


def _loss(layer: Output, y: np.ndarray, t: np.ndarray, ctx: Context) -> list[np.ndarray]:
    """Call the loss on arrays that it may overwrite. A layer without targets has zeros for them, and gets None."""
    result = layer.loss(y, t if layer.takes_targets else None, ctx)
    value, dy = layer.checked_pair(result[:2] if isinstance(result, tuple) else result, "loss", "loss, dy")
    method, measures = f"{type(layer).__name__}.loss", result[2:]
    if len(measures) != layer.reports or any(isinstance(measure, dict) for measure in measures):
        names = tuple(layer.measure_names)
        raise TypeError(
            f"{method} must return loss, dy and then one number for each of its measure_names, which are {names}. "
            'To report the accuracy, set measure_names = ("accuracy",) in the class, and `return loss, dy, accuracy`.'
        )
    return [
        checked(method, "a loss", value, (), y.dtype),
        checked(method, "dy", dy, y.shape, y.dtype),
        *(checked(method, "a measure", measure, (), y.dtype) for measure in measures),
    ]


def _loss_without_padding(layer: Output, y: np.ndarray, t: np.ndarray, ctx: Context) -> list[np.ndarray]:
    """Call the loss on the sequences of each length apart, with their padding cut off, and average the results.

    Each group counts by its number of sequences, or by its number of steps if the layer `averages_steps`.
    """
    lengths = np.asarray(ctx.lengths)
    counts = lengths if layer.averages_steps else np.ones_like(lengths)
    dy, totals = np.zeros_like(y), np.zeros(1 + layer.reports)
    for length in np.unique(lengths):
        group, part_ctx = lengths == length, copy.copy(ctx)
        part_ctx.set_lengths([y], [lengths[group]])
        share = counts[group].sum() / counts.sum()
        value, part_dy, *reported = _loss(layer, y[:, :length, group], t[..., :length, group], part_ctx)
        totals += share * np.array([value, *reported])
        dy[:, :length, group] = share * part_dy
    return [totals[0], dy, *totals[1:]]
