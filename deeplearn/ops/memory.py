"""Memory for the results of CPU kernels.

A fresh array costs a page fault for every 4 kB, which can take longer than the arithmetic that fills it. So during a
call, the memory of an array that is gone serves the next result.
"""

import contextlib
import itertools
import math
import threading
import weakref
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64  # bytes in a cache line, and in the widest vector
LARGE = 2**18  # bytes


class _Chunk:
    """A stretch of memory, and the arrays that live in it. Pages that no array has reached take up no memory."""

    def __init__(self, nbytes: int) -> None:
        raw = np.empty(nbytes + ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % ALIGNMENT
        self.memory = raw[start : start + nbytes].data
        self.users: list[tuple[int, int, weakref.ref]] = []  # (start, end, array). Every view keeps its array alive.

    def place(self, count: int, dtype: np.dtype, nbytes: int) -> np.ndarray | None:
        """An array in the first gap that is large enough."""
        start, index = 0, 0
        while index < len(self.users):
            begin, end, user = self.users[index]
            if user() is None:
                del self.users[index]
            elif begin - start >= nbytes:
                break
            else:
                start, index = end, index + 1
        if start + nbytes > len(self.memory):
            return None
        array = np.frombuffer(self.memory, dtype, count, start)
        self.users.insert(index, (start, start + nbytes, weakref.ref(array)))
        return array


class Pool:
    """Large results share chunks. A small one has a chunk to itself, so keeping it does not keep much memory."""

    def __init__(self) -> None:
        self._chunks: dict[int, list[_Chunk]] = {}
        self.for_steps: Pool | None = None
        self.lock = threading.Lock()  # replayed steps share their memory, so they take turns
        self.spoiled = False  # a step kept one of its results, which a replay would overwrite

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        count = math.prod(shape)
        nbytes = _rounded(count * dtype.itemsize)
        chunks = self._chunks.setdefault(min(nbytes, LARGE), [])
        for chunk in chunks:
            if (array := chunk.place(count, dtype, nbytes)) is not None:
                return array.reshape(shape)
        chunks.append(_Chunk(nbytes if nbytes < LARGE else max(4 * nbytes, sum(len(c.memory) for c in chunks))))
        return self.empty(shape, dtype)

    def owns(self, array: np.ndarray) -> bool:
        root = array.base
        chunks = self._chunks.get(min(_rounded(root.nbytes), LARGE), []) if isinstance(root, np.ndarray) else []
        return any(user() is root for chunk in chunks for *_, user in chunk.users)

    def in_use(self) -> bool:
        chunks = itertools.chain(*self._chunks.values())
        return any(user() is not None for chunk in chunks for *_, user in chunk.users)


def _rounded(nbytes: int) -> int:
    return max(ALIGNMENT, 1 << (nbytes - 1).bit_length()) if nbytes < LARGE else nbytes + -nbytes % ALIGNMENT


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
