"""Softmax over the K classes on the first axis, and the loss functions. A loss is an array with no axes."""

import numpy as np

from deeplearn.ops.dispatch import Array, operation

MIN_PROBABILITY = 1e-30  # keeps ln p and 1/p finite


@operation(z="K ...")
def softmax(z: Array) -> Array:
    """p = e^z / sum of e^z. Subtracting the largest z changes nothing, and keeps e^z from overflowing."""
    e = np.exp(z - z.max(axis=0))
    total = e.sum(axis=0, dtype=np.float64)  # in float32, the tiny terms of a large vocabulary would round away
    return e / total.astype(e.dtype)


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
    """Return the loss, the accuracy and dz, for p = softmax(z) and the one-hot targets t of the labels.

        L = -(1/M) sum of weight t ln p        dz = weight (p - t) / M

    `weight` is that of the sample's own class. A label outside 0..K-1 marks padding, and M counts the others.

    >>> loss, accuracy, dz = softmax_cross_entropy(np.zeros((2, 1)), np.array([0], np.int32))
    >>> round(float(loss), 4), dz.ravel()
    (0.6931, array([-0.5,  0.5]))
    """
    t = np.stack([labels == k for k in range(len(z))]).astype(z.dtype)  # (K, ...)
    weight = t.sum(axis=0) if class_weights is None else (t.T * class_weights).T.sum(axis=0)
    M = np.maximum(t.sum(), 1)
    log_p = log_softmax(z)
    loss = -(weight * t * log_p).sum() / M
    accuracy = (z.argmax(axis=0) == labels).sum().astype(z.dtype) / M
    return loss, accuracy, weight * (np.exp(log_p) - t) / M


@operation(p="K ...", labels="int32: ...", class_weights="K")
def cross_entropy(p: Array, labels: Array, class_weights: Array | None = None) -> tuple[Array, Array, Array]:
    """Return the loss, the accuracy and dp, for probabilities p and the one-hot targets t of the labels.

        L = -(1/M) sum of weight t ln p        dp = -weight t / (M p)

    A label outside 0..K-1 marks padding, and M counts the others.
    Straight after a softmax, `softmax_cross_entropy` is faster and more exact.

    >>> loss, accuracy, dp = cross_entropy(np.array([[0.25], [0.75]]), np.array([0], np.int32))
    >>> round(float(loss), 4), float(dp[0, 0])
    (1.3863, -4.0)
    """
    t = np.stack([labels == k for k in range(len(p))]).astype(p.dtype)  # (K, ...)
    M = np.maximum(t.sum(), 1)
    weighted = t if class_weights is None else (t.T * class_weights).T
    accuracy = (p.argmax(axis=0) == labels).sum().astype(p.dtype) / M
    p = np.maximum(p, MIN_PROBABILITY)
    return -(weighted * np.log(p)).sum() / M, accuracy, -weighted / (M * p)


@operation(z="K N", t="K N")
def soft_cross_entropy(z: Array, t: Array) -> Array:
    """Return L = -(1/N) sum of t ln p, for p = softmax(z) and soft targets t, which need not be one-hot.

    If each column of t sums to 1, the gradient is dz = (p - t) / N.

    >>> float(soft_cross_entropy(np.array([[0.0], [1000.0]]), np.array([[0.25], [0.75]])))
    250.0
    """
    return -(t * log_softmax(z)).sum() / z.shape[1]


@operation(y="...", t="...")
def squared_error(y: Array, t: Array, count: float) -> tuple[Array, Array]:
    """Return L = sum of e^2 / (2 count), and the error e = y - t. The gradient is dy = e / count."""
    e = y - t
    return (e**2).sum() / (2 * count), e
