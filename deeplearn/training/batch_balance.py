"""Measuring whether batches are about as mixed in their targets as random batches would be.

Stochastic gradient descent needs each batch to stand for all the data. If the length of a sequence goes with its class,
batches of one length are batches of one class, and each step pulls the network towards that class.

The measure is the F statistic of an analysis of variance. For B batches of n_b samples with the mean targets m_b,

    imbalance = (sum of n_b |m_b - m|^2 / (B - 1)) / the variance of one sample's target

It is about 1 for random batches, and about the batch size when each batch holds one class.
"""

from collections.abc import Sequence

import numpy as np

from deeplearn.data.sequences import Sequences
from deeplearn.training.samples import Column

MAX_CLASSES = 64  # further classes share these columns, so that a large vocabulary needs no large table


def mean_targets(column: Column) -> np.ndarray:
    """Return a row for each sample: its target, or the mean over its steps. Labels count as one-hot vectors."""
    if isinstance(column.data, Sequences):
        steps, lengths = column.data.steps, column.data.lengths
        firsts = np.cumsum(lengths) - lengths
        values = steps[np.arange(lengths.sum()) + np.repeat(column.data.starts - firsts, lengths)]
    else:
        values, lengths = column.data, np.ones(len(column.data), int)
        firsts = np.arange(len(values))
    if np.dtype(column.dtype) != np.int32:
        return np.add.reduceat(values.reshape(len(values), -1), firsts, dtype=float) / lengths[:, None]
    labels = values.ravel() % MAX_CLASSES
    N, K = len(lengths), labels.max() + 1
    owners = np.repeat(np.arange(N), lengths)
    return np.bincount(owners * K + labels, minlength=N * K).reshape(N, K) / lengths[:, None]


def imbalance(targets: np.ndarray, batches: Sequence[np.ndarray]) -> float:
    """Return the ratio above, for batches that list the rows of `targets`.

    >>> targets = np.array([[0.0], [0], [1], [1]])
    >>> imbalance(targets, np.array([[0, 1], [2, 3]])), imbalance(targets, np.array([[0, 2], [1, 3]]))
    (4.0, 0.0)
    """
    deviations = targets - targets.mean(axis=0)
    variance = np.sum(deviations**2) / len(targets)
    if len(batches) == 1 or variance == 0:
        return 0.0
    sizes = np.array([len(batch) for batch in batches])
    sums = np.add.reduceat(deviations[np.concatenate(batches)], np.cumsum(sizes) - sizes)  # n_b (m_b - m)
    between = np.sum(sums**2 / sizes[:, None]) / (len(batches) - 1)
    return float(between / variance)
