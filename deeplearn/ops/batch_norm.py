"""Batch normalisation of each channel c, over the M values that it has in all positions and samples.

    xhat = (x - mean) / sqrt(var + eps)        y = gamma xhat + beta

    dbeta = sum of dy        dgamma = sum of dy xhat
    dx = gamma / sqrt(var + eps) * (dy - dbeta / M - xhat dgamma / M)

The last two terms of dx are there because mean and var depend on x. They vanish if the statistics are fixed.
Source: Ioffe and Szegedy (2015), "Batch Normalization", section 3.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


@operation(x="C ...")
def moments(x: Array) -> tuple[Array, Array]:
    """Return each channel's mean, and its variance with the divisor M."""
    rows = x.reshape(len(x), -1)  # (C, M)
    return rows.mean(axis=1), rows.var(axis=1)


@operation(x="C ...", mean="C", var="C", gamma="C", beta="C")
def batch_norm(x: Array, mean: Array, var: Array, gamma: Array, beta: Array, eps: float, relu: bool = False) -> Array:
    """Return y. `relu` applies a ReLU to y in the same pass."""
    xhat = (x.reshape(len(x), -1) - mean[:, None]) / np.sqrt(var[:, None] + eps)  # (C, M)
    y = gamma[:, None] * xhat + beta[:, None]
    return (np.maximum(y, 0) if relu else y).reshape(x.shape)


@operation(x="C ...", dy="C ...", mean="C", var="C", gamma="C", beta="C")
def batch_norm_backward(
    x: Array,
    dy: Array,
    mean: Array,
    var: Array,
    gamma: Array,
    beta: Array,
    eps: float,
    relu: bool = False,
    fixed_statistics: bool = False,
) -> tuple[Array, Array, Array]:
    """Return dx, dgamma and dbeta."""
    std = np.sqrt(var[:, None] + eps)
    xhat = (x.reshape(len(x), -1) - mean[:, None]) / std  # (C, M)
    dy = dy.reshape(xhat.shape)
    if relu:
        dy = np.where(gamma[:, None] * xhat + beta[:, None] > 0, dy, 0)
    dbeta = dy.sum(axis=1)
    dgamma = (dy * xhat).sum(axis=1)
    if not fixed_statistics:
        dy = dy - (dbeta[:, None] + xhat * dgamma[:, None]) / xhat.shape[1]
    dx = gamma[:, None] / std * dy
    return dx.reshape(x.shape), dgamma, dbeta
