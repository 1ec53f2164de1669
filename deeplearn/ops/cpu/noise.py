"""Random numbers and the masks made from them. These loops are simple enough for numba's own vectoriser."""

import numpy as np
from numpy.typing import DTypeLike

from deeplearn.ops.cpu.kernel import Pointer, kernel, optional, share
from deeplearn.ops.cpu.native import given, inner
from deeplearn.ops.dispatch.memory import empty
from deeplearn.ops.noise import MULTIPLIERS


@inner
def _hash(number: int) -> np.uint32:
    x = np.uint32(number)
    x = np.uint32(np.uint32(x ^ (x >> 16)) * np.uint32(MULTIPLIERS[0]))
    x = np.uint32(np.uint32(x ^ (x >> 15)) * np.uint32(MULTIPLIERS[1]))
    return np.uint32(x ^ (x >> 16))


def uniform(step: np.ndarray, key: int, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    u = empty(tuple(shape), dtype)
    _uniform(step, int(key), u, u.size, work=u.size)
    return u


@kernel
def _uniform(part: int, parts: int, step: Pointer, key: int, u: Pointer, size: int) -> None:
    first = _hash(_hash(step[0]) ^ key)
    second = _hash(first + key)
    start, stop = share(part, parts, size)
    for i in range(start, stop):
        u[i] = np.float32(np.int32(_hash(_hash(i + first) ^ second) >> 8)) * np.float32(2.0**-24)


def exceeds(x: np.ndarray, u: np.ndarray) -> np.ndarray:
    return _mask(x, u, 0, 1)


def keep_mask(u: np.ndarray, probability: float, scale: float) -> np.ndarray:
    return _mask(None, u, probability, scale)


def _mask(x: np.ndarray | None, u: np.ndarray, probability: float, scale: float) -> np.ndarray:
    y = empty(u.shape, u.dtype)
    _compare(optional(x, u.dtype), u, float(u.dtype.type(probability)), float(scale), y, u.size, work=u.size / 4)
    return y


@kernel
def _compare(
    part: int, parts: int, x: Pointer, u: Pointer, probability: float, scale: float, y: Pointer, size: int
) -> None:
    start, stop = share(part, parts, size)
    if given(x):
        for i in range(start, stop):
            y[i] = x[i] > u[i]
    else:
        for i in range(start, stop):
            y[i] = scale if u[i] >= probability else 0
