"""Group normalisation. A part takes whole groups, and each lane of a vector always holds the same sample.

With few samples, a vector holds several positions of each, and `_means` adds up the lanes that share a sample.
"""

from typing import Any, NamedTuple

import numpy as np

from deeplearn.ops.cpu.arithmetic import zeros
from deeplearn.ops.cpu.kernel import Pointer, kernel, part_count, share
from deeplearn.ops.cpu.native import inner, scratch
from deeplearn.ops.cpu.vector import COLUMNS, VECTOR_BYTES, first, full, load, sqrt, store, total, where
from deeplearn.ops.dispatch.memory import empty


class _Sizes(NamedTuple):
    groups: int
    channels: int  # in one group
    length: int  # of one channel: its positions times N
    N: int
    width: int  # the lanes in use: a multiple of N, or a whole vector if N is larger
    step: int  # from one vector of a channel to the next with the same samples

    @classmethod
    def of(cls, x: np.ndarray, groups: int) -> "_Sizes":
        N, lanes = x.shape[-1], COLUMNS * VECTOR_BYTES // x.itemsize
        step = N * max(lanes // N, 1)
        return cls(groups, len(x) // groups, x.size // len(x), N, min(step, lanes), step)


@inner
def _means(sums: Any, x: Pointer, s: _Sizes) -> Any:
    """Turn each lane's sum into the mean of its sample over the group."""
    lanes, mask = scratch(x), first(s.width, x)
    store(lanes, 0, sums, mask)
    for lane in range(s.width - 1, s.N - 1, -1):
        lanes[lane - s.N] += lanes[lane]
    for lane in range(s.N, s.width):
        lanes[lane] = lanes[lane - s.N]
    return load(lanes, 0, mask) / (s.channels * s.length // s.N)


@inner
def _mask(i: int, n: int, x: Pointer, s: _Sizes) -> Any:
    """Return the mask of the vector at index i of a channel, whose first sample is n."""
    return first(min(s.width, s.step - n, s.length - i), x)


@inner
def _statistics(x: Pointer, g: int, n: int, eps: float, s: _Sizes) -> tuple[Any, Any]:
    """Return the mean and 1 / sqrt(var + eps) of group g, for the samples from n on."""
    sums = squares = full(0, x, first(0, x))
    for c in range(g * s.channels, (g + 1) * s.channels):
        for i in range(n, s.length, s.step):
            sums += load(x, c * s.length + i, _mask(i, n, x, s))
    mean = _means(sums, x, s)
    for c in range(g * s.channels, (g + 1) * s.channels):
        for i in range(n, s.length, s.step):
            mask = _mask(i, n, x, s)
            centred = where(mask, load(x, c * s.length + i, mask) - mean, 0)
            squares += centred * centred
    return mean, 1 / sqrt(_means(squares, x, s) + eps)


def group_norm(x: np.ndarray, gamma: np.ndarray, beta: np.ndarray, groups: int, eps: float) -> np.ndarray:
    y = empty(x.shape, x.dtype)
    _normalise(x, gamma, beta, float(eps), y, _Sizes.of(x, groups), work=x.size, parts=part_count(x.size, groups))
    return y


@kernel
def _normalise(
    part: int, parts: int, x: Pointer, gamma: Pointer, beta: Pointer, eps: float, y: Pointer, s: _Sizes
) -> None:
    start, stop = share(part, parts, s.groups)
    for g in range(start, stop):
        for n in range(0, s.N, s.width):
            mean, inverse_std = _statistics(x, g, n, eps, s)
            for c in range(g * s.channels, (g + 1) * s.channels):
                for i in range(n, s.length, s.step):
                    at, mask = c * s.length + i, _mask(i, n, x, s)
                    xhat = (load(x, at, mask) - mean) * inverse_std
                    store(y, at, gamma[c] * xhat + beta[c], mask)


def group_norm_backward(
    x: np.ndarray, dy: np.ndarray, gamma: np.ndarray, groups: int, eps: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    dx, sums, work = empty(x.shape, x.dtype), zeros((2, len(x)), x.dtype), 2 * x.size
    dgamma, dbeta = sums
    _backward(x, dy, gamma, float(eps), dx, sums, _Sizes.of(x, groups), work=work, parts=part_count(work, groups))
    return dx, dgamma, dbeta


@kernel
def _backward(
    part: int, parts: int, x: Pointer, dy: Pointer, gamma: Pointer, eps: float, dx: Pointer, sums: Pointer, s: _Sizes
) -> None:
    """`sums` receives dgamma, and then dbeta."""
    start, stop = share(part, parts, s.groups)
    zero = full(0, x, first(0, x))
    for g in range(start, stop):
        for n in range(0, s.N, s.width):
            mean, inverse_std = _statistics(x, g, n, eps, s)
            sum_dxhat = sum_dxhat_xhat = zero
            for c in range(g * s.channels, (g + 1) * s.channels):
                dgamma = dbeta = zero
                for i in range(n, s.length, s.step):
                    at, mask = c * s.length + i, _mask(i, n, x, s)
                    xhat = where(mask, (load(x, at, mask) - mean) * inverse_std, 0)
                    dgamma += load(dy, at, mask) * xhat
                    dbeta += load(dy, at, mask)
                sums[c] += total(dgamma)
                sums[s.groups * s.channels + c] += total(dbeta)
                sum_dxhat += gamma[c] * dbeta
                sum_dxhat_xhat += gamma[c] * dgamma
            mean_dxhat, mean_dxhat_xhat = _means(sum_dxhat, x, s), _means(sum_dxhat_xhat, x, s)
            for c in range(g * s.channels, (g + 1) * s.channels):
                for i in range(n, s.length, s.step):
                    at, mask = c * s.length + i, _mask(i, n, x, s)
                    xhat = (load(x, at, mask) - mean) * inverse_std
                    dxhat = gamma[c] * load(dy, at, mask)
                    store(dx, at, (dxhat - mean_dxhat - xhat * mean_dxhat_xhat) * inverse_std, mask)
