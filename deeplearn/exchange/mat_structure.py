"""Checking a .mat file's structure before SciPy reads it.

SciPy trusts the file: an unknown type code or deep nesting crashes Python, and a wrong length takes all the memory. So
this goes through the file in the order that SciPy will. After a header of 128 bytes, everything is an
element: a type, a length, and that many bytes. A matrix is an element that is made of elements.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

MAX_DEPTH = 50
MAX_ARRAYS = 1_000_000  # each cell counts, and each field of each struct
MAX_BYTES = 2**32  # once unpacked

NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
MATRIX, COMPRESSED, TEXTS = 14, 15, (16, 17, 18)
CELL, STRUCT, OBJECT, CHARACTERS, SPARSE, FUNCTION, OPAQUE = 1, 2, 3, 4, 5, 16, 17  # a matrix's class; 6 to 15: numbers
COMPLEX = 0x800
HEADER_BYTES = 128
_PIECE = 2**15  # of packed bytes, which unpack to 34 MB at most


class TooLarge(ValueError):
    """The file is past one of the limits."""


class OtherFormat(ValueError):
    """The file is valid, but in a format that SciPy cannot read."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise TooLarge(f"Structs and cells may be nested {MAX_DEPTH} deep at most.")


def check_structure(file: BinaryIO) -> None:
    """Raise an error unless SciPy can read the file safely."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    header = file.read(HEADER_BYTES)
    if 0 in header[:4]:
        _check_version_4(file, size)
        return
    _refuse_other_formats(header)
    if header[124:] not in (b"\0\1IM", b"\1\0MI"):
        raise ValueError("it has another header")
    walk, at = _Walk("<" if header.endswith(b"IM") else ">"), HEADER_BYTES
    while at < size:
        file.seek(at)
        kind, length = walk.words.unpack(file.read(8))
        if kind == COMPRESSED:
            walk.compressed_variable(_unpacked(file, length))
        else:
            walk.variable(file, at, size)
        at += 8 + length


def _refuse_other_formats(header: bytes) -> None:
    if header[124:] in (b"\0\2IM", b"\2\0MI"):
        raise OtherFormat(
            "a MATLAB v7.3 file, which is HDF5 inside, and load_mat reads versions up to 7. In MATLAB, load it and "
            "save it again with save('name.mat', '-v7'). Without MATLAB, the package h5py can read its plain arrays."
        )
    if header.startswith((b"# Created by Octave", b"Octave-1-", b"\x89HDF")):
        raise OtherFormat(
            "in one of Octave's own formats. In Octave, load it and save it again with save('-v7', 'name.mat')."
        )


def _unpacked(file: BinaryIO, length: int) -> Iterator[bytes]:
    unpacker = zlib.decompressobj()
    while not unpacker.eof and (packed := file.read(min(length, _PIECE))):
        length -= len(packed)
        yield unpacker.decompress(packed)


class _Walk:
    """Walks through the elements of a file, and counts its arrays and bytes against the limits."""

    def __init__(self, order: str) -> None:
        self.order, self.words = order, struct.Struct(f"{order}II")
        self.arrays = self.bytes = 0

    def variable(self, file: BinaryIO, at: int, size: int, more: Iterable[bytes] = ()) -> None:
        """Check the variable at offset `at`. Pieces of `more` are appended to the file as they are needed."""
        self.file, self.at, self.size, self.more = file, at, size, iter(more)
        self._count(arrays=1)
        self._matrix(0)

    def compressed_variable(self, pieces: Iterator[bytes]) -> None:
        self.variable(io.BytesIO(), 0, 0, pieces)
        if self.size > self.at or any(pieces):  # reaching the end also tests the checksum
            raise ValueError("a variable goes on after its end")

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
        """Skip a matrix's own elements, and return how many matrices follow inside it."""
        if kind == OPAQUE:
            self._skip(elements=3)
            return 1
        shape = self._sizes()
        count = math.prod(shape)
        self._skip(elements=2 if kind == OBJECT else 1)  # its name, and its class's
        if kind in (CELL, FUNCTION):
            return self._count(arrays=count if kind == CELL else 1)
        if kind in (STRUCT, OBJECT):
            [fields] = self._sizes()
            fields = self._skip() // fields  # the length of all the names, over that of one
            self._count(arrays=max(count, 1) * max(fields, 1))
            return count * fields
        if kind == CHARACTERS:
            if not self._skip():
                self._count(arrays=count)  # SciPy makes up that many spaces
            return 0
        if kind == SPARSE:
            rows, starts = self._indexes(), self._indexes()[: shape[1] + 1].astype(np.int64)
            if starts[0] or (starts[1:] < starts[:-1]).any() or starts[-1] > len(rows) or len(starts) <= shape[1]:
                raise ValueError("a sparse matrix has wrong columns")
            if (rows < 0).any() or (rows[: starts[-1]] >= shape[0]).any():
                raise ValueError("a sparse matrix has wrong rows")
        elif not 6 <= kind <= 15:
            raise ValueError(f"an array has the unknown class {kind}")
        self._skip(elements=parts)
        return 0

    def _element(self) -> tuple[int, int, int]:
        """Skip one element, and return its type, the offset of its data, and its length in bytes."""
        word, length = self._words()
        kind, start = word & 0xFFFF, self.at
        if (kind not in NUMBERS and kind not in TEXTS) or word >> 16 > 4:
            raise ValueError(f"an element has the unknown type {word}")
        if word >> 16:  # a short element shares one word with its type
            return kind, start - 4, word >> 16
        self._count(size=length)
        self._reach(start + length)
        self.at += length + -length % 8
        return kind, start, length

    def _skip(self, elements: int = 1) -> int:
        """Skip some elements, and return the length of the last."""
        for _ in range(elements):
            _, _, length = self._element()
        return length

    def _indexes(self) -> np.ndarray:
        kind, start, length = self._element()
        if NUMBERS[kind][0] == "f":
            raise ValueError("a size or an index is not a whole number")
        self.file.seek(start)
        return np.frombuffer(self.file.read(length), self.order + NUMBERS[kind])

    def _sizes(self) -> list[int]:
        numbers = self._indexes()
        if len(numbers) > 32:
            raise ValueError(f"an array has {len(numbers)} axes")
        sizes = numbers.tolist()
        if sizes and not 0 <= min(sizes) <= max(sizes) < 2**31:
            raise ValueError("a size is out of range")
        return sizes

    def _words(self) -> tuple[int, int]:
        self._reach(self.at + 8)
        self.file.seek(self.at)
        self.at += 8
        return self.words.unpack(self.file.read(8))

    def _reach(self, end: int) -> None:
        while self.size < end:
            if (piece := next(self.more, None)) is None:
                raise ValueError("it ends in the middle of an array")
            self.file.seek(self.size)
            self.size += self.file.write(piece)

    def _count(self, arrays: int = 0, size: int = 0) -> int:
        self.arrays, self.bytes = self.arrays + arrays, self.bytes + size
        if self.arrays > MAX_ARRAYS or self.bytes > MAX_BYTES:
            raise TooLarge(f"A .mat file may hold {MAX_ARRAYS:,} arrays, cells and fields, and 4 GiB once unpacked.")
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
        if at > size or max(rows, columns) > max(size, MAX_ARRAYS):
            raise ValueError("it ends in the middle of an array")
