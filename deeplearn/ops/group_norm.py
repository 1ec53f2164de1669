"""Group normalisation: batch normalisation's formula, but within one sample, over the M values of a group of channels.

    xhat = (x - mean) / sqrt(var + eps)        y = gamma xhat + beta, with a gamma and a beta for each channel

    dbeta = sum of dy        dgamma = sum of dy xhat        dxhat = gamma dy
    dx = (dxhat - mean of dxhat - xhat * mean of dxhat xhat) / sqrt(var + eps), with both means over the group

Source: Wu and He (2018), "Group Normalization", section 3.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


def _check_groups(x: Array, groups: int) -> None:
    if x.ndim < 2 or groups < 1 or len(x) % groups:
        raise ValueError(f"The channels of an input (C, ..., N) of {x.shape} do not fall into {groups} equal groups.")


@operation(lambda x, gamma, beta, groups, eps: _check_groups(x, groups), x="C ...", gamma="C", beta="C")
def group_norm(x: Array, gamma: Array, beta: Array, groups: int, eps: float) -> Array:
    """
    >>> group_norm(np.array([[1.0], [5.0]]), np.ones(2), np.zeros(2), groups=1, eps=0).ravel()
    array([-1.,  1.])
    """
    xhat, _ = _standardized(x, groups, eps)
    y = gamma[:, None] * xhat.reshape(len(x), -1) + beta[:, None]
    return y.reshape(x.shape)


@operation(lambda x, dy, gamma, groups, eps: _check_groups(x, groups), x="C ...", dy="C ...", gamma="C")
def group_norm_backward(x: Array, dy: Array, gamma: Array, groups: int, eps: float) -> tuple[Array, Array, Array]:
    """Return dx, dgamma and dbeta."""
    xhat, std = _standardized(x, groups, eps)
    dy = dy.reshape(len(x), -1)  # (C, positions and samples)
    dbeta = dy.sum(axis=1)
    dgamma = (dy * xhat.reshape(dy.shape)).sum(axis=1)
    dxhat = (gamma[:, None] * dy).reshape(xhat.shape)  # (G, M, N)
    dx = (dxhat - dxhat.mean(axis=1, keepdims=True) - xhat * (dxhat * xhat).mean(axis=1, keepdims=True)) / std
    return dx.reshape(x.shape), dgamma, dbeta


def _standardized(x: Array, groups: int, eps: float) -> tuple[Array, Array]:
    grouped = x.reshape(groups, -1, x.shape[-1])  # (G, M, N)
    std = np.sqrt(grouped.var(axis=1, keepdims=True) + eps)  # (G, 1, N)
    return (grouped - grouped.mean(axis=1, keepdims=True)) / std, std
