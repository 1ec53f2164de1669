"""Cross-entropy of given probabilities. Straight after a softmax, `softmax_cross_entropy` is faster and more exact."""

import numpy as np

from deeplearn.ops.dispatch import Array, operation

LEAST_PROBABILITY = 1e-30  # keeps ln p and 1/p finite


@operation(p="K ...", labels="int32: ...", class_weights="K")
def cross_entropy(p: Array, labels: Array, class_weights: Array | None = None) -> tuple[Array, Array, Array]:
    """The loss, the fraction classified rightly, and dp, for the one-hot t of the labels.

        L = -(1/M) sum of weight t ln p        dp = -weight t / (M p)

    A label outside 0..K-1 marks padding, and M counts the others.

    >>> loss, right, dp = cross_entropy(np.array([[0.25], [0.75]]), np.array([0], np.int32))
    >>> round(float(loss), 4), float(dp[0, 0])
    (1.3863, -4.0)
    """
    t = np.stack([labels == k for k in range(len(p))]).astype(p.dtype)  # (K, ...)
    M = np.maximum(t.sum(), 1)
    weighted = t if class_weights is None else (t.T * class_weights).T
    right = (p.argmax(axis=0) == labels).sum().astype(p.dtype) / M
    p = np.maximum(p, LEAST_PROBABILITY)
    return -(weighted * np.log(p)).sum() / M, right, -weighted / (M * p)
