"""Standardising, so that a feature's unit does not matter."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from deeplearn import ops
from deeplearn.classifiers.features import values
from deeplearn.classifiers.pipeline import Function, Step, blocks


@dataclass(repr=False, eq=False)
class ZScore(Step, stored_as="Scaling"):
    """y = (x - mean) / std. A feature that was constant in training has an infinite std, so it always gives 0.

    >>> ZScore.of(np.array([[1.0, 7.0], [5.0, 7.0]])).predict([[4, 9]])
    array([[0.5, 0. ]], dtype=float32)
    """

    AXES: ClassVar = {"mean": "F", "std": "F"}

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "ZScore":
        """Measure the rows. Sums are taken about the first row, so that a large offset costs no precision."""
        first = values(rows[0]).astype(float)
        sums, squares = np.zeros_like(first), np.zeros_like(first)
        for block in blocks(rows, rows.shape[1]):
            d = values(block) - first
            sums += d.sum(axis=0)
            squares += np.einsum("nf,nf->f", d, d)
        mean = first + sums / len(rows)
        std = np.sqrt(np.maximum(squares / len(rows) - (sums / len(rows)) ** 2, 0))
        return cls(mean, np.where(std > 1e-14 * abs(mean), std, np.inf))

    def apply(self, x: np.ndarray) -> np.ndarray:
        y = np.subtract(x, self.mean, dtype=float)
        y /= self.std
        return y

    def survives_rounding(self, dtype: np.dtype) -> bool:
        """Whether x can be rounded to this type before it is scaled. A time stamp would lose its meaning."""
        mean, std = np.abs(self.mean), np.asarray(self.std)
        usual = (mean <= 100 * std) & (std > 1e-15) & (mean + np.nan_to_num(std, posinf=0) < 1e15)
        return bool(dtype == np.float64 or usual.all())

    def on_device(self, dtype: np.dtype) -> Function:
        """Return `apply` for a batch (F, N) on the device. It is batch normalisation with fixed statistics."""
        centre, slope = np.asarray(self.mean, dtype), 1 / np.asarray(self.std, float)
        offset = (centre - np.asarray(self.mean, float)) * slope  # makes up for the rounding of the mean
        statistics = [ops.to_device(np.asarray(part, dtype)) for part in (centre, np.ones_like(slope), slope, offset)]
        return lambda x: ops.batch_norm(x, *statistics, 0, False)  # type: ignore[call-arg]

    @property
    def sizes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return np.shape(self.mean), np.shape(self.mean)

    def summary(self) -> tuple[str, str]:
        return "ZScore", "to mean 0 and standard deviation 1"
