"""Sums, products and copies of whole arrays. Steps use these in place of NumPy's, so that they can be replayed."""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


@operation(a="...", b="...")
def combine(a: Array, alpha: float, b: Array | None = None, beta: float = 1) -> Array:
    """alpha a + beta b, or alpha a alone."""
    return alpha * a if b is None else alpha * a + beta * b


def add(a: Array, b: Array) -> Array:
    return combine(a, 1, b, 1)


@operation(a="...", b="...")
def multiply(a: Array, b: Array) -> Array:
    return a * b


@operation(x="R ...")
def row_sums(x: Array, scale: float = 1) -> Array:
    """`scale` times the sum over every axis but the first."""
    return scale * x.reshape(len(x), -1).sum(axis=1)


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
