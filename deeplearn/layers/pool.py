"""Pooling layers: one number for each position of a window, in each channel. The sums are in ops/pool.py."""

from collections.abc import Sequence
from typing import Any

from deeplearn import checks, ops
from deeplearn.layers import arithmetic
from deeplearn.layers.context import Context
from deeplearn.layers.layer import Arrays, Layer, Shape
from deeplearn.layers.sliding import Sliding, require_image
from deeplearn.ops import Array


class _Pool(Sliding):
    @checks.suggests_options
    def __init__(
        self,
        size: int | Sequence[int],
        *,
        stride: int | Sequence[int] = 1,
        padding: str | int | Sequence[int] = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.size, self.stride, self.padding = size, stride, padding

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        shape = input_shapes[0]
        window = self.sliding_window(shape)
        if max(window.padding[:2]) >= window.size[0] or max(window.padding[2:]) >= window.size[1]:
            raise ValueError("its padding must be smaller than its size, or a window would see nothing but padding.")
        return (shape[0], *window.output_size(*shape[1:]))


class MaxPool2d(_Pool):
    """y = the largest value in the window, and that value alone gets dy. A tie goes to the first, column by column.

    The stride is 1 unless given, so halving an image takes MaxPool2d(2, stride=2).
    """

    explain = arithmetic.max_pool

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Any]:
        window = self.sliding_window(x.shape[:-1])
        y, winner = ops.max_pool(x, window)
        return y, (winner, x.shape, window)

    def backward(self, saved: Any, dy: Array) -> tuple[Array, Arrays]:
        winner, x_shape, window = saved
        return ops.max_pool_backward(dy, winner, x_shape, window), {}


class AveragePool2d(_Pool):
    """y = the mean of the h*w values in the window, padded zeros included. Each of them gets dy / (h*w)."""

    explain = arithmetic.mean_pool

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Any]:
        window = self.sliding_window(x.shape[:-1])
        return ops.mean_pool(x, window), (x.shape, window)

    def backward(self, saved: Any, dy: Array) -> tuple[Array, Arrays]:
        x_shape, window = saved
        return ops.mean_pool_backward(dy, x_shape, window), {}


class _WholeImage(Sliding):
    """A window as large as the image: (C, H, W, N) -> (C, 1, 1, N)."""

    def __init__(self, name: str | None = None) -> None:
        Layer.__init__(self, name)

    def sliding_window(self, shape: Shape) -> ops.Window:
        require_image(shape)
        return ops.Window((shape[1], shape[2]))

    def summary(self) -> str:
        return ""


class GlobalMaxPool2d(_WholeImage, MaxPool2d):
    """The largest value of each channel."""


class GlobalAveragePool2d(_WholeImage, AveragePool2d):
    """The mean of each channel."""
