"""The convolution layer. Its sums, forward and backward, are written out in ops/conv.py."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import arithmetic
from deeplearn.layers.context import Context
from deeplearn.layers.initializers import check_initializer, first_weights
from deeplearn.layers.layer import Arrays, Checks, Shape
from deeplearn.layers.sliding import Sliding, require_image
from deeplearn.ops import Array


class Conv2d(Sliding):
    """y[f, i, j] = bias[f] + sum over u, v, c of weights[u, v, c, f] x[c, i + u, j + v]. The kernel is not flipped.

    `weights` is (h, w, channels / groups, filters). With `groups`, a filter reads only its own group of channels.

    >>> Conv2d(7, 32, stride=2, padding="same").output_shape([(3, 224, 224)])
    (32, 112, 112)
    """

    explain = arithmetic.conv
    weights: Array
    bias: Array
    checked: ClassVar[Checks] = Sliding.checked | {
        "filters": checks.whole_number,
        "groups": checks.whole_number,
        "initializer": check_initializer,
    }

    @checks.suggests_options
    def __init__(
        self,
        size: int | Sequence[int],
        filters: int,
        *,
        stride: int | Sequence[int] = 1,
        padding: str | int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        initializer: str = "glorot",
        learn_rate_factor: float | dict[str, float] = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.size, self.stride, self.padding, self.dilation = size, stride, padding, dilation
        self.filters, self.groups = filters, groups
        self.initializer, self.learn_rate_factor = initializer, learn_rate_factor

    def setup(self, input_shapes: Sequence[Shape], rng: np.random.Generator) -> Arrays:
        require_image(input_shapes[0])
        (h, w), channels = self.size, input_shapes[0][0]
        if channels % self.groups or self.filters % self.groups:
            raise ValueError(
                f"groups={self.groups} must divide its {channels} channels and its {self.filters} filters."
            )
        c, f = channels // self.groups, self.filters // self.groups
        weights = first_weights(self.initializer, (h, w, c, self.filters), h * w * c, h * w * f, rng)
        return {"weights": weights, "bias": np.zeros(self.filters)}

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Any]:
        window = self.sliding_window(x.shape[:-1])
        return ops.conv(x, self.weights, self.bias, window), (x, window, ctx.wanted)

    def backward(self, saved: Any, dy: Array) -> tuple[Array, Arrays]:
        x, window, wanted = saved
        gradients = {}
        if wanted.parameters:
            gradients["weights"], gradients["bias"] = ops.conv_backward_weights(x, dy, self.weights, window, 1)
        dx = ops.conv_backward_input(dy, self.weights, x.shape, window) if wanted.dx else None
        return dx, gradients

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        shape = input_shapes[0]
        return (self.filters, *self.sliding_window(shape).output_size(*shape[1:]))

    def summary(self) -> str:
        groups = f", {self.groups} groups" if self.groups > 1 else ""
        return f"{self.filters} unflipped {super().summary()}{groups}"
