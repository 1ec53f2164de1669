"""Software prefetching, in a kernel that walks along an array too large for the caches.

A core's own prefetcher starts late and stops at each page, and prefetching can double the speed of such a pass. On a
small array it would only drag in what another thread is working on.
"""

from typing import Any

import numpy as np

from deeplearn.ops.cpu.native import inner
from deeplearn.ops.cpu.vector import COLUMNS, VECTOR_BYTES, lanes, prefetch_bytes

AHEAD, LARGE = 2048, 2**22  # bytes


def is_large(x: np.ndarray) -> bool:
    return x.nbytes >= LARGE


@inner
def prefetch_ahead(x: Any, at: int) -> None:
    """Prefetch the wide vector that lies a little after x[at]."""
    for line in range(AHEAD, AHEAD + COLUMNS * VECTOR_BYTES, 64):
        prefetch_bytes(x, at, line)


@inner
def prefetch_within(x: Any, at: int, stop: int) -> None:
    """`prefetch_ahead`, for an array of any size: it leaves alone what lies past x[stop], which is another part's."""
    if at + (AHEAD // VECTOR_BYTES + COLUMNS) * lanes(x) <= stop:
        prefetch_ahead(x, at)


@inner
def prefetch_range(x: Any, count: int) -> None:
    """Prefetch `count` numbers at once, so that their cache misses overlap."""
    for at in range(0, count, 64 * lanes(x) // VECTOR_BYTES):
        prefetch_bytes(x, at, 0)
