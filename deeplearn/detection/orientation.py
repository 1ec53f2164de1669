"""Boxes on photographs that have an EXIF orientation.

A camera stores its pixels as they lay on the sensor, with a tag that tells viewers how to rotate them. We read every
picture upright. Some labelling tools do so too, and others ignore the tag, so their boxes belong to the stored pixels.
"""

import numpy as np

from deeplearn import checks
from deeplearn.data.picture_files import SIDEWAYS_TAGS

MIRRORED_ACROSS, MIRRORED_DOWN = (2, 3, 6, 7), (3, 4, 7, 8)  # the tags for which x, and y, then run backwards
UNCLEAR = (
    "has an EXIF rotation, and its boxes could belong to the upright picture or to the pixels as they are stored. "
    'Pass orientation="upright" if it was labelled as viewers show it, or "stored" if your tool ignored the rotation'
)


def check_option(orientation: str | None) -> None:
    checks.one_of("orientation", orientation, (None, "upright", "stored"))


def upright_boxes(boxes: np.ndarray, tag: int, size: tuple[int, int]) -> np.ndarray:
    """Move boxes from the stored pixels to the upright picture, whose height and width are `size`.

    >>> upright_boxes(np.array([[0.0, 0, 4, 2]]), 6, (60, 20))  # a quarter turn clockwise
    array([[18.,  0.,  2.,  4.]])
    """
    x, y, width, height = (boxes[:, [1, 0, 3, 2]] if tag in SIDEWAYS_TAGS else boxes).T
    if tag in MIRRORED_ACROSS:
        x = size[1] - x - width
    if tag in MIRRORED_DOWN:
        y = size[0] - y - height
    return np.stack([x, y, width, height], axis=1)
