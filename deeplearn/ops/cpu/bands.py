"""Cutting images into bands of rows, which count as further samples. So a few large images can fill a vector."""

from typing import NamedTuple

import numpy as np

from deeplearn.ops.cpu.arithmetic import assign, copy, zeros
from deeplearn.ops.dispatch.memory import empty


class Bands(NamedTuple):
    number: int
    height: int  # from the start of one to the start of the next

    def cut(self, x: np.ndarray, top: int = 0, overlap: int = 0) -> np.ndarray:
        """(C, H, W, N) -> (C, height + overlap, W, number N), starting `top` rows above x. Rows outside x are zero."""
        C, H, W, N = x.shape
        padded = zeros((C, self.number * self.height + overlap, W, N), x.dtype)
        assign(padded[:, top : top + H], x)
        channel, row, column, sample = padded.strides
        shape, strides = (
            (C, self.height + overlap, W, self.number, N),
            (channel, row, column, self.height * row, sample),
        )
        return copy(np.ndarray(shape, x.dtype, padded, strides=strides)).reshape(*shape[:3], -1)

    def joined(self, bands: np.ndarray, H: int) -> np.ndarray:
        """(C, height, W, number N) -> (C, H, W, N)"""
        C, _, W, _ = bands.shape
        bands = bands.reshape(C, self.height, W, self.number, -1).transpose(0, 3, 1, 2, 4)  # (C, number, height, W, N)
        y, (whole, rest) = empty((C, H, W, bands.shape[4]), bands.dtype), divmod(H, self.height)
        assign(y[:, : H - rest].reshape(bands[:, :whole].shape), bands[:, :whole])
        if rest:
            assign(y[:, H - rest :], bands[:, whole, :rest])
        return y
