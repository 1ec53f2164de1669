"""The numbers that a kernel is given: strides, packs of values, counts of blocks and a window's geometry."""

import math

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.window import Window

WARP = 32
THREADS = 256  # in a block, by default
MANY = 2**16  # threads that keep a large GPU busy


def strides(array: Array) -> list[int]:
    """Return the strides in values, not bytes. An axis of length 1 gets the stride 0."""
    return [step // array.itemsize * (length > 1) for step, length in zip(array.strides, array.shape, strict=True)]


def widest_pack(length: int, *arrays: Array) -> int:
    """Return how many values one vector load can move in rows of this length: up to 16 bytes, if aligned."""
    itemsize = arrays[0].itemsize
    return math.gcd(16, length * itemsize, *(array.data.ptr for array in arrays)) // itemsize


def pack_for(length: int, *arrays: Array) -> int:
    """Return `widest_pack` for large arrays, and 1 for small ones, which are faster with a thread for each value."""
    return widest_pack(length, *arrays) if arrays[0].size >= 2 * MANY else 1


def ceil_div(count: int, size: int) -> int:
    """Return count / size, rounded up."""
    return -(-count // size)


def balanced_size(count: int, most: int) -> int:
    """Return the smallest size that covers `count` in as few pieces as `most` does."""
    return ceil_div(count, ceil_div(count, most))


def geometry(window: Window, x_shape: tuple[int, ...]) -> dict[str, int]:
    """Return the constants that describe a window on an input."""
    _, H, W, _ = x_shape
    pairs = {
        ("H", "W"): (H, W),
        ("HO", "WO"): window.output_size(H, W),
        ("KH", "KW"): window.size,
        ("STRIDE_H", "STRIDE_W"): window.stride,
        ("DILATION_H", "DILATION_W"): window.dilation,
        ("TOP", "LEFT"): window.padding[::2],
    }
    constants: dict[str, int] = {"PADDED": any(window.padding)}
    for names, values in pairs.items():
        constants.update(zip(names, values, strict=True))
    return constants
