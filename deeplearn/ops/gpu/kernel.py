"""Compiling and launching the kernels in the .cu files.

A file is compiled for given constants, such as a window and a tile, so that loops unroll and all their loads are under
way together. What varies within one run, such as the batch size, is an argument. CuPy keeps what it compiles on disk.
"""

import contextlib
import functools
import math
import weakref
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import DTypeLike

from deeplearn.ops.devices import Array
from deeplearn.ops.gpu.driver import KernelCall
from deeplearn.ops.window import Window

C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "uint8": "unsigned char"}
MOST_VALUES = 2**30  # in one array of a step, since kernels index with 32 bits
WARP = 32
THREADS = 256  # in a block, where nothing speaks for another number
MANY = 2**16  # threads that keep a large GPU busy


class Launch(NamedTuple):
    """A kernel call, and the memory that it reads and writes, as ranges of addresses."""

    name: str
    call: KernelCall
    settings: tuple  # everything about it but the addresses
    reads: list[tuple[int, int]]
    writes: list[tuple[int, int]]


class Notes(NamedTuple):
    launch: bool  # whether kernels are launched as well as noted
    launches: list[Launch]
    results: list[weakref.ref]


_notes: ContextVar[Notes | None] = ContextVar("notes", default=None)


@contextlib.contextmanager
def noting(launch: bool) -> Iterator[Notes]:
    """Note the kernels of a block, and the arrays made for their results."""
    token = _notes.set(notes := Notes(launch, [], []))
    try:
        yield notes
    finally:
        _notes.reset(token)


class Kernels:
    """The kernels of a .cu file, or of several with spaces between, for the float type T and the given constants."""

    def __init__(self, file: str, dtype: DTypeLike, **constants: Any) -> None:
        self.dtype = np.dtype(dtype)
        self._key = file, (("T", self.dtype), *constants.items())

    def launch(
        self,
        name: str,
        blocks: int,
        threads: int | tuple[int, int],
        reads: Sequence[Any],
        writes: Sequence[Any],
        numbers: Sequence[Any] = (),
    ) -> None:
        """Call name(*reads, *writes, *numbers). None is a null pointer, and a list of arrays is a List of pointers.

        Among the numbers, an int is an int, a float is a T, and a NumPy array is a List.
        """
        function, block = _function(*self._key, name), threads if isinstance(threads, tuple) else (threads, 1)
        values = [self._number(number) for number in numbers]
        call = KernelCall(function, blocks, block, [*map(_pointers, reads), *map(_pointers, writes), *values])
        notes = _notes.get()
        if notes:
            settings = function, blocks, block, *(value.tobytes() for value in values)
            notes.launches.append(Launch(name, call, settings, _ranges(reads), _ranges(writes)))
        if not notes or notes.launch:
            call.launch()

    def _number(self, value: Any) -> np.ndarray:
        if isinstance(value, np.ndarray):
            return np.ascontiguousarray(value)
        return np.array(value, self.dtype if isinstance(value, float) else np.int32)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    if math.prod(shape) > MOST_VALUES:
        raise cupy.cuda.memory.OutOfMemoryError(math.prod(shape) * np.dtype(dtype).itemsize, 0, 0)
    array = cupy.empty(shape, dtype)
    if notes := _notes.get():
        notes.results.append(weakref.ref(array))
    return array


def strides(array: Array) -> list[int]:
    """In values, not bytes. An axis of length 1 has none."""
    return [step // array.itemsize * (length > 1) for step, length in zip(array.strides, array.shape, strict=True)]


def widest_pack(length: int, *arrays: Array) -> int:
    """How many neighbouring values one instruction can move, in rows of this length: up to 16 bytes, if aligned."""
    itemsize = arrays[0].itemsize
    return math.gcd(16, length * itemsize, *(array.data.ptr for array in arrays)) // itemsize


def pack_for(length: int, *arrays: Array) -> int:
    """`widest_pack` for large arrays. Small ones are done sooner with a thread for each value."""
    return widest_pack(length, *arrays) if arrays[0].size >= 2 * MANY else 1


def pieces(count: int, size: int) -> int:
    """How many pieces of `size` cover `count`."""
    return -(-count // size)


def even_piece(count: int, most: int) -> int:
    """The smallest size that covers `count` in as few pieces as `most` does."""
    return pieces(count, pieces(count, most))


def geometry(window: Window, x_shape: tuple[int, ...]) -> dict[str, int]:
    """The constants that describe a window on an input."""
    names = ("H", "W", "HO", "WO", "KH", "KW", "STRIDE_H", "STRIDE_W", "DILATION_H", "DILATION_W", "TOP", "LEFT")
    sizes = *x_shape[1:3], *window.output_size(*x_shape[1:3])
    values = *sizes, *window.size, *window.stride, *window.dilation, *window.padding[::2]
    return {"PADDED": any(window.padding), **dict(zip(names, values, strict=True))}


def source(file: str, constants: tuple[tuple[str, Any], ...]) -> str:
    """The text that is compiled: the constants, common.cuh and the file."""
    folder = Path(__file__).parent
    lines = [_definition(name, value) for name, value in constants]
    return "\n".join([*lines, *((folder / name).read_text(encoding="utf-8") for name in ("common.cuh", *file.split()))])


def _definition(name: str, value: Any) -> str:
    if isinstance(value, np.dtype):
        return f"using {name} = {C_TYPES[value.name]};"
    return f"#define {name} {value}" if isinstance(value, str) else f"constexpr int {name} = {int(value)};"


@functools.cache
def _module(file: str, constants: tuple[tuple[str, Any], ...]) -> Any:
    return cupy.RawModule(code=source(file, constants), options=("--std=c++17",))


@functools.cache
def _function(file: str, constants: tuple[tuple[str, Any], ...], name: str) -> int:
    return _module(file, constants).get_function(name).kernel.ptr


def _pointers(argument: Any) -> np.ndarray:
    arrays = argument if isinstance(argument, list) else [argument]
    return np.array([0 if array is None else array.data.ptr for array in arrays], np.uint64)


def _ranges(arguments: Sequence[Any]) -> list[tuple[int, int]]:
    ranges = []
    for argument in arguments:
        for array in argument if isinstance(argument, list) else [argument]:
            if array is not None:
                reaches = [(length - 1) * step for length, step in zip(array.shape, array.strides, strict=True)]
                low = array.data.ptr + sum(reach for reach in reaches if reach < 0)
                ranges.append((low, low + sum(map(abs, reaches)) + array.itemsize))
    return ranges
