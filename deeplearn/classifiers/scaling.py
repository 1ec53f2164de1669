"""Standardising, so that a feature's unit does not matter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from deeplearn import ops
from deeplearn.classifiers.features import values
from deeplearn.classifiers.pipeline import FEW_ROWS, Function, Step, blocks

CACHED_VALUES = 2**16


@dataclass(repr=False, eq=False)
class ZScore(Step, stored_as="Scaling"):
    """y = (x - mean) / std. A feature that was constant in training has an infinite std, so it has no say.

    >>> ZScore.of(np.array([[1.0, 7.0], [5.0, 7.0]])).predict([[4, 9]])
    array([[0.5, 0. ]], dtype=float32)
    """

    AXES: ClassVar = {"mean": "F", "std": "F"}

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "ZScore":
        """Sums are taken about the first row, so a large offset, such as a time stamp's, costs no precision."""
        first = values(rows[0]).astype(float)
        sums, squares = np.zeros_like(first), np.zeros_like(first)
        for block in blocks(rows, rows.shape[1], CACHED_VALUES):
            d = values(block) - first
            sums += d.sum(axis=0)
            squares += np.einsum("nf,nf->f", d, d)
        mean = first + sums / len(rows)
        std = np.sqrt(np.maximum(squares / len(rows) - (sums / len(rows)) ** 2, 0))
        return cls(mean, np.where(std > 1e-14 * abs(mean), std, np.inf))

    def apply(self, x: np.ndarray) -> np.ndarray:
        y = x.astype(float)
        y -= self.mean
        y /= self.std
        return y

    @classmethod
    def chained(cls, steps: Sequence["ZScore"], device: str) -> list[Function]:
        return [step._apply_quickly for step in steps]

    def _apply_quickly(self, x: np.ndarray) -> np.ndarray:
        """Many float32 rows stay float32, and come back in the order of memory that a network wants."""
        if x.dtype != np.float32 or len(x) <= FEW_ROWS or not self.suits(x.dtype):
            return self.apply(x)
        columns = ops.take(ops.to_device(x), ops.Rows.of(np.arange(len(x))), x.dtype)
        return ops.to_numpy(self.of_columns(x.dtype)(columns)).T

    def suits(self, dtype: np.dtype) -> bool:
        """Whether x can be rounded to this type before it is scaled. A time stamp would lose its meaning."""
        mean, std = np.abs(self.mean), np.asarray(self.std)
        usual = (mean <= 100 * std) & (std > 1e-15) & (mean + np.nan_to_num(std, posinf=0) < 1e15)
        return bool(dtype == np.float64 or usual.all())

    def of_columns(self, dtype: np.dtype) -> Function:
        """`apply` for (F, N) on the device. It is batch normalisation with fixed statistics."""
        centre, slope = np.asarray(self.mean, dtype), 1 / np.asarray(self.std, float)
        offset = (centre - np.asarray(self.mean, float)) * slope  # for what rounding took from the mean
        statistics = [ops.to_device(np.asarray(part, dtype)) for part in (centre, np.ones_like(slope), slope, offset)]
        return lambda x: ops.batch_norm(x, *statistics, 0, False)  # type: ignore[call-arg]

    @property
    def sizes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return np.shape(self.mean), np.shape(self.mean)

    def summary(self) -> tuple[str, str]:
        return "ZScore", "to mean 0 and standard deviation 1"
