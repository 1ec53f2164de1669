"""Elementwise arithmetic, sums and copies. The library's layers use these in place of NumPy's operators.

The short functions are names for special cases of `combine` and `row_sums`, and each runs as one kernel.
"""

import numpy as np

from deeplearn import checks
from deeplearn.ops.dispatch import Array, operation


@operation(a="...", b="...")
def combine(a: Array, alpha: float, b: Array | None = None, beta: float = 1) -> Array:
    """The linear combination alpha a + beta b, or alpha a alone."""
    return alpha * a if b is None else alpha * a + beta * b


def add(a: Array, b: Array) -> Array:
    """a + b."""
    return combine(a, 1, b, 1)


def subtract(a: Array, b: Array) -> Array:
    """a - b."""
    return combine(a, 1, b, -1)


def scale(a: Array, factor: float) -> Array:
    """factor a."""
    return combine(a, factor)


def add_scaled(a: Array, factor: float, b: Array) -> Array:
    """a + factor b."""
    return combine(a, 1, b, factor)


def moving_average(average: Array, value: Array, rate: float) -> Array:
    """The exponential moving average after one more value: (1 - rate) average + rate value."""
    return combine(average, 1 - rate, value, rate)


@operation(a="...", b="...")
def multiply(a: Array, b: Array) -> Array:
    return a * b


@operation(x="R ...")
def row_sums(x: Array, scale: float = 1) -> Array:
    """`scale` times the sum over every axis but the first."""
    return scale * x.reshape(len(x), -1).sum(axis=1)


def row_means(x: Array) -> Array:
    """The mean over every axis but the first. For features (F, N), that is the mean over the samples."""
    return row_sums(x, len(x) / x.size)


def _check_target(target: Array, source: Array) -> None:
    if not getattr(target.flags, "writeable", True):
        raise ValueError("assign: the target is read-only.")


@operation(_check_target, target="...", source="...")
def assign(target: Array, source: Array) -> None:
    """target[...] = source. Both may be any view, a broadcast source included, but they must not overlap."""
    target[...] = source


@operation(x="...")
def copy(x: Array) -> Array:
    """A C-ordered copy of any view."""
    return x.copy()


def reshape(x: Array, shape: tuple[int, ...]) -> Array:
    """x.reshape(shape), with any copy that this needs made by `copy`."""
    return (x if x.flags.c_contiguous else copy(x)).reshape(shape)


def _check_parts(first: Array, rest: tuple[Array, ...]) -> None:
    for part in rest:
        if part.shape[1:] != first.shape[1:] or part.dtype != first.dtype:
            raise ValueError(f"concatenate: {first.dtype} {first.shape} cannot be joined to {part.dtype} {part.shape}.")


@operation(_check_parts, first="R ...")
def concatenate(first: Array, rest: tuple[Array, ...]) -> Array:
    """Join arrays along their first axis."""
    return np.concatenate([first, *rest])


def _check_padding(x: Array, before: int, after: int) -> None:
    checks.whole_number("before", before, least=0)
    checks.whole_number("after", after, least=0)


@operation(_check_padding, x="C ...")
def pad_channels(x: Array, before: int, after: int) -> Array:
    """Put channels of zeros before and after those of x.

    >>> pad_channels(np.array([5.0, 6.0]), 1, 2)
    array([0., 5., 6., 0., 0.])
    """
    padded = np.zeros_like(x, shape=(before + len(x) + after, *x.shape[1:]), order="C")
    padded[before : before + len(x)] = x
    return padded
