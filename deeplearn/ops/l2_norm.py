"""L2 normalisation: the vector of channels at each position is scaled to a length of 1.

    norm = sqrt(sum of x^2)        y = x / max(norm, epsilon)

    dx = (dy - y * sum of y dy) / norm

The sums run over the channels. Making x longer does not change y, so backward removes the part of dy that lies along y.
Where the norm is below epsilon, the divisor is a constant, and dx = dy / epsilon.
"""

import numpy as np

from deeplearn import checks
from deeplearn.ops.dispatch import Array, operation


def _check_epsilon(epsilon: float) -> None:
    checks.positive("epsilon", epsilon)


@operation(lambda x, epsilon: _check_epsilon(epsilon), x="C ...")
def l2_norm(x: Array, epsilon: float) -> Array:
    """
    >>> l2_norm(np.array([3.0, 4.0]), 1e-12)
    array([0.6, 0.8])
    """
    norm = np.sqrt((x**2).sum(axis=0, keepdims=True))
    return x / np.maximum(norm, epsilon)


@operation(lambda x, dy, epsilon: _check_epsilon(epsilon), x="C ...", dy="C ...")
def l2_norm_backward(x: Array, dy: Array, epsilon: float) -> Array:
    norm = np.sqrt((x**2).sum(axis=0, keepdims=True))
    divisor = np.maximum(norm, epsilon)
    y = x / divisor
    along_y = np.where(norm < epsilon, 0, (y * dy).sum(axis=0, keepdims=True))
    return (dy - y * along_y) / divisor
