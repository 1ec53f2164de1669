"""The GPU's memory and CuPy's pool, in host memory.

A new chunk and the margins around it are full of NaN, so reading what was never written spoils a result, and a write
just outside is noticed. Accesses further out, or into another part of the same chunk, are not.
"""

import contextlib
import weakref
from contextvars import ContextVar

import numpy as np

CAPACITY = 2**33
ALIGNMENT = MARGIN = 256
UNWRITTEN = 0xFF  # NaN in every float type, and -1 in every signed one


class OutOfMemoryError(MemoryError):
    pass


class Chunk:
    def __init__(self, nbytes):
        padded = np.full(nbytes + 2 * MARGIN + ALIGNMENT, UNWRITTEN, np.uint8)
        start = MARGIN + -padded.ctypes.data % ALIGNMENT
        self.before, self.bytes, self.after = padded[:start], padded[start:][:nbytes], padded[start + nbytes :]
        self.start = padded.ctypes.data + start

    def holds(self, address):
        return self.start <= address < self.start + self.bytes.size

    def margins_are_unwritten(self):
        return set(self.before.tobytes() + self.after.tobytes()) == {UNWRITTEN}


class Pool:
    """Frees a chunk as soon as its last array goes."""

    def __init__(self):
        self.limit = 0
        self.chunks = weakref.WeakSet()

    def malloc(self, nbytes):
        if self.limit and self.used_bytes() + nbytes > self.limit:
            raise OutOfMemoryError(nbytes)
        self.chunks.add(chunk := Chunk(nbytes))
        return chunk

    def used_bytes(self):
        return sum(chunk.bytes.size for chunk in self.chunks)

    total_bytes = used_bytes

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass

    def get_limit(self):
        return self.limit

    def set_limit(self, size):
        self.limit = size


pool = Pool()
allocator = ContextVar("allocator", default=pool.malloc)
_by_address = weakref.WeakValueDictionary()


@contextlib.contextmanager
def using_allocator(malloc):
    token = allocator.set(malloc)
    try:
        yield
    finally:
        allocator.reset(token)


def give_out(address, chunk):
    """Remember whose address a kernel may get."""
    _by_address[address] = chunk
    return address


def chunk_at(address):
    chunk = _by_address.get(address)
    assert chunk is not None, "a kernel got the address of memory that has been freed"
    return chunk
