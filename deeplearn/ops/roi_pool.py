"""ROI pooling: sampling regions of interest of any size from one feature map, each on a grid of h x w points.

A box is (x, y, width, height), and cell k of the map covers k to k + 1. The points are the centres of the box's h x w
equal parts. Each is interpolated bilinearly between four cells, so no box is rounded to whole cells. A point beyond the
map reads its edge. With A[r, i, u] the interpolation weight of the map's row u for box r's row i, and B the same for
columns:

    y[c, i, j, r] = sum over u, v of A[r, i, u] B[r, j, v] x[c, u, v]
    dx[c, u, v] = sum over i, j, r of A[r, i, u] B[r, j, v] dy[c, i, j, r]

The boxes get no gradient. Source: He, Gkioxari, Dollar and Girshick (2017), "Mask R-CNN", where this is RoIAlign.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


def _check(boxes: Array, size: tuple[int, int]) -> None:
    if boxes.shape[1] != 4 or len(size) != 2 or min(size) < 1:
        raise ValueError(f"ROI pooling takes (R, 4) boxes and a size of (rows, columns), not {boxes.shape} and {size}.")


@operation(lambda x, boxes, size: _check(boxes, size), x="C H W", boxes="R four")
def roi_pool(x: Array, boxes: Array, size: tuple[int, int]) -> Array:
    """(C, H, W) -> (C, h, w, R): the regions become a batch.

    >>> x = np.array([[[0.0, 10.0, 20.0, 30.0]]])
    >>> roi_pool(x, np.array([[0.5, 0, 2, 1]]), (1, 2)).ravel()
    array([ 5., 15.])
    """
    A, B = _bilinear_weights(boxes, size, x.shape[1:])
    return (A[:, None] @ x @ B[:, None].swapaxes(2, 3)).transpose(1, 2, 3, 0).copy()


@operation(lambda dy, boxes, map_size: _check(boxes, map_size), dy="C h w R", boxes="R four")
def roi_pool_backward(dy: Array, boxes: Array, map_size: tuple[int, int]) -> Array:
    """(C, h, w, R) -> (C, H, W): each point adds its gradient to its four cells. Overlapping regions add up."""
    A, B = _bilinear_weights(boxes, dy.shape[1:3], map_size)
    return (A[:, None].swapaxes(2, 3) @ dy.transpose(3, 0, 1, 2) @ B[:, None]).sum(axis=0)


def _bilinear_weights(boxes: Array, size: tuple[int, int], map_size: tuple[int, int]) -> list[Array]:
    """Return the bilinear interpolation weights A (R, h, H) and B (R, w, W)."""
    tables = []
    left, top, width, height = boxes.T
    for start, length, points, cells in zip((top, left), (height, width), size, map_size, strict=True):
        centres = (np.arange(points, dtype=boxes.dtype, like=boxes) + 0.5) / points
        coordinates = np.clip(start[:, None] + length[:, None] * centres - 0.5, 0, cells - 1)  # (R, points)
        tables.append(np.maximum(1 - abs(coordinates[:, :, None] - np.arange(cells, dtype=boxes.dtype, like=boxes)), 0))
    return tables
