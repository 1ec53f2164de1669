"""Warping, a pixel at a time. Sixteen images go together, since their pixels share a cache line of the batch."""

import math
from typing import NamedTuple

import numpy as np

from deeplearn.ops.batch import Rows
from deeplearn.ops.cpu.batch import sample_at
from deeplearn.ops.cpu.kernel import Pointer, Strided, aligned, block, column_blocks, kernel, part_count, steps
from deeplearn.ops.cpu.native import shifted
from deeplearn.ops.dispatch.memory import empty


class _Images(NamedTuple):
    samples: int
    C: int
    H: int
    W: int
    to_sample: int
    to_channel: int
    to_row: int
    to_column: int
    N: int
    order_length: int
    white: int
    across: int


def warp(data: np.ndarray, rows: Rows, maps: np.ndarray, fill: np.ndarray) -> np.ndarray:
    data = aligned(data)
    y = empty((*data.shape[1:], rows.size), maps.dtype)
    work, white = 12 * y.size, 255 if data.dtype == np.uint8 else 1
    across = column_blocks(part_count(work), rows.size, 16)
    images = _Images._make([*data.shape, *steps(data), rows.size, len(rows.order), white, across])
    _warp(Strided(data), rows.order, rows.start, maps, fill, y, images, work=work)
    return y


@kernel
def _warp(
    part: int,
    parts: int,
    data: Pointer,
    order: Pointer,
    start: Pointer,
    maps: Pointer,
    fill: Pointer,
    y: Pointer,
    s: _Images,
) -> None:
    top, bottom, first_image, end_image = block(part, parts, s.across, s.H, s.N, 16)
    scale, plane = 1 / s.white, s.H * s.W * s.N
    for i in range(top, bottom):
        for n in range(first_image, end_image):
            image = shifted(data, s.to_sample * sample_at(order, s.order_length, start[0] + n, s.samples))
            row_slope, row_start = maps[s.N + n], maps[n] * i + maps[2 * s.N + n]
            column_slope, column_start = maps[4 * s.N + n], maps[3 * s.N + n] * i + maps[5 * s.N + n]
            for j in range(s.W):
                row, column, out = row_start + row_slope * j, column_start + column_slope * j, (i * s.W + j) * s.N + n
                if not (-1 < row < s.H and -1 < column < s.W):
                    for c in range(s.C):
                        y[c * plane + out] = fill[c]
                    continue
                r, k = math.floor(row), math.floor(column)
                down, right, corner = row - r, column - k, r * s.to_row + k * s.to_column
                if 0 <= r < s.H - 1 and 0 <= k < s.W - 1:
                    for c in range(s.C):
                        p = shifted(image, corner + c * s.to_channel)
                        upper = (1 - right) * p[0] + right * p[s.to_column]
                        lower = (1 - right) * p[s.to_row] + right * p[s.to_row + s.to_column]
                        y[c * plane + out] = scale * ((1 - down) * upper + down * lower)
                    continue
                for c in range(s.C):  # on the edge, some of the four pixels are `fill`
                    value = 0.0
                    for u in range(2):
                        for v in range(2):
                            at = corner + c * s.to_channel + u * s.to_row + v * s.to_column
                            pixel = scale * image[at] if 0 <= r + u < s.H and 0 <= k + v < s.W else fill[c]
                            value += (down if u else 1 - down) * (right if v else 1 - right) * pixel
                    y[c * plane + out] = value
