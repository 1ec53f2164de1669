"""Cross-entropy of a softmax against a table of targets, which need not be one-hot."""

from deeplearn.ops.dispatch import Array, operation
from deeplearn.ops.loss import log_softmax


@operation(z="K N", t="K N")
def soft_cross_entropy(z: Array, t: Array) -> Array:
    """L = -(1/N) sum of t ln p, for p = softmax(z). ln p is taken from z, so it stays finite where p underflows.

    If each column of t sums to 1, the gradient is dz = (p - t) / N.

    >>> import numpy as np
    >>> float(soft_cross_entropy(np.array([[0.0], [1000.0]]), np.array([[0.25], [0.75]])))
    250.0
    """
    return -(t * log_softmax(z)).sum() / z.shape[1]
