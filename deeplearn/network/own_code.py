"""Calling a layer that a user wrote or edited.

It gets NumPy copies on any device, so it cannot overwrite other layers' arrays.
What it returns is checked before a kernel sees it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import Context, Layer
from deeplearn.layers.context import Wanted
from deeplearn.network import own_call
from deeplearn.ops import Array


class WrongShape(ValueError):
    """A gradient does not have the shape of its array. `gradcheck` reads the fields."""

    name: str
    given: np.ndarray
    wanted: tuple[int, ...]


class Noted(NamedTuple):
    """What the tape keeps of a call of `forward`."""

    answer: ops.Answer
    x_shapes: list[tuple[int, ...]]
    y_shapes: list[tuple[int, ...]]
    dtype: np.dtype
    learnt: list[str]  # the parameters that must get a gradient

    @property
    def saved(self) -> Any:
        return self.answer.private.saved


def forward(layer: Layer, x: Any, ctx: Context) -> tuple[Any, Noted]:
    inputs = x if isinstance(x, tuple) else (x,)
    dtype = inputs[0].dtype
    ctx.wanted = Wanted()  # so that a built-in backward, called through super(), leaves nothing out

    def checked_forward(ctx: Context, *x: np.ndarray) -> tuple[list[np.ndarray], Any]:
        y, saved = layer.checked_pair(layer.forward(x if len(x) > 1 else x[0], ctx), "forward", "y, saved")
        outputs = [np.asarray(part, dtype) for part in (y if isinstance(y, tuple) else [y])]
        if ctx.lengths is not None:
            _require_every_step(layer, x, outputs)
        return outputs, saved

    outputs, answer = own_call.call(layer, ctx, checked_forward, *inputs)
    owner = layer.parameter_owner()
    learnt = [name for name in owner.parameter_names if ctx.updates_weights and owner.factors_of(name)[0] > 0]
    return tuple(outputs), Noted(answer, [x.shape for x in inputs], [y.shape for y in outputs], dtype, learnt)


def backward(layer: Layer, noted: Noted, dy: list[Array | None]) -> tuple[Any, dict[str, Array]]:
    def checked_backward(*dy: np.ndarray | None) -> ops.Answer:
        given = [np.zeros(shape, noted.dtype) if d is None else d for d, shape in zip(dy, noted.y_shapes, strict=True)]
        with own_call.on_host(layer):
            result = layer.backward(noted.saved, tuple(given) if len(given) > 1 else given[0])
        dx, gradients = _checked_gradients(layer, noted, result)
        return ops.Answer([*dx, *gradients.values()], facts=tuple(gradients))

    answer, inputs = ops.call_python(checked_backward, *dy), len(noted.x_shapes)
    return tuple(answer.arrays[:inputs]), dict(zip(answer.facts, answer.arrays[inputs:], strict=True))


def _checked_gradients(layer: Layer, noted: Noted, result: Any) -> tuple[Any, dict[str, np.ndarray]]:
    _, x_shapes, _, dtype, learnt = noted
    dx, gradients = layer.checked_pair(result, "backward", "dx, {name: gradient}")
    method = f"{type(layer).__name__}.backward"
    parts = dx if isinstance(dx, tuple | list) else [dx]
    if not isinstance(gradients, dict) or len(parts) != len(x_shapes):
        dxs = "dx" if len(x_shapes) == 1 else f"a tuple of {len(x_shapes)} dx"
        raise TypeError(f"{method} must return {dxs} and a dictionary of gradients, which is {{}} if there are none.")
    for name in gradients:
        if name not in (known := layer.parameter_owner().parameter_names):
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


def _require_every_step(layer: Layer, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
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
    return np.asarray(array, dtype).reshape(shape)
