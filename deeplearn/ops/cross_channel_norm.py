"""Cross-channel (local response) normalisation: a value is scaled down by the squares in the n nearest channels.

    s[c] = k + (alpha / n) * sum of x[j]^2, for j from c - floor((n-1)/2) to c + floor(n/2)        y = x s^-beta

    dx[j] = dy[j] s[j]^-beta - (2 alpha beta / n) x[j] * sum of dy[c] y[c] / s[c], over each c whose sum holds j

Channels beyond the ends count as zero. Source: Krizhevsky, Sutskever and Hinton (2012), section 3.3, whose alpha is
this alpha / n.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


@operation(x="C ...")
def cross_channel_norm(x: Array, n: int, alpha: float, beta: float, k: float) -> Array:
    """
    >>> cross_channel_norm(np.array([3.0, 4.0]), n=3, alpha=3, beta=0.5, k=0)
    array([0.6, 0.8])
    """
    s = k + alpha / n * _neighbour_sums(x**2, before=(n - 1) // 2, after=n // 2)
    return x * s**-beta


@operation(x="C ...", dy="C ...")
def cross_channel_norm_backward(x: Array, dy: Array, n: int, alpha: float, beta: float, k: float) -> Array:
    s = k + alpha / n * _neighbour_sums(x**2, before=(n - 1) // 2, after=n // 2)
    damping = s**-beta
    through_s = _neighbour_sums(dy * x * damping / s, before=n // 2, after=(n - 1) // 2)
    return dy * damping - 2 * alpha * beta / n * x * through_s


def _neighbour_sums(x: Array, before: int, after: int) -> Array:
    sums = np.copy(x)
    for shift in range(1, min(before + 1, len(x))):
        sums[shift:] += x[:-shift]
    for shift in range(1, min(after + 1, len(x))):
        sums[:-shift] += x[shift:]
    return sums
