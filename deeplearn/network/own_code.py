"""Calling a layer that a user wrote or edited.

It gets NumPy copies on any device, so it cannot overwrite other layers' arrays.
What it returns is checked before a kernel sees it.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import Context, Layer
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
    with on_host(layer, ctx):
        y, saved = layer.checked_pair(layer.forward(to_host(x), ctx), "forward", "y, saved")
    dtype = inputs[0].dtype
    outputs = tuple(ops.to_device(np.asarray(part, dtype), copy=True) for part in (y if isinstance(y, tuple) else [y]))
    if ctx.lengths is not None:
        _require_every_step(layer, inputs, outputs)
    learnt = [name for name in layer.parameter_names if ctx.updates_weights and layer.factors_of(name)[0] > 0]
    return outputs, (saved, [part.shape for part in inputs], [part.shape for part in outputs], dtype, learnt)


def backward(layer: Layer, noted: Any, dy: list[Array | None]) -> tuple[Any, dict[str, Array]]:
    saved, x_shapes, y_shapes, dtype, learnt = noted
    given = [np.zeros(shape, dtype) if d is None else to_host(d) for d, shape in zip(dy, y_shapes, strict=True)]
    with on_host(layer):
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
        None if part is None else checked(method, "dx", part, shape, dtype)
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
        name: checked(method, f"a gradient for {name!r}", gradient, getattr(layer, name).shape, dtype, name)
        for name, gradient in gradients.items()
        if gradient is not None
    }


def _require_every_step(layer: Layer, inputs: tuple[Array, ...], outputs: tuple[Array, ...]) -> None:
    """Building probes this too, but a layer may drop steps only from longer sequences than those of the probe."""
    T = next((x.shape[1] for x in inputs if x.ndim == 3), None)
    for y in outputs:
        if T and y.ndim == 3 and y.shape[1] != T:
            raise ValueError(
                f"{type(layer).__name__}.forward turned {T} steps into {y.shape[1]}. It must keep every step, or give "
                "features (F, N)."
            )


def checked(method: str, what: str, array: Any, shape: tuple[int, ...], dtype: np.dtype, name: str = "") -> Array:
    if np.shape(array) != shape and not (np.ndim(array) == 0 and shape == (1,)):
        error = WrongShape(
            f"{method} gave {what} of shape {np.shape(array)}, but it must have the shape {shape}. "
            "Look for a missing sum or transpose; the batch axis is last."
        )
        error.name, error.given, error.wanted = name or what, np.asarray(array), shape
        raise error
    return ops.to_device(np.asarray(array, dtype).reshape(shape), copy=True)


def to_host(x: Any) -> Any:
    return tuple(map(to_host, x)) if isinstance(x, tuple) else ops.to_numpy(x, copy=True)


@contextlib.contextmanager
def on_host(layer: Layer, ctx: Context | None = None) -> Iterator[None]:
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
