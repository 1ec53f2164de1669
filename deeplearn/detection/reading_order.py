"""Putting boxes in the order of reading, on lines that may slope or bend."""

import numpy as np

SLOPES = np.tan(np.radians(sorted(np.arange(-25, 25.1, 0.25), key=abs)))  # of equally good ones, the first wins


def reading_order(middles: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The indexes of the boxes with these centres (M, 2) and heights, line by line and from left to right."""
    if not len(middles):
        return np.zeros(0, int)
    x, y = middles.T
    y = y - _page_slope(x, y, float(np.median(heights))) * x  # as if the page were held straight
    lines: list[list[int]] = []
    for box in np.argsort(x, kind="stable"):
        # A box continues the nearest line whose last box is level with it. So a line can be followed as it bends.
        ends = [line[-1] for line in lines]
        distances = abs(y[ends] - y[box])
        level = np.flatnonzero(distances <= 0.6 * np.maximum(heights[ends], heights[box]))
        if len(level):
            lines[level[distances[level].argmin()]].append(box)
        else:
            lines.append([box])
    return np.concatenate(sorted(lines, key=lambda line: y[line].mean()))


def _page_slope(x: np.ndarray, y: np.ndarray, height: float) -> float:
    """The slope at which the most pairs of boxes line up. This is skew detection by a projection profile."""

    def aligned_pairs(slope: float) -> int:
        levels = np.sort(y - slope * x)
        close_after = np.searchsorted(levels, levels + height / 2, side="right") - np.arange(len(levels)) - 1
        return int(close_after.sum())

    counts = np.array([aligned_pairs(slope) for slope in SLOPES])
    is_clearly_better = counts.max() > 1.1 * counts[0] + 2  # a few boxes can line up by chance
    return SLOPES[counts.argmax()] if is_clearly_better else 0.0
