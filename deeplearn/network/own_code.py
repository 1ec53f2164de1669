"""Calling a layer or a loss that a user wrote or edited.

It gets NumPy copies on any device, so it cannot overwrite other layers' arrays.
What it returns is checked before a kernel sees it.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import Context, Layer, Output
from deeplearn.layers.context import Wanted
from deeplearn.ops import Array


class WrongShape(ValueError):
    """A gradient does not have the shape of its array. `gradcheck` reads the fields."""

    name: str
    given: np.ndarray
    wanted: tuple[int, ...]


def forward(layer: Layer, x: Any, ctx: Context) -> tuple[Any, Any]:
    inputs = x if isinstance(x, tuple) else (x,)
    ctx.wanted = Wanted()  # so that a built-in backward, called through super(), leaves nothing out
    with _on_host(layer, ctx):
        y, saved = layer.checked_pair(layer.forward(_to_host(x), ctx), "forward", "y, saved")
    dtype = inputs[0].dtype
    outputs = tuple(ops.to_device(np.asarray(part, dtype), copy=True) for part in (y if isinstance(y, tuple) else [y]))
    if ctx.lengths is not None:
        _require_every_step(layer, inputs, outputs)
    learnt = [name for name in layer.parameter_names if ctx.updates_weights and layer.factors_of(name)[0] > 0]
    return outputs, (saved, [part.shape for part in inputs], [part.shape for part in outputs], dtype, learnt)


def backward(layer: Layer, noted: Any, dy: list[Array | None]) -> tuple[Any, dict[str, Array]]:
    saved, x_shapes, y_shapes, dtype, learnt = noted
    given = [np.zeros(shape, dtype) if d is None else _to_host(d) for d, shape in zip(dy, y_shapes, strict=True)]
    with _on_host(layer):
        result = layer.backward(saved, tuple(given) if len(given) > 1 else given[0])
    dx, gradients = layer.checked_pair(result, "backward", "dx, {name: gradient}")
    method = f"{type(layer).__name__}.backward"
    parts = dx if isinstance(dx, tuple | list) else [dx]
    if not isinstance(gradients, dict) or len(parts) != len(x_shapes):
        dxs = "dx" if len(x_shapes) == 1 else f"a tuple of {len(x_shapes)} dx"
        raise TypeError(f"{method} must return {dxs} and a dictionary of gradients, which is {{}} if there are none.")
    for name in gradients:
        if name not in layer.parameter_names:
            known = layer.parameter_names
            fix = checks.suggestion(name, known) if known else f"Add a method setup that returns {{{name!r}: array}}."
            raise ValueError(f"{method} gave a gradient for {name!r}, which is not one of its parameters. {fix}")
    dx = tuple(
        None if part is None else _checked(method, "dx", part, shape, dtype)
        for part, shape in zip(parts, x_shapes, strict=True)
    )
    for name in learnt:
        if gradients.get(name) is None:
            raise ValueError(
                f"{method} gave no gradient for its parameter {name!r}, so training would never change it. Return "
                f"dx, {{{name!r}: gradient}}, with zeros if it was not used. If it is not to be learnt, make it state: "
                "let setup return (parameters, state)."
            )
    return dx, {
        name: _checked(method, f"a gradient for {name!r}", gradient, getattr(layer, name).shape, dtype, name)
        for name, gradient in gradients.items()
        if gradient is not None
    }


def loss(layer: Output, y: Array, t: Array, ctx: Context) -> list[Array]:
    """Return the loss, dy, and whatever else the layer reports."""
    with _on_host(layer, ctx):
        is_padded = y.ndim == 3 and ctx.lengths is not None and ctx.lengths.min() < y.shape[1]
        results = (_loss_without_padding if is_padded else _loss)(layer, _to_host(y), _to_host(t), ctx)
    return [ops.to_device(np.asarray(result, y.dtype), copy=True) for result in results]


def _loss(layer: Output, y: np.ndarray, t: np.ndarray, ctx: Context) -> list[np.ndarray]:
    result = layer.loss(y.copy(), t.copy(), ctx)
    value, dy = layer.checked_pair(result[:2] if isinstance(result, tuple) else result, "loss", "loss, dy")
    method = f"{type(layer).__name__}.loss"
    value, *reported = (_checked(method, "a loss", number, (), y.dtype) for number in (value, *result[2:]))
    return [value, _checked(method, "dy", dy, y.shape, y.dtype), *reported]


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


def _require_every_step(layer: Layer, inputs: tuple[Array, ...], outputs: tuple[Array, ...]) -> None:
    """Building probes this too, but a layer may drop steps only from longer sequences than those of the probe."""
    T = next((x.shape[1] for x in inputs if x.ndim == 3), None)
    for y in outputs:
        if T and y.ndim == 3 and y.shape[1] != T:
            raise ValueError(
                f"{type(layer).__name__}.forward turned {T} steps into {y.shape[1]}. It must keep every step, or give "
                "features (F, N)."
            )


def _checked(method: str, what: str, array: Any, shape: tuple[int, ...], dtype: np.dtype, name: str = "") -> Array:
    if np.shape(array) != shape and not (np.ndim(array) == 0 and shape == (1,)):
        error = WrongShape(
            f"{method} gave {what} of shape {np.shape(array)}, but it must have the shape {shape}. "
            "Look for a missing sum or transpose; the batch axis is last."
        )
        error.name, error.given, error.wanted = name or what, np.asarray(array), shape
        raise error
    return ops.to_device(np.asarray(array, dtype).reshape(shape), copy=True)


def _to_host(x: Any) -> Any:
    return tuple(map(_to_host, x)) if isinstance(x, tuple) else ops.to_numpy(x, copy=True)


@contextlib.contextmanager
def _on_host(layer: Layer, ctx: Context | None = None) -> Iterator[None]:
    """Within the block, the layer's arrays and the context's are NumPy's."""
    if ops.current_device() != "gpu":
        yield
        return
    on_device = layer.arrays()
    vars(layer).update({name: ops.to_numpy(array) for name, array in on_device.items()})
    _move_context(ctx, layer, ops.to_numpy)
    try:
        with ops.using("cpu"):
            yield
    finally:
        vars(layer).update(on_device)
        _move_context(ctx, layer, ops.to_device)


def _move_context(ctx: Context | None, layer: Layer, move: Any) -> None:
    if ctx is not None:
        ctx.lengths = None if ctx.lengths is None else move(ops.to_numpy(ctx.lengths))
        for state in (ctx.state, ctx.first_state):
            state.update({key: move(ops.to_numpy(array)) for key, array in state.items() if key[0] == id(layer)})
