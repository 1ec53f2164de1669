"""Memory for the results of CPU kernels.

A fresh array costs a page fault for every 4 kB, which can take longer than the arithmetic that fills it. So during a
call, the memory of an array that is gone serves the next result, and some large chunks are kept for the next call.
"""

import collections
import contextlib
import ctypes
import math
import threading
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64  # bytes in a cache line, and in the widest vector
TINY, LARGE = 2**13, 2**18  # bytes
LARGEST_SHAPE, ROOM_FOR_SHAPES = 2**20, 2**22  # bytes of one shape that has chunks to itself, and of all such
MAX_SPARE, SPARE_BYTES = 4, 2**29  # chunks that outlast their call, and the bytes of them all

_spare: collections.deque[np.ndarray] = collections.deque(maxlen=MAX_SPARE)


def address(array: np.ndarray) -> int:
    """array.ctypes.data. The buffer protocol gives it four times as quickly, but only for some arrays."""
    flags = array.flags
    if flags.c_contiguous and flags.writeable and array.size:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


class _Chunk:
    """A stretch of memory, and the arrays that live in it. Pages that no array has reached take up no memory."""

    def __init__(self, nbytes: int, shared: bool) -> None:
        raw = _raw(nbytes + ALIGNMENT) if shared else np.empty(nbytes + ALIGNMENT, np.uint8)
        window = raw[-address(raw) % ALIGNMENT :]  # lives for as long as this chunk or any of its arrays does
        if shared and raw.nbytes <= SPARE_BYTES:
            weakref.finalize(window, _keep, raw).atexit = False  # at exit, its arrays may still be in use
        self.memory = window.data if shared else window[:nbytes].data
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


def _keep(raw: np.ndarray) -> None:
    _spare.append(raw)
    with contextlib.suppress(IndexError):
        while sum(map(len, list(_spare))) > SPARE_BYTES:
            _spare.popleft()


def _raw(nbytes: int) -> np.ndarray:
    """A spare chunk's memory if some is of about the right size, and else new memory."""
    with contextlib.suppress(IndexError):  # another thread may take the last one
        for _ in range(len(_spare)):
            if nbytes <= len(raw := _spare.popleft()) <= 2 * nbytes:
                return raw
            _spare.append(raw)
    return np.empty(nbytes, np.uint8)


class Pool:
    """Large results share chunks. A small one has a chunk to itself, so keeping it does not keep much memory.

    In a replayed step, results of a middling size take over only the memory of their own shape. Threads share those out
    alike, so each core writes where it wrote before, and does not have to fetch that memory from another core.
    """

    def __init__(self, replayed: bool = False) -> None:
        self.replayed = replayed
        self._chunks: dict[Any, list[_Chunk]] = {}
        self._room_for_shapes = ROOM_FOR_SHAPES if replayed else 0
        self._results: Any = weakref.WeakValueDictionary() if replayed else None
        self.for_steps: Pool | None = None
        self.thread = threading.get_ident()  # the one that may use it
        self.is_spoiled = False  # a step may have kept one of its results, which a replay would overwrite

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        count = math.prod(shape)
        if count * dtype.itemsize <= TINY and not self.replayed:  # NumPy is quicker, but moves a replay's arrays
            return np.empty(shape, dtype)
        nbytes = _rounded(count * dtype.itemsize)
        if shape not in self._chunks and TINY < nbytes <= min(LARGEST_SHAPE, self._room_for_shapes):
            self._chunks[shape], self._room_for_shapes = [], self._room_for_shapes - nbytes
        shared = nbytes >= LARGE and shape not in self._chunks
        chunks = self._chunks.setdefault(shape if shape in self._chunks else min(nbytes, LARGE), [])
        for chunk in chunks:
            if (array := chunk.place(count, dtype, nbytes)) is not None:
                break
        else:
            room = max(4 * nbytes, sum(len(chunk.memory) for chunk in chunks)) if shared else nbytes
            chunks.append(_Chunk(room, shared))
            array = chunks[-1].place(count, dtype, nbytes)
            assert array is not None
        if self.replayed:
            self._results[id(array)] = array
        return array.reshape(shape)

    def owns(self, array: np.ndarray) -> bool:
        """Whether the array is, or is a view of, a result in this pool of recorded steps."""
        return id(array.base) in self._results


def _rounded(nbytes: int) -> int:
    return max(ALIGNMENT, 1 << (nbytes - 1).bit_length()) if nbytes < LARGE else nbytes + -nbytes % ALIGNMENT


_pool: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextlib.contextmanager
def reusing(pool: Pool | None = None) -> Iterator[None]:
    """Take results from `pool` within a block: by default the pool already in use, or else a new one."""
    token = _pool.set(pool or current_pool())
    try:
        yield
    finally:
        _pool.reset(token)


def pool_for_steps() -> Pool:
    """The pool of this call's recorded steps. Nothing else may live there, since a replay writes without asking."""
    pool = current_pool()
    if pool.for_steps is None or pool.for_steps.is_spoiled:
        pool.for_steps = Pool(replayed=True)
    return pool.for_steps


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A C-ordered array whose values are not set."""
    return current_pool().empty(shape, np.dtype(dtype))


def current_pool() -> Pool:
    pool = _pool.get()
    return pool if pool is not None and pool.thread == threading.get_ident() else Pool()
