"""Running a user's method at every step, with a context that is as fresh in a replayed step as in any other."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deeplearn import ops
from deeplearn.layers import Context, Layer
from deeplearn.layers.context import InputLengths
from deeplearn.ops import Array

Method = Callable[..., tuple[Sequence[np.ndarray], Any]]  # (ctx, *arrays) -> results, saved


class Effects(NamedTuple):
    """What a call has done to its context. The kernels after the call depend on this."""

    written: tuple[tuple[int, str], ...]  # the keys of the state that it wrote
    draws: int  # how many arrays of random numbers the step has drawn on the device so far
    is_usual: bool  # whether it has changed nothing else, and written only arrays of floats


class Private(NamedTuple):
    saved: Any
    ctx: Context


def call(layer: Layer, ctx: Context, method: Method, *arrays: Array | None) -> tuple[list[Any], ops.Answer]:
    """Call the method on NumPy copies. Return its results on the device, and an answer with `private.saved`."""
    if any(isinstance(value, Layer) for value in vars(layer).values()):
        ops.not_replayable(f"{type(layer).__name__} holds another layer, whose settings it may change")
    tick, draws, generators = ctx.tick, ctx.tick.draws, list(ctx.generators)
    ctx.own_calls += 1
    before, count = ctx.copy(), len(ctx.input_lengths)

    def with_fresh_context(lengths: np.ndarray | None, *copies: np.ndarray | None) -> ops.Answer:
        own = before.copy()
        own.lengths, own.input_lengths, tick.draws = lengths, InputLengths(copies[:count]), draws
        if own.own_calls == 1:  # a new pass has begun, so the generator of the last one must go
            own.generators[:] = generators
        with on_host(layer, own):
            results, saved = method(own, *copies[count:])
        effects = _effects(before, own)
        state = [own.state[key] for key in effects.written] if effects.is_usual else []
        return ops.Answer([*results, *state], effects, Private(saved, own))

    answer = ops.call_python(with_fresh_context, ctx.lengths, *ctx.input_lengths, *arrays)
    return _take_over(answer, ctx, layer), answer


def _effects(before: Context, after: Context) -> Effects:
    written = tuple(key for key, times in after.writes.items() if times > before.writes[key])
    wrote_floats = all(
        isinstance(after.state[key], np.ndarray) and after.state[key].dtype.kind == "f" for key in written
    )
    same_fields = vars(before).keys() == vars(after).keys() and before.training == after.training
    same_moments = len(before.moments or ()) == len(after.moments or ())
    is_usual = wrote_floats and same_fields and same_moments and _are_equal(before.lengths, after.lengths)
    return Effects(written, after.tick.draws, is_usual)


def _are_equal(first: Array | None, second: Array | None) -> bool:
    return first is second or np.array_equal(ops.to_numpy(first), ops.to_numpy(second))


def _take_over(answer: ops.Answer, ctx: Context, layer: Layer) -> list[Any]:
    """Give the pass's context the effects of a call, and return the call's results."""
    effects, own = answer.facts, answer.private.ctx
    ctx.tick.draws, ctx.generators[:] = effects.draws, list(own.generators)
    if not effects.is_usual:
        ops.not_replayable(f"{type(layer).__name__} leaves something other than arrays of floats in ctx")
        vars(ctx).update(vars(own.copy()), tick=ctx.tick, generators=ctx.generators)
        return answer.arrays
    count = len(answer.arrays) - len(effects.written)
    ctx.state.update(zip(effects.written, answer.arrays[count:], strict=True))
    ctx.writes = own.writes.copy()
    return answer.arrays[:count]


@contextlib.contextmanager
def on_host(layer: Layer, ctx: Context | None = None) -> Iterator[None]:
    """Within the block, the layer's arrays and the context's are NumPy's."""
    if ops.current_device() != "gpu":
        yield
        return
    owner = layer.parameter_owner()
    on_device = owner.arrays()
    vars(owner).update({name: ops.to_numpy(array) for name, array in on_device.items()})
    _move_context(ctx, layer, ops.to_numpy)
    try:
        with ops.using("cpu"):
            yield
    finally:
        vars(owner).update(on_device)
        _move_context(ctx, layer, ops.to_device)


def _move_context(ctx: Context | None, layer: Layer, move: Any) -> None:
    if ctx is not None:
        ctx.lengths = None if ctx.lengths is None else move(ops.to_numpy(ctx.lengths))
        for state in (ctx.state, ctx.first_state):
            state.update({key: move(ops.to_numpy(array)) for key, array in state.items() if key[0] == id(layer)})
