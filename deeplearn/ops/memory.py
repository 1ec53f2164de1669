"""Memory for the results of CPU kernels.

A fresh array costs a page fault for every 4 kB, which can take longer than the arithmetic that fills it. So during a
call, a buffer whose array is gone serves the next result.
"""

import contextlib
import math
import threading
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

    def array(self) -> np.ndarray | None:
        return self.user() if self.user else None


class Pool:
    """Buffers whose sizes are powers of two. The pages of a buffer that no result reaches take up no memory."""

    def __init__(self) -> None:
        self._buffers: dict[int, list[_Buffer]] = {}
        self.for_steps: Pool | None = None
        self.lock = threading.Lock()  # replayed steps share their buffers, so they take turns
        self.spoiled = False  # a step kept one of its results, which a replay would overwrite

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        count = math.prod(shape)
        size = _size_for(count * dtype.itemsize)
        group = self._buffers.setdefault(size, [])
        buffer = next((buffer for buffer in group if buffer.array() is None), None)
        if buffer is None:
            raw = np.empty(size + ALIGNMENT, np.uint8)
            buffer = _Buffer(raw[-raw.ctypes.data % ALIGNMENT :].data)
            group.append(buffer)
        array = np.frombuffer(buffer.memory, dtype, count)
        buffer.user = weakref.ref(array)
        return array.reshape(shape)

    def owns(self, array: np.ndarray) -> bool:
        root = array.base
        return isinstance(root, np.ndarray) and any(
            b.array() is root for b in self._buffers.get(_size_for(root.nbytes), [])
        )

    def in_use(self) -> bool:
        return any(buffer.array() is not None for group in self._buffers.values() for buffer in group)


def _size_for(nbytes: int) -> int:
    return max(ALIGNMENT, 1 << (nbytes - 1).bit_length())


_pool: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextlib.contextmanager
def reusing(pool: Pool | None = None) -> Iterator[None]:
    """Take results from `pool` within a block: by default the pool already in use, or else a new one."""
    token = _pool.set(pool or _pool.get() or Pool())
    try:
        yield
    finally:
        _pool.reset(token)


def pool_for_steps() -> Pool:
    """The pool of this call's captured steps. Nothing else may live there, since a replay writes without asking."""
    pool = _pool.get() or Pool()
    pool.for_steps = pool.for_steps or Pool()
    return pool.for_steps


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An aligned, C-ordered array whose values are not set."""
    return (_pool.get() or Pool()).empty(shape, np.dtype(dtype))
