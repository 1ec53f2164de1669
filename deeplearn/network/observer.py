"""Looking at what happens on a tape. Traces, inner activations, saliency, diagnose and gradcheck all work this way:

    observer = Observer(graph.walk())
    tape = Tape(ctx, record=True, observer=observer)
    ...  # forward, and perhaps backward
    for seen in observer.observations: ...

Nothing is copied. The arrays stay on their device, with the batch axis last.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from deeplearn.layers import Block, Context, Input, Layer, Value
from deeplearn.ops import Array

Apply = Callable[[Layer, Sequence[Value]], tuple[tuple[Value, ...], Any]]  # runs a layer, and returns y and saved


@dataclass
class Observation:
    """One call of one layer. The gradients stay empty unless the backward pass goes through this call."""

    path: str
    layer: Layer
    x: Sequence[Value]
    y: tuple[Value, ...] = ()
    saved: Any = None
    inner_x: Sequence[Value] = ()  # a block's inputs, as the layers inside it receive them
    dy: Sequence[Any] = ()  # for each output, an array or None
    dx: Sequence[Any] = ()  # likewise for each input
    gradients: dict[str, Array] = field(default_factory=dict)


class Observer:
    """Keeps an `Observation` of each call, in the order in which the calls start.

    layers        the path of each layer, as `walk` gives them
    only          the layers to observe, so that the values of the others can be freed. By default, all of them.
    track_from    a layer from whose output on gradients are wanted. For an input layer, they are from the data on.
    """

    def __init__(
        self,
        layers: Iterable[tuple[str, Layer]],
        only: Collection[Layer] | None = None,
        track_from: Layer | None = None,
    ) -> None:
        self.paths = {id(layer): path for path, layer in layers}
        self.only, self.track_from = only, track_from
        self.observations: list[Observation] = []
        self._running_blocks = [""]
        self._wants_dx: dict[int, Observation] = {}  # by the key of a call's first output
        self._wants_dy: dict[int, Observation] = {}

    def last_call(self, layer: Layer) -> Observation:
        for seen in reversed(self.observations):
            if seen.layer is layer:
                return seen
        raise ValueError(f"{self.paths[id(layer)]!r} did not run for some of these samples, so it has no activations.")

    # The tape calls the rest.

    def observes(self, layer: Layer) -> bool:
        return self.only is None or any(layer is other for other in self.only)

    def forward(self, layer: Layer, x: Sequence[Value], apply: Apply) -> tuple[Value, ...]:
        unnamed = f"{self._running_blocks[-1]}/{type(layer).__name__.lower()}"  # a block may make a layer as it runs
        seen = Observation(self.paths.get(id(layer)) or unnamed.lstrip("/"), layer, x)
        self.observations.append(seen)
        if layer is self.track_from and isinstance(layer, Input):
            x[0].tracked = True
        if isinstance(layer, Block):
            self._running_blocks.append(self.paths.get(id(layer), seen.path))
            seen.inner_x = _passed_on(x, apply)
            inner_y, _ = apply(layer, seen.inner_x)
            seen.y = _passed_on(inner_y, apply)
            self._running_blocks.pop()
        else:
            seen.y, seen.saved = apply(layer, x)
        self._wants_dx[(seen.inner_x or seen.y)[0].key] = seen
        self._wants_dy[seen.y[0].key] = seen
        if layer is self.track_from:
            seen.y[0].tracked = True
        return seen.y

    def backward(self, key: int, dy: Sequence[Any], dx: Sequence[Any], gradients: dict[str, Array]) -> None:
        """Note the gradients of the call whose first output has this key."""
        if seen := self._wants_dy.get(key):
            seen.dy = dy
        if seen := self._wants_dx.get(key):
            seen.dx, seen.gradients = dx, gradients


def _passed_on(x: Sequence[Value], apply: Apply) -> tuple[Value, ...]:
    """Run an `_Identity`, after which each value still has its own lengths."""
    y, _ = apply(_Identity(), x)
    for before, after in zip(x, y, strict=True):
        after.lengths = before.lengths
    return y


class _Identity(Layer):
    """y = x. A block has no backward of its own, so one of these on each side of it catches its dx and its dy."""

    def forward(self, x: Any, ctx: Context) -> tuple[Any, None]:
        return x, None

    def backward(self, saved: None, dy: Any) -> tuple[Any, dict]:
        return dy, {}
