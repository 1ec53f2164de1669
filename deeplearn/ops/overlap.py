"""Intersection over union (IoU) and non-maximum suppression (NMS). A box is (x, y, width, height)."""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


def _check(*sets: Array) -> None:
    if any(boxes.shape[1] != 4 for boxes in sets):
        raise ValueError(f"Boxes must be (M, 4), but they are {[boxes.shape for boxes in sets]}.")


@operation(lambda a, b, over_smaller: _check(a, b), a="M four", b="K four")
def overlap(a: Array, b: Array, over_smaller: bool = False) -> Array:
    """Return the IoU of each pair of boxes, (M, K). `over_smaller` divides by the smaller box's area instead.

    >>> overlap(np.array([[0.0, 0, 2, 2]]), np.array([[1.0, 0, 3, 2]]))
    array([[0.25]])
    """
    a, b = a[:, None], b[None]
    start = np.maximum(a[..., :2], b[..., :2])
    end = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    intersection = np.maximum(end - start, 0).prod(axis=-1)
    area_a, area_b = a[..., 2] * a[..., 3], b[..., 2] * b[..., 3]
    divisor = np.minimum(area_a, area_b) if over_smaller else area_a + area_b - intersection
    return intersection / np.maximum(divisor, 1e-30)


@operation(lambda boxes, groups, limit, over_smaller: _check(boxes), boxes="M four", groups="int32: M")
def nms(boxes: Array, groups: Array, limit: float, over_smaller: bool = False) -> Array:
    """Apply non-maximum suppression to boxes sorted by falling score. Return 1 for each box that is kept, else 0.

    In turn, each kept box suppresses the later boxes of its group that it overlaps by more than `limit`.
    """
    keep = np.ones_like(groups)
    for i in range(len(boxes) - 1):
        if keep[i]:
            later = slice(i + 1, None)
            suppressed = overlap(boxes[i : i + 1], boxes[later], over_smaller)[0] > limit
            keep[later][suppressed & (groups[later] == groups[i])] = 0
    return keep
