"""Sums, products and copies, through the elementwise kernel."""

import numpy as np

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous, elementwise
from deeplearn.ops.gpu.kernel import empty
from deeplearn.ops.gpu.sums import sum_rows


def combine(a: Array, alpha: float, b: Array | None = None, beta: float = 1) -> Array:
    if b is None:
        return elementwise("alpha * a", alpha, a=a)
    return elementwise("alpha * a + beta * b", alpha, beta, a=a, b=b)


def multiply(a: Array, b: Array) -> Array:
    return elementwise("a * b", a=a, b=b)


def row_sums(x: Array, scale: float = 1) -> Array:
    return sum_rows(contiguous(x).reshape(len(x), -1), scale)


def assign(target: Array, source: Array) -> None:
    elementwise("x", out=target, x=source)


def copy(x: Array) -> Array:
    return elementwise("x", x=x)


def concatenate(first: Array, rest: tuple[Array, ...]) -> Array:
    whole = empty((len(first) + sum(map(len, rest)), *first.shape[1:]), first.dtype)
    start = 0
    for part in filter(len, (first, *rest)):
        assign(whole[start : start + len(part)], part)
        start += len(part)
    return whole


def pad_channels(x: Array, before: int, after: int) -> Array:
    padded = empty((before + len(x) + after, *x.shape[1:]), x.dtype)
    elementwise("0", out=padded, x=np.broadcast_to(x[:1], padded.shape))  # the kernel wants an input of that shape
    assign(padded[before : before + len(x)], x)
    return padded
