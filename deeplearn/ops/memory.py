"""Memory for the results of CPU kernels.

A fresh array costs a page fault for every 4 kB, which can take longer than the arithmetic that fills it. So during a
call, a buffer whose array is gone serves the next result.
"""

import contextlib
import math
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64  # bytes in a cache line, and in the widest vector


@dataclass(slots=True, eq=False)
class _Buffer:
    memory: memoryview
    user: weakref.ref | None = None  # every view of a result keeps this array alive

    def is_free(self) -> bool:
        return self.user is None or self.user() is None


class Pool:
    def __init__(self) -> None:
        self._buffers: dict[int, list[_Buffer]] = {}
        self.nbytes = 0

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        count = math.prod(shape)
        buffer = self._free_buffer(max(count * dtype.itemsize, ALIGNMENT))
        array = np.frombuffer(buffer.memory, dtype, count)
        buffer.user = weakref.ref(array)
        return array.reshape(shape)

    def in_use(self) -> bool:
        return not all(buffer.is_free() for group in self._buffers.values() for buffer in group)

    def _free_buffer(self, nbytes: int) -> _Buffer:
        """A free buffer at most twice as large as needed, or a new one."""
        group = self._buffers.setdefault(nbytes.bit_length(), [])
        for buffer in group:
            if len(buffer.memory) >= nbytes and buffer.is_free():
                return buffer
        for outgrown in [buffer for buffer in group if buffer.is_free()]:
            group.remove(outgrown)
            self.nbytes -= len(outgrown.memory)
        raw = np.empty(nbytes + ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % ALIGNMENT
        group.append(_Buffer(raw[start : start + nbytes].data))
        self.nbytes += nbytes
        return group[-1]


_pool: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextlib.contextmanager
def reusing(pool: Pool | None = None) -> Iterator[None]:
    """Take results from `pool` within a block: by default the pool already in use, or else a new one."""
    token = _pool.set(pool or _pool.get() or Pool())
    try:
        yield
    finally:
        _pool.reset(token)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An aligned, C-ordered array whose values are not set."""
    return (_pool.get() or Pool()).empty(shape, np.dtype(dtype))
