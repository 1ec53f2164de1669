"""Pooling: one number for each position of a window, in each channel. (C, H, W, N) -> (C, Ho, Wo, N)."""

import math

import numpy as np

from deeplearn.ops.dispatch import Array, operation
from deeplearn.ops.window import Window, col2im, im2col


def _check_fit(x_shape: tuple[int, ...], window: Window, dy: Array | None = None) -> None:
    if (
        window.dilation != (1, 1)
        or max(window.padding[:2]) >= window.size[0]
        or max(window.padding[2:]) >= window.size[1]
    ):
        raise ValueError(f"A pool has no dilation, and its padding must be smaller than its size, unlike {window}.")
    window.output_size(*x_shape[1:3])
    if dy is not None:
        window.check_output("dy", dy.shape, x_shape, x_shape[0])


@operation(lambda x, window: _check_fit(x.shape, window), x="C H W N")
def mean_pool(x: Array, window: Window) -> Array:
    """y = the mean of the h*w values in the window. Padded zeros count."""
    return im2col(x, window).mean(axis=(0, 1))


@operation(lambda dy, x_shape, window: _check_fit(x_shape, window, dy), dy="C Ho Wo N")
def mean_pool_backward(dy: Array, x_shape: tuple[int, ...], window: Window) -> Array:
    """Each value in the window gets dy / (h*w)."""
    share = dy / math.prod(window.size)
    return col2im(np.broadcast_to(share, (*window.size, *dy.shape)), x_shape, window)


@operation(lambda x, window: _check_fit(x.shape, window), x="C H W N")
def max_pool(x: Array, window: Window) -> tuple[Array, Array]:
    """y = the largest value in the window, and `winner`, its index in the window (the argmax).

    The index runs down the columns, winner = u + h*v, and a tie goes to the first. Padding never wins.

    >>> y, winner = max_pool(np.array([[1.0, 7.0], [3.0, 2.0]]).reshape(1, 2, 2, 1), Window((2, 2)))
    >>> y.item(), winner.item()
    (7.0, 2)
    """
    patches = im2col(x, window, fill=-np.inf).swapaxes(0, 1)  # (w, h, C, Ho, Wo, N)
    candidates = patches.reshape(-1, *patches.shape[2:])  # (w h, C, Ho, Wo, N)
    return candidates.max(axis=0), candidates.argmax(axis=0).astype(np.int32)


@operation(
    lambda dy, winner, x_shape, window: _check_fit(x_shape, window, dy), dy="C Ho Wo N", winner="int32: C Ho Wo N"
)
def max_pool_backward(dy: Array, winner: Array, x_shape: tuple[int, ...], window: Window) -> Array:
    """The winner gets the whole of dy, and the other values in the window get nothing."""
    h, w = window.size
    patches = np.empty_like(dy, shape=(h, w, *dy.shape), order="C")
    for u, v in np.ndindex(h, w):
        patches[u, v] = np.where(winner == u + h * v, dy, 0)
    return col2im(patches, x_shape, window)
