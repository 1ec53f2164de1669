"""Finding the GPU, and deciding whether to use it. This file imports without CuPy."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.dispatch.signals import holding_interrupts

# Starting CuPy and compiling a network's kernels takes some seconds: about as long as a CPU needs for this many
# floating-point operations. The choice depends on nothing else, so a repeated call gives the same numbers again.
WORK_THAT_PAYS = 5e11
SHARE_FOR_DATA = 0.5  # of the free memory; the rest is for a step's own arrays

INSTALL = 'Install it with: pip install "cupy-cuda13x[ctk]"'

batch_size: ContextVar[int] = ContextVar("batch_size", default=0)  # the largest batch drawn in this call


@functools.cache
def problem() -> str | None:
    """Return why the GPU cannot be used, or None if it can."""
    try:
        with holding_interrupts(), warnings.catch_warnings(action="ignore"):  # CuPy warns when it finds no CUDA
            import cupy
    except ImportError as error:
        return f"CuPy is missing. {INSTALL}" if error.name == "cupy" else f"CuPy does not load. {INSTALL}"
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"CuPy finds no NVIDIA GPU ({error}). Install or update NVIDIA's driver"
    try:
        cupy.arange(2).get()
    except Exception as error:  # a missing compiler or header, or a card that is full or reserved
        return f"CuPy cannot run a kernel ({' '.join(str(error).split())[:200]}). {INSTALL}"
    return None


def works() -> bool:
    return problem() is None


def pays(work: float) -> bool:
    return work >= WORK_THAT_PAYS and works()


def name() -> str:
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Run a block on the GPU's default stream, and explain a missing GPU or a lack of memory."""
    if not works():
        raise RuntimeError(f'device="gpu" cannot be used: {problem()}. Or pass device="cpu".')
    import cupy

    token = batch_size.set(0)
    try:
        with cupy.cuda.Stream.null:
            yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        size = batch_size.get()
        advice = f" with batches of {size}. Try a batch size of {size // 2}" if size > 1 else ". Try a smaller network"
        raise MemoryError(f'The GPU ran out of memory{advice}, or pass device="cpu".') from error
    finally:
        batch_size.reset(token)


def has_room(nbytes: int) -> bool:
    import cupy

    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    if pool.get_limit():
        free = min(free, pool.get_limit() - pool.used_bytes())
    return nbytes <= SHARE_FOR_DATA * free


def upload(array: np.ndarray) -> Array:
    """Return a copy on the GPU with the same memory layout, so that a transposed data set is not rearranged."""
    import cupy

    order = [] if array.flags.c_contiguous else np.argsort(-np.abs(array.strides), kind="stable").tolist()
    packed = np.asarray(array.transpose(order) if order else array, order="C")
    sent = cupy.empty(packed.shape, packed.dtype)
    sent.set(packed)
    return sent.transpose(np.argsort(order).tolist()) if order else sent
