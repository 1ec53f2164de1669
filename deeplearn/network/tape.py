"""Backpropagation: note each call of a layer on a tape, then play the tape backward.

Chains, graphs, blocks, branches and loops all come down to a list of calls, so this is the only backward pass there is.
Two rules complete the layers' own derivatives: a value that several layers read gets the sum of their dx, and a layer
that runs several times gets the sum of its gradients.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from deeplearn import ops
from deeplearn.layers import BatchNorm, Block, Context, Layer, Output, ReLU, Value
from deeplearn.layers.context import Wanted
from deeplearn.network import own_code
from deeplearn.ops import Array

Gradients = dict[tuple[int, str], Array]  # by (id(layer), parameter name)


class Call(NamedTuple):
    """Holds keys, not values, so an array lives only as long as some layer has saved it."""

    layer: Layer
    saved: Any
    inputs: list[int | None]  # None where no gradient is wanted
    outputs: list[int]
    is_own_code: bool


class Tape:
    """Runs layers. With `record`, `backward` can follow. With `everything`, nothing is skipped or fused."""

    def __init__(self, ctx: Context, record: bool = False, everything: bool = False) -> None:
        self.ctx, self.record, self.everything = ctx, record, everything
        self.calls: list[Call] = []
        self.d: dict[int, Array] = {}  # the loss's gradient with respect to each value, by the value's key

    def run(self, layers: Layer | Sequence[Layer], *x: Any) -> Any:
        """The `run` that a block is given."""
        chain, values = chain_and_values(layers, x)
        while chain:
            layer = chain.pop(0)
            if chain and self.fuses(layer, chain[0]):
                chain.pop(0)
                values = self.call(layer, values, relu=True)
            else:
                values = self.call(layer, values)
        return packed(values)

    def fuses(self, first: Layer, second: Layer) -> bool:
        if self.everything or (type(first), type(second)) != (BatchNorm, ReLU) or first.is_own_code:
            return False
        return ops.may_be_skipped(second.forward, second.backward, ops.activate, ops.activate_backward)

    def call(self, layer: Layer, x: Sequence[Value], **options: Any) -> tuple[Value, ...]:
        """Run one layer forward, and note the call if a gradient will have to pass through it."""
        if isinstance(layer, Block):
            return block_outputs(layer, layer.forward(packed(x), self.run))
        learns = self.record and bool(layer.parameter_names) and (self.everything or not layer.frozen)
        self.ctx.wanted = wanted = Wanted(dx=any(value.tracked for value in x), parameters=learns)
        arrays = packed([value.array for value in x])
        if is_own_code := layer.is_own_code:
            y, saved = own_code.forward(layer, arrays, self.ctx)
        else:
            y, saved = layer.forward(arrays, self.ctx, **options)
        outputs = tuple(Value(array, tracked=any(wanted)) for array in unpacked(y))
        if any(wanted):
            keys = [value.key if value.tracked else None for value in x]
            self.calls.append(Call(layer, saved, keys, [value.key for value in outputs], is_own_code))
        return outputs

    def loss(self, layer: Output, y: Value, t: Array, with_softmax: bool = False) -> list[Array]:
        """The loss and what else the layer reports. Its gradient is where `backward` starts."""
        if with_softmax:
            loss, dy, *reported = layer.loss_with_softmax(y.array, t, self.ctx)  # type: ignore[attr-defined]
        elif not layer.is_own_code:
            loss, dy, *reported = layer.loss(y.array, t, self.ctx)
        else:
            loss, dy, *reported = own_code.loss(layer, y.array, t, self.ctx)
        if y.tracked:
            _add_to(self.d, y.key, dy)
        return [loss, *reported]

    def backward(self) -> Gradients:
        """Play the calls from the last to the first, and give every parameter's gradient."""
        gradients: Gradients = {}
        while self.calls:
            self.call_backward(self.calls.pop(), gradients)  # and what that call saved is freed
        return gradients

    def call_backward(self, call: Call, gradients: Gradients) -> tuple[Any, dict[str, Array]]:
        """Hand a layer the gradient of its outputs, and add what it returns to `d` and to `gradients`."""
        dy = [self.d.pop(key, None) for key in call.outputs]
        if all(part is None for part in dy):
            return None, {}  # no loss depends on this call
        if call.is_own_code:
            dx, own = own_code.backward(call.layer, call.saved, dy)
        else:
            dx, own = call.layer.backward(call.saved, packed(dy))
        for key, part in zip(call.inputs, unpacked(dx), strict=False):
            if key is not None and part is not None:
                _add_to(self.d, key, part)
        for name, gradient in own.items():
            _add_to(gradients, (id(call.layer), name), gradient)
        return dx, own


def _add_to(sums: dict[Any, Array], key: Any, part: Array) -> None:
    sums[key] = ops.add(sums[key], part) if key in sums else part


def packed(items: Sequence[Any]) -> Any:
    """One thing stands alone, and several are a tuple."""
    return items[0] if len(items) == 1 else tuple(items)


def unpacked(thing: Any) -> tuple[Any, ...]:
    return tuple(thing) if isinstance(thing, tuple | list) else (thing,)


def chain_and_values(layers: Any, x: tuple[Any, ...]) -> tuple[list[Layer], tuple[Value, ...]]:
    """The arguments of `run`, checked."""
    chain, values = list(unpacked(layers)), unpacked(packed(x))
    if not all(isinstance(layer, Layer) for layer in chain):
        raise TypeError(f"`run` takes a layer, such as L.ReLU(), or a list of layers, and then x. It got {layers!r}.")
    _require_values(values, "`run` was given")
    return chain, values


def block_outputs(block: Block, y: Any) -> tuple[Value, ...]:
    _require_values(unpacked(y), f"{type(block).__name__}.forward returned")
    return unpacked(y)


def _require_values(things: tuple[Any, ...], event: str) -> None:
    for thing in things:
        if not isinstance(thing, Value):
            raise TypeError(
                f"{event} a {type(thing).__name__} that is neither x nor a result of `run`, so its gradient "
                "would be lost. Do the arithmetic in a layer: L.Addition, L.Concatenation or a Layer of your own."
            )
