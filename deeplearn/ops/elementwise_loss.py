"""Losses that compare each value with its own target. They are not averaged: every result has the input's shape."""

import numpy as np

from deeplearn.ops.dispatch import Array, operation
from deeplearn.ops.loss import MIN_PROBABILITY


@operation(y="...", t="...")
def absolute_error(y: Array, t: Array) -> tuple[Array, Array]:
    """Return the losses |y - t| and dy = sign(y - t), which is 0 at the kink.

    >>> absolute_error(np.array([1.0, 2.0, 3.0]), np.array([3.0, 2.0, 0.0]))
    (array([2., 0., 3.]), array([-1.,  0.,  1.]))
    """
    e = y - t
    return np.abs(e), np.sign(e)


@operation(p="...", t="...")
def binary_cross_entropy(p: Array, t: Array) -> tuple[Array, Array, Array]:
    """Return the losses, 1 where p and t lie on the same side of 1/2, and dp. Both p and t are from 0 to 1.

        L = -t ln p - (1 - t) ln(1 - p)        dp = (1 - t) / (1 - p) - t / p

    >>> losses, correct, dp = binary_cross_entropy(np.array([0.25]), np.array([1.0]))
    >>> losses.round(4), correct, dp
    (array([1.3863]), array([0.]), array([-4.]))
    """
    yes, no = np.maximum(p, MIN_PROBABILITY), np.maximum(1 - p, MIN_PROBABILITY)
    losses = -t * np.log(yes) - (1 - t) * np.log(no)
    correct = (p > 0.5) == (t > 0.5)
    return losses, correct.astype(p.dtype), (1 - t) / no - t / yes


@operation(z="...", t="...")
def binary_cross_entropy_from_logits(z: Array, t: Array) -> tuple[Array, Array, Array]:
    """The same for p = sigmoid(z), in a form that neither overflows nor needs 1 - p, which rounds to 0.

        L = max(z, 0) - t z + ln(1 + e^-|z|)        dz = p - t

    >>> binary_cross_entropy_from_logits(np.array([1000.0]), np.array([0.0]))
    (array([1000.]), array([0.]), array([1.]))
    """
    power = np.exp(-np.abs(z))
    losses = np.maximum(z, 0) - t * z + np.log1p(power)
    p = np.where(z > 0, 1, power) / (1 + power)
    correct = (z > 0) == (t > 0.5)
    return losses, correct.astype(z.dtype), p - t
