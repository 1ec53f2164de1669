"""Launching the recurrent layers' kernels: one block for each sequence and direction. See recurrence.cuh."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import WARP, ceil_div
from deeplearn.ops.gpu.sums import MAX_THREADS, sum_columns

SHARED_BYTES = 47 * 1024
REGISTER_BYTES = 160_000  # of a multiprocessor's 256 kB, for weights


def unless_too_wide(plain: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Leave a cell that does not fit one block to the plain definition, which runs on CuPy's matrix products."""
    position = list(inspect.signature(plain).parameters).index("R")

    def choose(kernel: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(kernel)
        def run(*args: Any) -> Any:
            R = args[position]
            fits = R.shape[2] <= MAX_THREADS and 2 * R.shape[1] * R.itemsize <= SHARED_BYTES
            return (kernel if fits else inspect.unwrap(plain))(*args)

        return run

    return choose


def through_time(name: str, R: Array, reads: Sequence[Array], shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Launch a kernel and return its results, of the given shapes. The first of `reads` is (T, N, D, gates H)."""
    (T, N, D, rows), H = reads[0].shape, R.shape[2]
    threads = min(MAX_THREADS, WARP * ceil_div(rows, WARP))
    held = rows * H * R.itemsize <= REGISTER_BYTES
    file = f"recurrence.cuh {name.removesuffix('_backward')}.cu"
    kernels = Kernels(file, R.dtype, H=H, GATES=rows // H, THREADS=threads, HELD=held)
    results = [empty(shape, R.dtype) for shape in shapes]
    kernels.launch(name, N * D, threads, list(map(contiguous, reads)), results, (T, N, D))
    return results


def sum_over_sequences(db: Array) -> Array:
    """(N, D, gates H) -> (D, gates H)."""
    return sum_columns(db.reshape(len(db), -1)).reshape(db.shape[1:])
