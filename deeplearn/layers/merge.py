"""Layers that join the branches of a graph. Their inputs are called "name/in1", "name/in2" and so on."""

import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers.context import Context
from deeplearn.layers.explaining import (
    Question,
    times,
)
from deeplearn.layers.exporting import Nodes, Tensor
from deeplearn.layers.layer import Arrays, Checks, Layer, Shape
from deeplearn.ops import Array


class _Merge(Layer):
    acts_per_position = True
    checked: ClassVar[Checks] = {"input_count": functools.partial(checks.whole_number, least=2, most=10_000)}

    def __init__(self, inputs: int = 2, *, name: str | None = None) -> None:
        super().__init__(name)
        self.input_count = inputs

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if len(set(input_shapes)) > 1:
            raise ValueError("its inputs must have one shape. A 1x1 Conv2d, with a stride if needed, can adapt one.")
        return input_shapes[0]

    def summary(self) -> str:
        return f"{self.input_count} inputs"


class Addition(_Merge):
    """y = x1 + x2 + ... Each input gets the whole of dy."""

    def forward(self, x: tuple[Array, ...], ctx: Context) -> tuple[Array, None]:
        return functools.reduce(ops.add, x), None

    def backward(self, saved: None, dy: Array) -> tuple[tuple[Array, ...], Arrays]:
        return (dy,) * self.input_count, {}

    def to_onnx(self, nodes: Nodes, x: tuple[Tensor, ...]) -> str:
        return nodes.add("Sum", *x)

    def explain(self, at: Question) -> str:
        if at.of == "dx":
            return f"result = record.dy[{at}]  # each input gets the whole of dy"
        return f"{_one_of_each(at)}\nresult = values.sum()"


class Multiplication(_Merge):
    """y = x1 x2 ..., value by value. Each input gets dy times the other inputs."""

    def forward(self, x: tuple[Array, ...], ctx: Context) -> tuple[Array, tuple[Array, ...]]:
        return functools.reduce(ops.multiply, x), x

    def backward(self, x: tuple[Array, ...], dy: Array) -> tuple[tuple[Array, ...], Arrays]:
        return tuple(functools.reduce(ops.multiply, x[:i] + x[i + 1 :], dy) for i in range(len(x))), {}

    def to_onnx(self, nodes: Nodes, x: tuple[Tensor, ...]) -> str:
        return functools.reduce(functools.partial(nodes.add, "Mul"), x)

    def explain(self, at: Question) -> str:
        if at.of == "y":
            return f"{_one_of_each(at)}\nresult = values.prod()"
        return f"""
            {_one_of_each(at)}
            others = np.delete(values, {at.part}).prod()  # the others' product
            {times(at, "others")}"""


class Concatenation(_Merge):
    """y holds the channels of x1, then those of x2, and so on. Each input gets its own channels of dy."""

    def forward(self, x: tuple[Array, ...], ctx: Context) -> tuple[Array, list[int]]:
        edges = [0, *itertools.accumulate(len(part) for part in x)]
        return ops.concatenate(x[0], x[1:]), edges

    def backward(self, edges: list[int], dy: Array) -> tuple[tuple[Array, ...], Arrays]:
        return tuple(dy[start:stop] for start, stop in itertools.pairwise(edges)), {}

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if len({shape[1:] for shape in input_shapes}) > 1:
            raise ValueError("its inputs may differ only in their channels. Check the strides and padding before it.")
        return (sum(shape[0] for shape in input_shapes), *input_shapes[0][1:])

    def to_onnx(self, nodes: Nodes, x: tuple[Tensor, ...]) -> str:
        return nodes.add("Concat", *x, axis=1)

    def explain(self, at: Question) -> str:
        c = at.index[-1]
        starts = np.cumsum([0, *(part.shape[-1] for part in at.record.x)])  # each input's first channel in the output
        if at.of == "dx":
            return f"result = record.dy[{at.place}, {starts[at.part] + c}]  # where this channel went"
        part = np.searchsorted(starts, c, side="right") - 1
        return f"result = record.x[{part}][{at.place}, {c - starts[part]}]  # where this channel came from"


def _one_of_each(at: Question) -> str:
    return f"values = np.array([part[{at}] for part in record.x])  # one from each input"
