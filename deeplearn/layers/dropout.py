"""Dropout. Source: Srivastava, Hinton, Krizhevsky, Sutskever and Salakhutdinov (2014)."""

from collections.abc import Sequence
from typing import ClassVar

from deeplearn import checks, ops
from deeplearn.layers import arithmetic
from deeplearn.layers.context import Context
from deeplearn.layers.layer import Arrays, Checks, Layer, Shape
from deeplearn.ops import Array


class Dropout(Layer):
    """In training y = mask x and dx = mask dy, where the mask is 0 with probability p and else 1 / (1 - p).

    The mask's mean is 1, so prediction needs no correction: there y = x.
    """

    explain = arithmetic.dropout
    checked: ClassVar[Checks] = {"probability": checks.fraction}

    def __init__(self, probability: float = 0.5, *, name: str | None = None) -> None:
        super().__init__(name)
        self.probability = probability

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Array | None]:
        if not ctx.training:
            return x, None
        mask = ops.keep_mask(ctx.uniform(like=x), self.probability, 1 / (1 - self.probability))
        return ops.multiply(mask, x), mask

    def backward(self, mask: Array | None, dy: Array) -> tuple[Array, Arrays]:
        return dy if mask is None else ops.multiply(mask, dy), {}

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return input_shapes[0]

    def summary(self) -> str:
        return f"drops {100 * self.probability:g}%"
