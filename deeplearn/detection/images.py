"""One image of any size, as a detector takes it: (H, W, C), in uint8 (which means value/255) or in floats."""

import os
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data import Preparation
from deeplearn.data.picture_files import MAX_PIXELS
from deeplearn.data.scale import WHITE, Scale, white_of

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_image(image: Any, channels: int | None = None, scale: Scale | None = None) -> np.ndarray:
    """Return a file or an array as a grey or colour image, to suit `channels`. `scale` is the network's input scale."""
    from_files = isinstance(image, str | os.PathLike)
    if from_files:
        image = Preparation(channels=channels if channels in (1, 3) else None).read(image)
    array = checks.numeric_array("image", image)
    if array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] not in (1, 3, 4, channels)):
        raise ValueError(f"Give one image, as a file, (H, W) or (H, W, 3), but this has the shape {array.shape}.")
    array = np.atleast_3d(array)
    white = white_of(array)
    if scale is None:
        checks.finite_range("image", array)
    else:
        array, _ = scale.read("image", array, pictures=True, from_files=from_files)
    pixels = array if array.dtype in (np.uint8, np.float64) else array.astype(np.float32)
    if pixels.shape[2] == 4 and channels != 4:  # transparent parts are white, as they are in files
        opacity = pixels[:, :, 3:] / np.float32(white)
        pixels = pixels[:, :, :3] * opacity + white * (1 - opacity)
    if pixels.shape[2] == 3 and channels == 1:
        pixels = (pixels @ LUMA)[:, :, None]
    if pixels.shape[2] == 1 and channels == 3:
        pixels = pixels.repeat(3, axis=2)
    if channels not in (None, pixels.shape[2]):
        raise ValueError(f"The network takes {channels} channels, but the image has {pixels.shape[2]}.")
    return np.rint(pixels).astype(np.uint8) if array.dtype == np.uint8 != pixels.dtype else pixels


def resized(image: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Resize the image by `scale`, with antialiasing. Return it, and the four factors that scale a box to match."""
    from PIL import Image

    H, W, C = image.shape
    height, width = max(round(H * scale), 1), max(round(W * scale), 1)
    if height * width > MAX_PIXELS:
        raise ValueError(f"At a scale of {scale:g} the image is {height}x{width}. The limit is {MAX_PIXELS:,} pixels.")
    if (height, width) != (H, W):
        planes = (image[:, :, c] if image.dtype == np.uint8 else image[:, :, c].astype(np.float32) for c in range(C))
        pictures = (Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in planes)
        image = np.dstack([np.asarray(picture) for picture in pictures])
    return image, np.array([width / W, height / H] * 2)


def as_bytes(image: np.ndarray) -> np.ndarray:
    """Convert floats in 0..1 to uint8 in 0..255. A wider range is rescaled to fit."""
    if image.dtype == np.uint8:
        return image
    low, high = min(image.min(), 0), max(image.max(), 1)
    return np.rint((image - low) * (WHITE / (high - low))).astype(np.uint8)
