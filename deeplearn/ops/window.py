"""The sliding window of convolution and pooling, with im2col and col2im. A tap is one position within the window."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from deeplearn.ops.dispatch import Array

MAX_SIDE = 2**24  # so that no index in a kernel can overflow


@dataclass(frozen=True)
class Window:
    """At output position (i, j), tap (u, v) reads row i*stride + u*dilation - top, and likewise for the column."""

    size: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # top, bottom, left, right
    dilation: tuple[int, int] = (1, 1)

    def __post_init__(self) -> None:
        if min(*self.size, *self.stride, *self.dilation) < 1 or min(self.padding) < 0:
            raise ValueError(f"Size, stride and dilation must be at least 1 and padding at least 0, unlike {self}.")
        if max(*self.size, *self.stride, *self.dilation, *self.padding) > MAX_SIDE:
            raise ValueError(f"Size, stride, dilation and padding can be up to {MAX_SIDE:,}, unlike {self}.")

    @functools.cached_property
    def span(self) -> tuple[int, int]:
        """The effective size with dilation: the rows and columns from the first tap to the last."""
        return (self.size[0] - 1) * self.dilation[0] + 1, (self.size[1] - 1) * self.dilation[1] + 1

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        """
        >>> Window((5, 5)).output_size(28, 28)
        (24, 24)
        """
        top, bottom, left, right = self.padding
        rows, columns = self.span
        spare_rows, spare_columns = height + top + bottom - rows, width + left + right - columns
        if min(spare_rows, spare_columns) < 0:
            raise ValueError(
                f"A {rows}x{columns} window does not fit an input of {height}x{width}. Use a smaller one, or padding."
            )
        return spare_rows // self.stride[0] + 1, spare_columns // self.stride[1] + 1

    def taps(self, height: int, width: int) -> Iterator[tuple[int, int, slice, slice]]:
        """Yield each tap (u, v), with the rows and the columns of the padded input that it reads."""
        rows, columns = self.output_size(height, width)
        for u, v in np.ndindex(self.size):
            top, left = u * self.dilation[0], v * self.dilation[1]
            yield (
                u,
                v,
                slice(top, top + rows * self.stride[0], self.stride[0]),
                slice(left, left + columns * self.stride[1], self.stride[1]),
            )

    def check_output(self, name: str, shape: tuple[int, ...], input_shape: tuple[int, ...], channels: int) -> None:
        expected = (channels, *self.output_size(*input_shape[1:3]), input_shape[3])
        if shape != expected:
            raise ValueError(f"For an input of {input_shape}, {name} must have the shape {expected}, not {shape}.")


def im2col(x: Array, window: Window, fill: float = 0) -> Array:
    """Copy out the patch under the window at each output position. (C, H, W, N) -> (h, w, C, Ho, Wo, N).

    patches[u, v, c, i, j, n] is what tap (u, v) reads of channel c at position (i, j). The padding holds `fill`.
    """
    C, H, W, N = x.shape
    top, bottom, left, right = window.padding
    padded = np.full_like(x, fill, shape=(C, top + H + bottom, left + W + right, N), order="C")
    padded[:, top : top + H, left : left + W] = x
    patches = np.empty_like(x, shape=(*window.size, C, *window.output_size(H, W), N), order="C")
    for u, v, rows, columns in window.taps(H, W):
        patches[u, v] = padded[:, rows, columns]
    return patches


def col2im(patches: Array, x_shape: tuple[int, ...], window: Window) -> Array:
    """The adjoint of `im2col`: add each entry to the place it was read from. (h, w, C, Ho, Wo, N) -> (C, H, W, N)."""
    C, H, W, N = x_shape
    top, bottom, left, right = window.padding
    padded = np.zeros_like(patches, shape=(C, top + H + bottom, left + W + right, N), order="C")
    for u, v, rows, columns in window.taps(H, W):
        padded[:, rows, columns] += patches[u, v]
    return padded[:, top : top + H, left : left + W].copy()
