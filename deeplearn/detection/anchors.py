"""The shapes that the objects usually have, and boxes of those shapes all over an image (anchors)."""

import numpy as np

from deeplearn.detection.boxes import around


def typical_shapes(boxes: np.ndarray, count: int = 6) -> np.ndarray:
    """Up to `count` of (width, height), from small to large: k-means on the logarithms of the boxes' sides.

    The centres start evenly spread from the small boxes to the large ones, so that a rare size gets one too.

    >>> typical_shapes(np.array([[0, 0, 10, 20]] * 50 + [[0, 0, 80, 40]] * 2)).round()
    array([[10., 20.],
           [80., 40.]])
    """
    sides = np.log(boxes[:, 2:])
    small, large = np.percentile(sides, [1, 99], axis=0)
    middles = np.linspace(small, large, count)
    for _ in range(20):
        nearest = ((sides[:, None] - middles) ** 2).sum(axis=2).argmin(axis=1)
        middles = np.array([sides[nearest == k].mean(axis=0) for k in np.unique(nearest)])
    return np.exp(middles[middles.sum(axis=1).argsort()])


def anchors(shapes: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """A box of each shape centred on each point of a grid, in the order (shape, row, column)."""
    middles = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    return np.concatenate([around(middles, shape) for shape in shapes])
