"""Images come in as (H, W, N), or (H, W, C, N) in colour; one image needs no N. Layers hold them as (C, H, W, N)."""

from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.ops import Array
from deeplearn.toolbox import inputs
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.training import Column


def as_maps(x: Any, channels: int = 1) -> np.ndarray:
    """A view of the images as (C, H, W, N). Three axes are a batch, unless the network takes several channels."""
    x = checks.numeric_array("x", x)
    if not 2 <= x.ndim <= 4:
        raise ValueError(
            f"x must hold images (H, W, N), or (H, W, C, N) in colour, but its shape is {x.shape}. Reshape it."
        )
    if x.ndim == 4:
        return x.transpose(2, 0, 1, 3)
    if x.ndim == 3 and channels > 1:
        return x.transpose(2, 0, 1)[..., None]
    return np.atleast_3d(x)[None]


def read_images(net: CNN, x: Any, training: bool = False) -> np.ndarray:
    """Check the images, and return them as (C, H, W, N). With `training`, the network records their scale."""
    x = checks.numeric_array("x", x)
    maps = as_maps(x, net.channels())
    C, H, W, _ = maps.shape
    if net.inputsize not in (None, (H, W, C)):
        rows, columns, channels = net.inputsize
        wanted = f"({rows}, {columns}, N)" if channels == 1 else f"({rows}, {columns}, {channels}, N)"
        raise ValueError(f"The network takes images {wanted}, but x is {x.shape}. {layout_fix(x.shape, net.inputsize)}")
    if not (net.inputsize or net.ff):
        try:
            net.check_fit((H, W, C))
        except ValueError as error:
            raise ValueError(f"x is {x.shape}, read as images of {H}x{W}, which do not suit. {error}") from None
    return as_maps(inputs.read_values(net, "x", x, pictures=True, training=training), net.channels())


def read_targets(net: CNN, y: Any, count: int) -> np.ndarray:
    """Check the targets or labels y, and return them as targets (N, classes)."""
    return inputs.targets(y, count, len(net.ffW), samples_last=True)


def layout_fix(shape: tuple[int, ...], size: tuple[int, ...]) -> str:
    """The advice for an error message: how to turn an array of this shape into images of the size (H, W, C)."""
    image = tuple(size[:2]) if size[2] == 1 else tuple(size)
    if len(shape) == 2 and np.prod(size) in shape:
        rows = "x" if shape[1] == np.prod(size) else "x.T"
        return f"That is a table, not images: pass np.moveaxis({rows}.reshape{(-1, *image)}, 0, -1)."
    if shape[1:] in (image, tuple(size)):
        return "The samples belong on the last axis: pass np.moveaxis(x, 0, -1)."
    return "Resize the images, or set up a network for them."


def image_column(maps: np.ndarray, dtype: np.dtype) -> Column:
    return Column(maps.transpose(3, 0, 1, 2), dtype)


def flatten(maps: Array) -> Array:
    """The feature vectors: one map after another, each column by column as in MATLAB. (J, H, W, N) -> (J W H, N)."""
    return ops.reshape(maps.transpose(0, 2, 1, 3), (-1, maps.shape[3]))


def unflatten(features: Array, shape: tuple[int, ...]) -> Array:
    """The inverse of `flatten`, for maps of the given shape."""
    J, H, W, N = shape
    return ops.copy(features.reshape(J, W, H, N).transpose(0, 2, 1, 3))
