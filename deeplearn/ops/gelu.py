"""The Gaussian error linear unit (GELU): x times p, the probability that a standard normal number lies below x.

    y = x p        dy/dx = p + x dp/dx

    exact       p = (1 + erf(x / sqrt 2)) / 2        dp/dx = e^(-x^2 / 2) / sqrt(2 pi)
    tanh form   p = (1 + tanh u) / 2                 dp/dx = 2 p (1 - p) A (1 + 3 B x^2)
                with u = A (x + B x^3), A = sqrt(2 / pi) and B = 0.044715

The two forms of y differ by less than 0.0005.

Source: Hendrycks and Gimpel (2016), "Gaussian Error Linear Units (GELUs)", section 2.
"""

import math

import numpy as np

from deeplearn.ops.dispatch import Array, operation

A, B = math.sqrt(2 / math.pi), 0.044715
FLAT = 10.0  # beyond this distance from 0, p is 0 or 1 to rounding. Clipping x there keeps x^3 from overflowing.


@operation(x="...")
def gelu(x: Array, exact: bool = False) -> Array:
    """
    >>> gelu(np.array([-1.0, 0.0, 1.0])).round(3)
    array([-0.159,  0.   ,  0.841])
    """
    return x * _probability(np.clip(x, -FLAT, FLAT), exact)


@operation(x="...", dy="...")
def gelu_backward(x: Array, dy: Array, exact: bool = False) -> Array:
    """Two values of x can give the same y, so this needs x."""
    x = np.clip(x, -FLAT, FLAT)
    p = _probability(x, exact)
    dp_dx = np.exp(-x * x / 2) / math.sqrt(2 * math.pi) if exact else 2 * p * (1 - p) * A * (1 + 3 * B * x * x)
    return dy * (p + x * dp_dx)


def _probability(x: Array, exact: bool) -> Array:
    if exact:
        from scipy.special import erf  # NumPy has none, and SciPy is slow to import

        return (1 + erf(x / math.sqrt(2))) / 2
    return (1 + np.tanh(A * (x + B * x * x * x))) / 2
