"""The fully connected layer. Its products, forward and backward, are in ops/dense.py."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import arithmetic
from deeplearn.layers.context import Context
from deeplearn.layers.initializers import check_initializer, first_weights
from deeplearn.layers.layer import Arrays, Checks, Layer, Shape
from deeplearn.ops import Array


class FullyConnected(Layer):
    """y = weights x + bias        dx = weights^T dy        dweights = dy x^T        dbias = sum of dy over samples

    `weights` is (units, inputs). An image is first made one column, in the order of image.reshape(-1) for an image of
    (H, W, C). A sequence is multiplied at each step.
    """

    explain = arithmetic.dense
    weights: Array
    bias: Array
    checked: ClassVar[Checks] = {"units": checks.whole_number, "initializer": check_initializer}

    @checks.suggests_options
    def __init__(
        self,
        units: int,
        *,
        initializer: str = "glorot",
        learn_rate_factor: float | dict[str, float] = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.units, self.initializer, self.learn_rate_factor = units, initializer, learn_rate_factor

    def setup(self, input_shapes: Sequence[Shape], rng: np.random.Generator) -> Arrays:
        shape = input_shapes[0]
        inputs = math.prod(shape) if len(shape) == 3 else shape[0]
        weights = first_weights(self.initializer, (self.units, inputs), inputs, self.units, rng)
        return {"weights": weights, "bias": np.zeros(self.units)}

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Any]:
        ordered = x.transpose(1, 2, 0, 3) if x.ndim == 4 else x  # an image is now (H, W, C, N)
        columns = ops.reshape(ordered, (self.weights.shape[1], -1))  # (inputs, N)
        y = ops.dense(columns, self.weights, self.bias)  # (units, N)
        return ops.reshape(y, (*self.output_shape([x.shape[:-1]]), -1)), (columns, ordered.shape, ctx.wanted)

    def backward(self, saved: Any, dy: Array) -> tuple[Array, Arrays]:
        columns, ordered_shape, wanted = saved
        dy = ops.reshape(dy, (self.units, -1))
        gradients = {}
        if wanted.parameters:
            gradients["weights"], gradients["bias"] = ops.dense_backward_weights(columns, dy, 1)
        if not wanted.dx:
            return None, gradients
        dx = ops.reshape(ops.dense_backward_input(dy, self.weights), ordered_shape)
        return ops.copy(dx.transpose(2, 0, 1, 3)) if dx.ndim == 4 else dx, gradients

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        shape = input_shapes[0]
        return (self.units,) if len(shape) == 3 else (self.units, *shape[1:])

    def summary(self) -> str:
        reads_images = self._built_for and len(self._built_for[0][0]) == 3
        return f"{self.units} units" + (", reading (H, W, C) in C order" if reads_images else "")
