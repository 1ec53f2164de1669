"""Cross-entropy against soft targets: each column of t holds a probability for each of the K classes.

Label smoothing moves a share of each target to the uniform distribution, and class weights then scale it:

    c = weight ((1 - smoothing) t + smoothing (sum of t) / K)        L = -sum of c ln p

The losses are not averaged here. Each operation returns L for each column, 1 or 0 for whether the largest p is at the
largest t, and the gradient of the sum of L. A column of zeros, such as padding, has no loss and no gradient.
"""

import numpy as np
from numpy.typing import DTypeLike

from deeplearn import checks
from deeplearn.ops.dispatch import Array, operation
from deeplearn.ops.loss import MIN_PROBABILITY, log_softmax


def _check_one_hot(labels: Array, K: int, dtype: DTypeLike) -> None:
    checks.whole_number("K", K)
    checks.float_dtype(dtype)


@operation(_check_one_hot, labels="int32: ...")
def one_hot(labels: Array, K: int, dtype: DTypeLike) -> Array:
    """Return t of the shape (K, ...), which is 1 at each label. A label outside 0..K-1 gives a column of zeros.

    >>> one_hot(np.int32([1, -1]), 2, np.float64)
    array([[0., 0.],
           [1., 0.]])
    """
    return np.stack([labels == k for k in range(K)]).astype(dtype)


def _check_smoothing(y: Array, t: Array, class_weights: Array | None, smoothing: float) -> None:
    checks.fraction("smoothing", smoothing)


def _weighted_targets(t: Array, class_weights: Array | None, smoothing: float) -> Array:
    smoothed = (1 - smoothing) * t + smoothing * t.sum(axis=0) / len(t)
    return smoothed if class_weights is None else (smoothed.T * class_weights).T


def _correct(y: Array, t: Array) -> Array:
    return (y.argmax(axis=0, keepdims=True) == t.argmax(axis=0, keepdims=True)).astype(y.dtype)


@operation(_check_smoothing, p="K ...", t="K ...", class_weights="K")
def soft_target_loss(
    p: Array, t: Array, class_weights: Array | None = None, smoothing: float = 0
) -> tuple[Array, Array, Array]:
    """Return the losses (1, ...), the correct answers (1, ...) and dp = -c / p, for probabilities p.

    >>> losses, correct, dp = soft_target_loss(np.array([[0.5], [0.5]]), np.array([[0.75], [0.25]]))
    >>> losses.round(4), dp.ravel()
    (array([[0.6931]]), array([-1.5, -0.5]))
    """
    c = _weighted_targets(t, class_weights, smoothing)
    floored = np.maximum(p, MIN_PROBABILITY)
    return -(c * np.log(floored)).sum(axis=0, keepdims=True), _correct(p, t), -c / floored


@operation(_check_smoothing, z="K ...", t="K ...", class_weights="K")
def soft_target_loss_from_logits(
    z: Array, t: Array, class_weights: Array | None = None, smoothing: float = 0
) -> tuple[Array, Array, Array]:
    """The same for p = softmax(z), with dz = (sum of c) p - c. Without weights and smoothing, that is p - t."""
    c = _weighted_targets(t, class_weights, smoothing)
    log_p = log_softmax(z)
    return -(c * log_p).sum(axis=0, keepdims=True), _correct(z, t), c.sum(axis=0) * np.exp(log_p) - c
