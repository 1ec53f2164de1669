"""Checking a .mat file's structure before SciPy reads it.

SciPy trusts the file: an unknown type code or deep nesting crashes Python, and a wrong length takes all the memory. So
this goes through the file in the order that SciPy will, and keeps nothing. After a header of 128 bytes, everything is
an element: a type, a length, and that many bytes. A matrix is an element that is made of elements.
"""

import io
import math
import struct
import zlib
from typing import BinaryIO

import numpy as np

MOST_DEPTH = 50
MOST_ARRAYS = 1_000_000  # each cell counts, and each field of each struct
MOST_BYTES = 2**32  # once unpacked

NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
MATRIX, COMPRESSED, TEXTS = 14, 15, (16, 17, 18)
CELL, STRUCT, OBJECT, CHARACTERS, SPARSE, FUNCTION, OPAQUE = 1, 2, 3, 4, 5, 16, 17  # a matrix's class; 6 to 15: numbers
COMPLEX = 0x800
_PIECE = 2**16


class TooLarge(ValueError):
    """The file is past one of the limits."""


def check_depth(depth: int) -> None:
    if depth > MOST_DEPTH:
        raise TooLarge(f"Structs and cells may be nested {MOST_DEPTH} deep at most.")


def check_structure(file: BinaryIO) -> None:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    header = file.read(128)
    if 0 in header[:4]:
        return _check_version_4(file, size)
    if header[124:] not in (b"\0\1IM", b"\1\0MI"):
        raise ValueError("it has another header")
    walk = _Walk(file, "<" if header.endswith(b"IM") else ">")
    while file.tell() < size:
        walk.variable()


class _Walk:
    def __init__(self, file: BinaryIO, order: str) -> None:
        self.file, self.order = file, order
        self.unpacker: zlib._Decompress | None = None
        self.left = 0  # of the variable's packed bytes
        self.arrays = self.bytes = 0

    def variable(self) -> None:
        start, self.unpacker = self.file.tell(), None
        kind, self.left = self._words()
        end = self.file.tell() + self.left
        if kind == COMPRESSED:
            self.unpacker = zlib.decompressobj()
        else:
            self.file.seek(start)
        self._count(arrays=1)
        self._matrix(0)
        self.file.seek(end)

    def _matrix(self, depth: int) -> None:
        check_depth(depth)
        kind, length = self._words()
        if kind != MATRIX or not (length or depth):
            raise ValueError("an array is missing")
        if length:
            self._words()
            flags, _ = self._words()
            for _ in range(self._inner_matrices(flags & 0xFF, parts=2 if flags & COMPLEX else 1)):
                self._matrix(depth + 1)

    def _inner_matrices(self, kind: int, parts: int) -> int:
        """Pass a matrix's own elements, and tell how many matrices follow inside it."""
        if kind == OPAQUE:
            self._skip(elements=3)
            return 1
        shape = self._whole_numbers().tolist()
        if len(shape) > 32:
            raise ValueError(f"an array has {len(shape)} axes")
        count = math.prod(shape)
        self._skip(elements=2 if kind == OBJECT else 1)  # its name, and its class's
        if kind in (CELL, FUNCTION):
            return self._count(arrays=count if kind == CELL else 1)
        if kind in (STRUCT, OBJECT):
            fields = int(self._whole_numbers().item())
            fields = self._skip() // fields  # the length of all the names, over that of one
            self._count(arrays=max(count, 1) * max(fields, 1))
            return count * fields
        if kind == CHARACTERS:
            if not self._skip():
                self._count(arrays=count)  # SciPy makes up that many spaces
            return 0
        if kind == SPARSE:
            rows, starts = self._whole_numbers(), self._whole_numbers()[: shape[1] + 1].astype(np.int64)
            if starts[0] or (np.diff(starts) < 0).any() or starts[-1] > len(rows) or len(starts) <= shape[1]:
                raise ValueError("a sparse matrix has wrong columns")
            if (rows[: starts[-1]] >= shape[0]).any():
                raise ValueError("a sparse matrix has wrong rows")
        elif not 6 <= kind <= 15:
            raise ValueError(f"an array has the unknown class {kind}")
        self._skip(elements=parts)
        return 0

    def _element(self, keep: bool) -> tuple[int, int, bytes]:
        """Its type, its length and, if asked for, its bytes."""
        [word] = struct.unpack(f"{self.order}I", self._read(4))
        kind, length = word & 0xFFFF, word >> 16
        if (kind not in NUMBERS and kind not in TEXTS) or length > 4:
            raise ValueError(f"an element has the unknown type {word}")
        if length:  # a short element shares one word with its type
            return kind, length, self._read(4)[:length]
        [length] = struct.unpack(f"{self.order}I", self._read(4))
        self._count(size=length)
        data, passed = bytearray(), 0
        while passed < length:
            piece = self._read(min(_PIECE, length - passed))
            if not piece:
                raise ValueError("it ends in the middle of an array")
            passed += len(piece)
            data += piece if keep else b""
        self._read(-length % 8)
        return kind, length, bytes(data)

    def _skip(self, elements: int = 1) -> int:
        return sum(self._element(keep=False)[1] for _ in range(elements))

    def _whole_numbers(self) -> np.ndarray:
        kind, _, data = self._element(keep=True)
        numbers = np.frombuffer(data, self.order + NUMBERS[kind])
        if numbers.dtype.kind == "f" or (numbers < 0).any() or (numbers >= 2**31).any():
            raise ValueError("a size or an index is out of range")
        return numbers

    def _words(self) -> tuple[int, int]:
        return struct.unpack(f"{self.order}II", self._read(8))

    def _read(self, count: int) -> bytes:
        if self.unpacker is None:
            return self.file.read(count)
        data = b""
        while len(data) < count and not self.unpacker.eof:
            packed = self.unpacker.unconsumed_tail
            if not packed:
                packed = self.file.read(min(self.left, io.DEFAULT_BUFFER_SIZE))
                self.left -= len(packed)
            piece = self.unpacker.decompress(packed, count - len(data))
            if not (packed or piece):
                break
            data += piece
        return data

    def _count(self, arrays: int = 0, size: int = 0) -> int:
        self.arrays, self.bytes = self.arrays + arrays, self.bytes + size
        if self.arrays > MOST_ARRAYS or self.bytes > MOST_BYTES:
            raise TooLarge(f"A .mat file may hold {MOST_ARRAYS:,} arrays, cells and fields, and 4 GiB once unpacked.")
        return arrays


def _check_version_4(file: BinaryIO, size: int) -> None:
    """Each variable is five numbers, a name and a matrix. The first number tells the byte order and the type."""
    file.seek(0)
    order = "<" if 0 <= struct.unpack("<i", file.read(4))[0] <= 5000 else ">"
    at = 0
    while at < size:
        file.seek(at)
        code, rows, columns, is_complex, name = struct.unpack(f"{order}5I", file.read(20))
        parts = 2 if is_complex == 1 and code % 10 != 2 else 1  # a sparse matrix has a column for its imaginary part
        at += 20 + name + rows * columns * parts * (8, 4, 4, 2, 2, 1)[code // 10 % 10]
        if at > size or max(rows, columns) > max(size, MOST_ARRAYS):
            raise ValueError("it ends in the middle of an array")
