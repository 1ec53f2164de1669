"""What convolution and pooling share: a window that slides over images."""

import functools
import math
from typing import Any, ClassVar

from deeplearn import ops
from deeplearn.layers import settings
from deeplearn.layers.layer import Checks, Layer, Shape
from deeplearn.text import size_text


class Sliding(Layer):
    """Along each axis, out = floor((in + padding - span) / stride) + 1, where span = (size - 1) dilation + 1.

    "same" pads just enough that out = ceil(in / stride). An odd row or column of padding goes below or to the right.
    """

    size: Any
    stride: Any
    padding: Any
    dilation: Any = (1, 1)
    checked: ClassVar[Checks] = {
        "size": settings.pair,
        "stride": settings.pair,
        "padding": settings.padding,
        "dilation": settings.pair,
    }

    def sliding_window(self, shape: Shape) -> ops.Window:
        require_image(shape)
        return _window(shape[1:], self.size, self.stride, self.padding, self.dilation)

    def summary(self) -> str:
        words = [size_text(self.size)]
        for name, usual in (("stride", (1, 1)), ("dilation", (1, 1)), ("padding", (0, 0, 0, 0))):
            value = getattr(self, name)
            if value != usual:
                words.append(f"{name} {value[0] if len(set(value)) == 1 else value}")
        return ", ".join(words)


@functools.lru_cache(1024)
def _window(plane: Shape, size: Any, strides: Any, padding: Any, dilation: Any) -> ops.Window:
    if padding == "same":
        padding = ()
        for length, span, stride in zip(plane, ops.Window(size, dilation=dilation).span, strides, strict=True):
            total = max((math.ceil(length / stride) - 1) * stride + span - length, 0)
            padding += (total // 2, total - total // 2)
    return ops.Window(size, strides, padding, dilation)


def require_image(shape: Shape) -> None:
    if len(shape) != 3:
        raise ValueError("it works on images, with rows, columns and channels. Put it before any FullyConnected layer.")
