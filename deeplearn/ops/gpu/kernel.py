"""Launching a kernel, and recording each launch for recorder.py."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import DTypeLike

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.compiling import kernel_address
from deeplearn.ops.gpu.driver import KernelCall

MAX_VALUES = 2**30  # in one array of a step, since kernels index with 32 bits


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


_notes: ContextVar[Notes | None] = ContextVar("notes", default=None)


@contextlib.contextmanager
def noting(launch: bool) -> Iterator[Notes]:
    """Record the kernel launches within a `with` block."""
    token = _notes.set(notes := Notes(launch, []))
    try:
        yield notes
    finally:
        _notes.reset(token)


class Kernels:
    """The kernels of a .cu file, or of several with spaces between, for the float type T and the given constants."""

    def __init__(self, file: str, dtype: DTypeLike, **constants: Any) -> None:
        self.file, self.dtype = file, np.dtype(dtype)
        self.constants = (("T", self.dtype), *constants.items())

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
        function = kernel_address(self.file, self.constants, name)
        block = threads if isinstance(threads, tuple) else (threads, 1)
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
    if math.prod(shape) > MAX_VALUES:
        raise cupy.cuda.memory.OutOfMemoryError(math.prod(shape) * np.dtype(dtype).itemsize, 0, 0)
    return cupy.empty(shape, dtype)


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
