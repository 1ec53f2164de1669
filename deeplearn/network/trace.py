"""A traced run: every value and every gradient of one batch, by the layer's name. Nothing is fused or skipped."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import Block, Context, Layer, Value
from deeplearn.layers.recurrent import Recurrent
from deeplearn.network.data import Data, samples_first
from deeplearn.network.forward import forward
from deeplearn.network.graph import Graph
from deeplearn.network.tape import Call, Gradients, Tape, packed, unpacked
from deeplearn.ops import Array


@dataclass(repr=False)
class Record:
    """One call of one layer. x, y, dx and dy have their samples first, as in `activations`; several are a tuple."""

    x: Any
    y: Any = None
    saved: Any = None  # what forward kept for backward, in the inner layout
    dy: Any = None  # the loss's gradient with respect to y, summed over all that read y
    dx: Any = None  # this call's share of the loss's gradient with respect to x
    gradients: dict[str, np.ndarray] = field(default_factory=dict)  # this call's share, by parameter
    by_step: dict[str, np.ndarray] = field(default_factory=dict)  # a recurrent layer's gates, states and gradients
    sources: list[Any] = field(default_factory=list)  # of each x: the name of the record that gave it, and its place

    def __repr__(self) -> str:
        arrays = {"x": self.x, "y": self.y, "dy": self.dy, "dx": self.dx} | {
            f"gradients[{name!r}]": gradient for name, gradient in self.gradients.items()
        }
        shapes = {name: [np.shape(part) for part in unpacked(a)] for name, a in arrays.items() if a is not None}
        return ", ".join(f"{name} {packed(shape)}" for name, shape in shapes.items())


@dataclass(repr=False, eq=False)
class Trace(Mapping[str, Record]):
    """Records by name: "conv1", "block/conv1" for a layer inside a block, and "block/conv1#2" for its second call.

    `gradients[path][parameter]` is summed over the layer's calls, and leaves the L2 penalty out.
    """

    records: dict[str, Record]
    loss: float | None = None
    losses: dict[str, float] = field(default_factory=dict)
    gradients: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    lengths: np.ndarray | None = None  # of the sequences, which the records hold padded to the longest

    def __getitem__(self, name: str) -> Record:
        if name not in self.records:
            raise KeyError(f"The trace has no layer {name!r}. {checks.suggestion(name, self.records)}")
        return self.records[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        width = max(map(len, self))
        end = "No targets were given, so there are no gradients." if self.loss is None else f"loss {self.loss:.6g}"
        return "\n".join([*(f"{name:{width}}  {record}" for name, record in self.items()), end])


def trace(graph: Graph, data: Data, training: bool, seed: int) -> Trace:
    """Call this inside `ops.using`, with the graph on the device."""
    inputs, targets = data.one_batch()
    tape = _TracingTape(graph, Context(training, seed=seed), record=bool(targets))
    _, reports = forward(graph, tape, inputs, targets, keep=graph.ends)
    lengths = _copied(tape.ctx.lengths)
    if not targets:
        return Trace(tape.records, lengths=lengths)
    sums = tape.backward()
    gradients = {
        path: {name: _copied(sums[id(layer), name]) for name in layer.parameter_names if (id(layer), name) in sums}
        for path, layer in graph.walk()
        if layer.parameter_names
    }
    losses = {name: float(report[0].item()) for name, report in reports.items()}
    return Trace(tape.records, sum(losses.values()), losses, gradients, lengths)


class _Gate(Layer):
    """Passes everything through. One on each side of a block lets the trace see that block's own dx and dy."""

    def forward(self, x: Any, ctx: Context) -> tuple[Any, None]:
        return x, None

    def backward(self, saved: None, dy: Any) -> tuple[Any, dict]:
        return dy, {}


class _TracingTape(Tape):
    def __init__(self, graph: Graph, ctx: Context, record: bool) -> None:
        super().__init__(ctx, record, everything=True)
        self.paths = {id(layer): path for path, layer in graph.walk()}
        self.records: dict[str, Record] = {}
        self.made_by: dict[int, tuple[str, int]] = {}  # by a value's key. Inside a block, x comes from the block.
        self.inside: list[str] = []  # the blocks that are running
        self.waiting: dict[int, tuple[Record, tuple[str, ...]]] = {}  # by a call's first output: what backward fills

    def call(self, layer: Layer, x: Sequence[Value], **options: Any) -> tuple[Value, ...]:
        path = self.paths.get(id(layer)) or f"{self.inside[-1]}/{type(layer).__name__.lower()}"
        earlier = sum(name.partition("#")[0] == path for name in self.records)
        name = f"{path}#{earlier + 1}" if earlier else path
        record = self.records[name] = Record(_shown([v.array for v in x]), sources=[self.made_by.get(v.key) for v in x])
        if isinstance(layer, Block):
            self.inside.append(path)
            x = super().call(_Gate(), x)
            self.made_by.update({value.key: (name, place) for place, value in enumerate(x)})
            y = super().call(_Gate(), super().call(layer, x))
            self.inside.pop()
            self.waiting[x[0].key], self.waiting[y[0].key] = (record, ("dx",)), (record, ("dy",))
        else:
            y = super().call(layer, x)
            self.waiting[y[0].key] = record, ("dx", "dy")
            if y[0].tracked:
                record.saved = _copied(self.calls[-1].saved[0] if layer.is_own_code else self.calls[-1].saved)
            if isinstance(layer, Recurrent):
                if not y[0].tracked:  # there is no backward pass, so the tape has kept nothing
                    record.saved = _copied(layer.forward(x[0].array, self.ctx)[1])
                record.by_step = layer.by_step(record.saved)
        self.made_by.update({value.key: (name, place) for place, value in enumerate(y)})
        record.y = _shown([value.array for value in y])
        return y

    def call_backward(self, call: Call, gradients: Gradients) -> tuple[Any, dict[str, Array]]:
        record, fields = self.waiting[call.outputs[0]]
        if "dy" in fields:
            record.dy = _shown([self.d.get(key) for key in call.outputs])
        if isinstance(call.layer, Recurrent) and record.dy is not None:
            record.by_step = call.layer.by_step(record.saved, samples_first(record.dy))
        dx, own = super().call_backward(call, gradients)
        if "dx" in fields:
            record.dx, record.gradients = _shown(unpacked(dx)), _copied(own)
        return dx, own


def _shown(arrays: Sequence[Array | None]) -> Any:
    return packed([None if array is None else samples_first(_copied(array)) for array in arrays])


def _copied(thing: Any) -> Any:
    """`thing` with each array in it replaced by a NumPy copy."""
    if type(thing) is dict:
        return {name: _copied(item) for name, item in thing.items()}
    if type(thing) in (tuple, list):
        return type(thing)(map(_copied, thing))
    return ops.to_numpy(thing, copy=True) if isinstance(thing, np.ndarray) or ops.on_gpu(thing) else thing
