"""Normalisation layers. Their derivatives are in ops/batch_norm.py, ops/group_norm.py and ops/cross_channel_norm.py."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import arithmetic
from deeplearn.layers.context import Context
from deeplearn.layers.layer import Arrays, Checks, Layer, Shape
from deeplearn.ops import Array


class BatchNorm(Layer):
    """y = scale (x - mean) / sqrt(variance + epsilon) + offset, in each channel.

    A training step uses the mean and the variance of its own batch. Prediction, and a frozen layer, use the stored
    `mean` and `variance`, which `dl.train` measures on training data. With `decay` they are moving averages instead:
    each step sets mean = (1 - decay) mean + decay * the batch's mean, and likewise for the variance.
    """

    explain = arithmetic.batch_norm
    scale: Array
    offset: Array
    mean: Array
    variance: Array
    checked: ClassVar[Checks] = {
        "epsilon": checks.positive,
        "decay": lambda name, value: None if value is None else checks.fraction(name, value),
    }

    @checks.suggests_options
    def __init__(self, *, epsilon: float = 1e-5, decay: float | None = None, name: str | None = None) -> None:
        super().__init__(name)
        self.epsilon, self.decay = epsilon, decay

    def setup(self, input_shapes: Sequence[Shape], rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        C = input_shapes[0][0]
        return {"scale": np.ones(C), "offset": np.zeros(C)}, {"mean": np.zeros(C), "variance": np.ones(C)}

    @property
    def is_measured(self) -> bool:
        """Whether training ends by measuring the statistics."""
        return self.decay is None and not self.frozen

    def forward(self, x: Array, ctx: Context, relu: bool = False) -> tuple[Array, Any]:
        """`relu` does the work of a ReLU that follows, in the same pass over memory."""
        learning = ctx.training and not self.frozen
        measuring = ctx.moments is not None and self.is_measured
        fixed = not (learning or measuring)
        mean, variance = (self.mean, self.variance) if fixed else ops.moments(x)
        if measuring and ctx.moments is not None:
            ctx.moments.append((self, mean, variance, x.size // len(x)))
        if learning and self.decay is not None:
            ctx.write(self, mean=ops.combine(ctx.read(self, "mean"), 1 - self.decay, mean, self.decay))
            ctx.write(self, variance=ops.combine(ctx.read(self, "variance"), 1 - self.decay, variance, self.decay))
        y = ops.batch_norm(x, mean, variance, self.scale, self.offset, self.epsilon, relu)
        return y, (x, mean, variance, relu, fixed)

    def backward(self, saved: Any, dy: Array) -> tuple[Array, Arrays]:
        x, mean, variance, relu, fixed = saved
        dx, dscale, doffset = ops.batch_norm_backward(
            x, dy, mean, variance, self.scale, self.offset, self.epsilon, relu, fixed
        )
        return dx, {"scale": dscale, "offset": doffset}

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return input_shapes[0]

    def summary(self) -> str:
        return "" if self.decay is None else f"moving statistics, decay {self.decay:g}"


class GroupNorm(Layer):
    """y = scale (x - mean) / sqrt(variance + epsilon) + offset, over a group of one sample's channels.

    One group is layer normalisation, and one group for each channel is instance normalisation.
    """

    explain = arithmetic.group_norm
    scale: Array
    offset: Array
    checked: ClassVar[Checks] = {"groups": checks.whole_number, "epsilon": checks.positive}

    @checks.suggests_options
    def __init__(self, groups: int, *, epsilon: float = 1e-5, name: str | None = None) -> None:
        super().__init__(name)
        self.groups, self.epsilon = groups, epsilon

    def setup(self, input_shapes: Sequence[Shape], rng: np.random.Generator) -> Arrays:
        C = input_shapes[0][0]
        return {"scale": np.ones(C), "offset": np.zeros(C)}

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Array]:
        return ops.group_norm(x, self.scale, self.offset, self.groups, self.epsilon), x

    def backward(self, x: Array, dy: Array) -> tuple[Array, Arrays]:
        dx, dscale, doffset = ops.group_norm_backward(x, dy, self.scale, self.groups, self.epsilon)
        return dx, {"scale": dscale, "offset": doffset}

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if input_shapes[0][0] % self.groups:
            raise ValueError(f"groups={self.groups} must divide its {input_shapes[0][0]} channels.")
        return input_shapes[0]

    def summary(self) -> str:
        return f"{self.groups} groups"


class CrossChannelNorm(Layer):
    """y = x / (k + alpha * the mean of x^2 over the `size` nearest channels)^beta, as in AlexNet."""

    explain = arithmetic.cross_channel_norm
    checked: ClassVar[Checks] = {
        "size": checks.whole_number,
        "alpha": checks.number,
        "beta": checks.number,
        "k": checks.positive,
    }

    @checks.suggests_options
    def __init__(
        self, size: int, *, alpha: float = 1e-4, beta: float = 0.75, k: float = 2, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Array]:
        return ops.cross_channel_norm(x, self.size, self.alpha, self.beta, self.k), x

    def backward(self, x: Array, dy: Array) -> tuple[Array, Arrays]:
        return ops.cross_channel_norm_backward(x, dy, self.size, self.alpha, self.beta, self.k), {}

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return input_shapes[0]

    def summary(self) -> str:
        return f"over {self.size} channels"
