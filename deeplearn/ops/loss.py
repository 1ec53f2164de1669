"""Softmax over the K classes on the first axis, and the two losses. A loss is an array with no axes."""

import numpy as np

from deeplearn.ops.dispatch import Array, operation


@operation(z="K ...")
def softmax(z: Array) -> Array:
    """p = e^z / sum of e^z. Subtracting the largest z changes nothing, and keeps e^z from overflowing."""
    e = np.exp(z - z.max(axis=0))
    return e / e.sum(axis=0)


@operation(p="K ...", dp="K ...")
def softmax_backward(p: Array, dp: Array) -> Array:
    """dz = p (dp - sum of p dp)."""
    return p * (dp - (p * dp).sum(axis=0))


def log_softmax(z: Array) -> Array:
    """ln p = z - ln(sum of e^z), which stays finite where p itself would round to 0."""
    shifted = z - z.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))


@operation(z="K ...", labels="int32: ...", class_weights="K")
def softmax_cross_entropy(z: Array, labels: Array, class_weights: Array | None = None) -> tuple[Array, Array, Array]:
    """The loss, the fraction classified rightly, and dz, for p = softmax(z) and the one-hot t of the labels.

        L = -(1/M) sum of weight t ln p        dz = weight (p - t) / M

    `weight` is that of the sample's own class. A label outside 0..K-1 marks padding, and M counts the others.

    >>> loss, right, dz = softmax_cross_entropy(np.zeros((2, 1)), np.array([0], np.int32))
    >>> round(float(loss), 4), dz.ravel()
    (0.6931, array([-0.5,  0.5]))
    """
    t = np.stack([labels == k for k in range(len(z))]).astype(z.dtype)  # (K, ...)
    weight = t.sum(axis=0) if class_weights is None else (t.T * class_weights).T.sum(axis=0)
    M = np.maximum(t.sum(), 1)
    log_p = log_softmax(z)
    loss = -(weight * t * log_p).sum() / M
    right = (z.argmax(axis=0) == labels).sum().astype(z.dtype) / M
    return loss, right, weight * (np.exp(log_p) - t) / M


@operation(y="...", t="...")
def squared_error(y: Array, t: Array, count: float) -> tuple[Array, Array]:
    """L = sum of e^2 / (2 count), and the error e = y - t. The gradient is dy = e / count."""
    e = y - t
    return (e**2).sum() / (2 * count), e
