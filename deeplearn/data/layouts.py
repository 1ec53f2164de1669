"""Telling pictures with their samples first from the toolbox's (H, W, N) and (H, W, C, N), which have them last."""

import numpy as np

MIN_SIDE = 8  # smaller arrays are examples by hand, which are taken as they are
INSPECTED = 64  # places along each axis
CLEARLY = 1.5


def require_samples_first(name: str, images: np.ndarray) -> None:
    """Refuse images that are not (N, H, W) or (N, H, W, C), since every axis would then be taken for another."""
    if not _has_samples_last(images):
        return
    escape = f" If it does hold {len(images)} pictures, pass {name}[..., None]." if images.ndim == 3 else ""
    if images.shape[2:] == (3,):
        escape = f" For one colour picture, pass {name}[None]."
    raise ValueError(
        f"{name} must have its samples first, but its shape is {images.shape}, which looks like the toolbox's layout. "
        f"Pass np.moveaxis({name}, -1, 0).{escape}"
    )


def _has_samples_last(images: np.ndarray) -> bool:
    if images.ndim not in (3, 4) or min(images.shape[:2]) < MIN_SIDE:
        return False
    starts_square = images.shape[0] == images.shape[1] != images.shape[2]
    if images.ndim == 4:
        return images.shape[2] in (1, 3) and (starts_square or images.shape[3] > 4)

    # Neighbouring pixels are more alike than neighbouring samples, so the roughest axis is that of the samples.
    corner = images[:INSPECTED, :INSPECTED, :INSPECTED].astype(float)
    first, middle, last = (_roughness(corner, axis) for axis in range(3))
    if first > CLEARLY * max(middle, last):
        return False
    return starts_square or (last > CLEARLY * max(first, middle) and CLEARLY * min(first, middle) > max(first, middle))


def _roughness(array: np.ndarray, axis: int) -> float:
    return float(np.abs(np.diff(array, axis=axis)).mean()) if array.shape[axis] > 1 else 0
