"""The idx format of MNIST and its relatives.

A file is two zero bytes, a type code, the number of axes, each axis's length as four big-endian bytes, and the values.
"""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

MAX_BYTES = 2**31
UNSIGNED_BYTES = 0x08
_MAX_COMPRESSION = 1100  # gzip cannot shrink anything by more than this factor


def read_idx(path: Path) -> np.ndarray:
    """Return the uint8 array in an idx file, gzipped or not."""
    with open(path, "rb") as file:
        gzipped = file.peek(2).startswith(b"\x1f\x8b")  # browsers unpack a download and keep its ".gz"
        try:
            return _read_values(gzip.GzipFile(fileobj=file) if gzipped else file, path)
        except (EOFError, gzip.BadGzipFile, zlib.error, struct.error) as error:
            raise ValueError(f"{path} is damaged or incomplete ({error}). Download it again.") from error


def _read_values(file: BufferedIOBase, path: Path) -> np.ndarray:
    zeros, code, axes = struct.unpack(">HBB", file.read(4))
    if zeros or code != UNSIGNED_BYTES or not 1 <= axes <= 4:
        raise ValueError(f"{path} is not an idx file of unsigned bytes with 1 to 4 axes, as MNIST's files are.")
    shape = struct.unpack(f">{axes}I", file.read(4 * axes))
    size = math.prod(shape)
    if not 0 < size <= MAX_BYTES:
        raise ValueError(f"{path} declares the shape {shape}, but an idx file may hold 1 to {MAX_BYTES:,} values.")
    if size > _MAX_COMPRESSION * path.stat().st_size:
        raise EOFError(f"it is too short for the {size:,} values that it declares")
    values = np.empty(size, np.uint8)
    if file.readinto(values.data) < size:
        raise EOFError(f"it ends before the {size:,} values that it declares")
    if file.read(1):  # reaching the end also checks gzip's checksum
        raise ValueError(f"{path} is damaged: it goes on after the {size:,} values that it declares.")
    return values.reshape(shape)
