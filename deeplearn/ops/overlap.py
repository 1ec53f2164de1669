"""How much boxes overlap, and keeping the best of those that do. A box is (x, y, width, height)."""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


def _check(*sets: Array) -> None:
    if any(boxes.shape[1] != 4 for boxes in sets):
        raise ValueError(f"Boxes must be (M, 4), but they are {[boxes.shape for boxes in sets]}.")


@operation(lambda a, b, over_smaller: _check(a, b), a="M four", b="K four")
def overlap(a: Array, b: Array, over_smaller: bool = False) -> Array:
    """(M, K): the area that two boxes share, over the area of their union, or else of the smaller box.

    >>> overlap(np.array([[0.0, 0, 2, 2]]), np.array([[1.0, 0, 3, 2]]))
    array([[0.25]])
    """
    a, b = a[:, None], b[None]
    start = np.maximum(a[..., :2], b[..., :2])
    end = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = np.maximum(end - start, 0).prod(axis=-1)
    area_a, area_b = a[..., 2] * a[..., 3], b[..., 2] * b[..., 3]
    whole = np.minimum(area_a, area_b) if over_smaller else area_a + area_b - shared
    return shared / np.maximum(whole, 1e-30)


@operation(lambda boxes, groups, limit, over_smaller: _check(boxes), boxes="M four", groups="int32: M")
def nms(boxes: Array, groups: Array, limit: float, over_smaller: bool = False) -> Array:
    """1 for each box that stays, else 0. In turn, a box that stays removes the later ones of its group that it
    overlaps by more than `limit`."""
    stays = np.ones_like(groups)
    for i in range(len(boxes) - 1):
        if stays[i]:
            later = slice(i + 1, None)
            covered = overlap(boxes[i : i + 1], boxes[later], over_smaller)[0] > limit
            stays[later][covered & (groups[later] == groups[i])] = 0
    return stays
