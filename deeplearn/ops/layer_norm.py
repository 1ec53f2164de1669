"""Layer normalisation: each column, such as one token of one sequence, is standardised over its F features.

    xhat = (x - mean) / sqrt(var + epsilon)        y = scale xhat + offset, with a scale and an offset for each feature

    doffset = sum of dy        dscale = sum of dy xhat        dxhat = scale dy
    dx = (dxhat - mean of dxhat - xhat * mean of dxhat xhat) / sqrt(var + epsilon), with both means over the features

Source: Ba, Kiros and Hinton (2016), "Layer Normalization", section 3.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


@operation(x="F ...", scale="F", offset="F")
def layer_norm(x: Array, scale: Array, offset: Array, epsilon: float) -> Array:
    """
    >>> layer_norm(np.array([[1.0], [5.0]]), np.ones(2), np.zeros(2), epsilon=0).ravel()
    array([-1.,  1.])
    """
    xhat, _ = _standardized(x, epsilon)
    y = scale[:, None] * xhat + offset[:, None]
    return y.reshape(x.shape)


@operation(x="F ...", dy="F ...", scale="F")
def layer_norm_backward(x: Array, dy: Array, scale: Array, epsilon: float) -> tuple[Array, Array, Array]:
    """Return dx, dscale and doffset."""
    xhat, std = _standardized(x, epsilon)
    dy = dy.reshape(xhat.shape)
    doffset = dy.sum(axis=1)
    dscale = (dy * xhat).sum(axis=1)
    dxhat = scale[:, None] * dy
    dx = (dxhat - dxhat.mean(axis=0) - xhat * (dxhat * xhat).mean(axis=0)) / std
    return dx.reshape(x.shape), dscale, doffset


def _standardized(x: Array, epsilon: float) -> tuple[Array, Array]:
    columns = x.reshape(len(x), -1)  # (F, steps and samples)
    std = np.sqrt(columns.var(axis=0) + epsilon)
    return (columns - columns.mean(axis=0)) / std, std
