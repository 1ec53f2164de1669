"""Cross-channel normalisation of x, seen as (C, M), with vectors along the M positions and samples."""

from typing import Any

import numpy as np

from deeplearn.ops.cpu.kernel import Pointer, block, kernel, optional
from deeplearn.ops.cpu.native import given, inner, scratch
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, sqrt, store
from deeplearn.ops.dispatch.memory import empty


def cross_channel_norm(x: np.ndarray, n: int, alpha: float, beta: float, k: float) -> np.ndarray:
    return cross_channel_norm_backward(x, None, n, alpha, beta, k)


def cross_channel_norm_backward(
    x: np.ndarray, dy: np.ndarray | None, n: int, alpha: float, beta: float, k: float
) -> np.ndarray:
    out, terms = empty(x.shape, x.dtype), optional(None, x.dtype) if dy is None else empty(x.shape, x.dtype)
    settings = int(n), float(alpha), float(beta), float(k)
    _normalise(x, optional(dy, x.dtype), out, terms, len(x), x.size // len(x), *settings, work=2 * x.size)
    return out


@inner
def _damping(s: Any, beta: float, x: Pointer, mask: Any, count: int) -> Any:
    """Return s^-beta. The usual beta needs only square roots, and any other is computed lane by lane."""
    if beta == 0.75:
        return 1 / (sqrt(s) * sqrt(sqrt(s)))
    powers = scratch(x)
    store(powers, 0, s, mask)
    powers[count] = -beta  # this gives the exponent the type of x, and a float32 power is faster
    exponent = powers[count]
    for lane in range(count):
        powers[lane] **= exponent
    return load(powers, 0, mask)


@kernel
def _normalise(
    part: int,
    parts: int,
    x: Pointer,
    dy: Pointer,
    out: Pointer,
    terms: Pointer,
    C: int,
    M: int,
    n: int,
    alpha: float,
    beta: float,
    k: float,
) -> None:
    """Write y to `out`, or dx if dy is given. Then `terms` holds dy y / s."""
    _, _, left, right = block(part, parts, parts, 1, M, 64)
    before, after, width = (n - 1) // 2, n // 2, COLUMNS * lanes(x)
    for m in range(left, right, width):
        mask = first(right - m, x)
        for c in range(C):
            at, squares = c * M + m, full(0, x, mask)
            for j in range(max(c - before, 0), min(c + after + 1, C)):
                neighbour = load(x, j * M + m, mask)
                squares += neighbour * neighbour
            s = k + alpha / n * squares
            damping = _damping(s, beta, x, mask, min(width, right - m))
            y = load(x, at, mask) * damping
            if given(dy):
                store(out, at, load(dy, at, mask) * damping, mask)
                store(terms, at, load(dy, at, mask) * y / s, mask)
            else:
                store(out, at, y, mask)
        for j in range(C if given(dy) else 0):
            at, through_s = j * M + m, full(0, x, mask)
            for c in range(max(j - after, 0), min(j + before + 1, C)):
                through_s += load(terms, c * M + m, mask)
            store(out, at, load(out, at, mask) - 2 * alpha * beta / n * load(x, at, mask) * through_s, mask)
