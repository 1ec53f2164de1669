"""The sparsity penalty of a sparse autoencoder, which keeps a unit's mean activation p near a target."""

import numpy as np

from deeplearn.ops.dispatch import Array, operation

MARGIN = 1e-7  # p is clipped to this distance from 0 and 1, where the derivative is infinite


@operation(p="F")
def sparsity_slope(p: Array, target: float, weight: float) -> Array:
    """Return the derivative of weight KL(target, p) with respect to p: weight ((1 - target) / (1 - p) - target / p).

    >>> sparsity_slope(np.array([0.25, 0.5]), 0.25, 1)
    array([0., 1.])
    """
    p = np.clip(p, MARGIN, 1 - MARGIN)
    return weight * ((1 - target) / (1 - p) - target / p)
