"""Counter-based random numbers: a hash of (seed, step, draw, position), which is the same on every back end.

There is no generator state, so a resumed run gets the numbers that an uninterrupted one would have had.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from deeplearn import checks
from deeplearn.ops.dispatch import operation
from deeplearn.ops.dispatch.devices import Array, to_device

MULTIPLIERS = (0x7FEB352D, 0x846CA68B)  # Chris Wellons's "lowbias32" integer hash


class Noise(NamedTuple):
    """The counter and the key that determine one array of random numbers."""

    step: Array  # int64 (1,): the number of steps taken so far
    key: int  # 32 bits that differ between seeds, and between the draws of one step

    @classmethod
    def of(cls, seed: int, draw: int = 0, step: Array | None = None) -> "Noise":
        key = int(np.random.SeedSequence([seed, draw]).generate_state(1)[0])
        return cls(to_device(np.zeros(1, np.int64)) if step is None else step, key)


def _check_uniform(step: Array, key: int, shape: tuple[int, ...], dtype: DTypeLike) -> None:
    checks.float_dtype(dtype)
    if not (step.size == 1 and 0 <= key < 2**32 and 0 < math.prod(shape) < 2**31):
        raise ValueError(f"uniform takes a Noise and fewer than 2**31 values, not {step.shape}, {key} and {shape}.")


@operation(_check_uniform, step="int64: one")
def uniform(step: Array, key: int, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return uniform random multiples of 2^-24 in [0, 1). Call it as uniform(*noise, shape, dtype)."""
    first = _hash(_hash(step.astype(np.uint32)) ^ np.uint32(key))
    second = _hash(first + np.uint32(key))
    position = np.arange(math.prod(shape), dtype=np.uint32, like=step)
    bits = _hash(_hash(position + first) ^ second)
    return ((bits >> 8).astype(dtype) / 2**24).reshape(shape)


@operation(x="...", u="...")
def exceeds(x: Array, u: Array) -> Array:
    """Return 1 where x > u, else 0. For uniform u, that is a Bernoulli sample which is 1 with probability x."""
    return (x > u).astype(x.dtype)


@operation(u="...")
def keep_mask(u: Array, probability: float, scale: float = 1) -> Array:
    """Return a dropout mask. For uniform u, each value is 0 with the given probability, and otherwise `scale`."""
    return (u >= probability).astype(u.dtype) * scale


def _hash(x: Array) -> Array:
    x = (x ^ (x >> 16)) * np.uint32(MULTIPLIERS[0])
    x = (x ^ (x >> 15)) * np.uint32(MULTIPLIERS[1])
    return x ^ (x >> 16)
