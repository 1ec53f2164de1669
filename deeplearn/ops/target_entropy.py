"""Cross-entropy of a softmax against a table of targets, which need not be one-hot."""

import numpy as np

from deeplearn.ops.devices import Array
from deeplearn.ops.dispatch import operation


@operation(z="K N", t="K N")
def target_entropy(z: Array, t: Array) -> Array:
    """L = -(1/N) sum of t ln p, for p = softmax(z). ln p is taken from z, so it stays finite where p underflows.

    If each column of t sums to 1, the gradient is dz = (p - t) / N.

    >>> float(target_entropy(np.array([[0.0], [1000.0]]), np.array([[0.25], [0.75]])))
    250.0
    """
    shifted = z - z.max(axis=0)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=0))
    return -(t * log_p).sum() / z.shape[1]
