"""Pictures for the NN, SAE and DBN, which show each row of a table as an image. Options go to `dl.plot.montage`."""

import math
from typing import Any

import numpy as np

from deeplearn.data.scale import as_floats
from deeplearn.toolbox.model import plots

Size = tuple[int, ...] | None


def weights_picture(rows: np.ndarray, size: Size, **options: Any) -> Any:
    """Draw each unit's weights, divided by their largest magnitude: grey is 0, white positive and black negative."""
    scaled = rows / np.maximum(abs(rows).max(axis=1, keepdims=True), 1e-30)
    return plots().montage(as_images(scaled, size), **{"limits": (-1, 1)} | options)


def reconstructions_picture(images: np.ndarray, rebuilt: np.ndarray, **options: Any) -> Any:
    """Draw the images in one row, and their reconstructions beneath."""
    options = {"title": "Inputs and reconstructions", "columns": len(images)} | options
    return plots().montage(np.concatenate([as_floats(images), rebuilt]), **options)


def as_images(rows: np.ndarray, size: Size) -> np.ndarray:
    """(N, H W) -> (N, H, W). Without a `size` the images are square."""
    side = math.isqrt(rows.shape[1])
    if math.prod(size or (side, side)) != rows.shape[1]:
        raise ValueError(f"Rows of {rows.shape[1]} make no images of {size or 'equal sides'}. Pass size=(H, W).")
    return rows.reshape(-1, *(size or (side, side)))
