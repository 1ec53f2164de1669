"""Users' samples, checked and turned into rows; and what a trained pipeline remembers of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from deeplearn import checks
from deeplearn.data.columns import column_names, matched_columns


class Features(NamedTuple):
    """What the rows of a pipeline's input are like. uint8 rows mean value/255."""

    shape: tuple[int, ...]  # of one sample: (F,), or (H, W, C) for images, whose rows are x.reshape(N, -1)
    names: list[str] | None = None  # of the columns, if training had a data frame or a table from a file
    largest: float | None = None  # the largest magnitude in training
    are_pixels: bool = False

    @classmethod
    def of(cls, x: Any, shape: tuple[int, ...] | None = None) -> tuple["Features", np.ndarray]:
        """The features of training data, and its rows."""
        names = column_names(x)
        array = _numbers(x)
        if array.ndim == 0:
            raise ValueError(f"x must hold one row for each sample, but it is the single number {array}.")
        shape = shape or ((*array.shape[1:], 1) if array.ndim == 3 else array.shape[1:] or (1,))
        rows = cls(shape, names)._reshaped(array)
        low, high = _finite_range(rows, names)
        are_pixels = len(shape) == 3 or rows.dtype == np.uint8 or (low, high) == (0, 1)
        return cls(shape, names, max(-low, high), are_pixels), rows

    @classmethod
    def from_description(cls, tree: dict[str, Any]) -> "Features":
        first, *rest = (checks.whole_number("The features' shape", length) for length in tree["shape"])
        names = None if tree["names"] is None else list(map(str, tree["names"]))
        largest = None if tree["largest"] is None else checks.number("largest", tree["largest"])
        return cls((first, *rest), names, largest, bool(tree["are_pixels"]))

    def rows(self, x: Any) -> np.ndarray:
        """New samples as (N, F). Named columns are matched by name, and one sample becomes one row."""
        given = column_names(x)
        rows = self._reshaped(_numbers(matched_columns(x, self.names)))
        low, high = _finite_range(rows, given and (self.names or given))
        if rows.dtype == np.uint8 and (self.largest or 0) > 2:
            raise ValueError(
                f"x is uint8, which means value/255, but training had values up to {self.largest:.3g}. "
                "Pass x.astype(float)."
            )
        if self.are_pixels:
            checks.same_scale("x", max(-low, high), self.largest)
        return rows

    def _reshaped(self, array: np.ndarray) -> np.ndarray:
        F = math.prod(self.shape)
        forms = [(F,), self.shape, self.shape[:-1] if self.shape[-1] == 1 else self.shape]
        flat_images = len(self.shape) == 1 and array.ndim > 2 and math.prod(array.shape[1:]) == F
        if not (array.shape in forms or array.shape[1:] in forms or flat_images):
            images = f" or {('N', *self.shape)}".replace("'", "") if len(self.shape) > 1 else ""
            fix = "Its samples come last: move that axis to the front." if array.shape[:-1] in forms else ""
            raise ValueError(f"x must have the shape (N, {F}){images}, but it has {array.shape}. {fix}".strip())
        return array.reshape(-1, F)


def values(rows: np.ndarray) -> np.ndarray:
    """The numbers that rows stand for."""
    if rows.dtype.itemsize > 8:  # NumPy's linear algebra has no long doubles
        return rows.astype(float)
    return rows / np.float32(255) if rows.dtype == np.uint8 else rows


def _numbers(x: Any) -> np.ndarray:
    if hasattr(x, "columns") and hasattr(x, "dtypes"):
        for name, dtype in x.dtypes.items():
            if dtype.kind not in "buif":
                raise TypeError(f"x must hold numbers, but its column {name!r} holds {dtype}. Drop that column.")
        x = x.to_numpy(float, na_value=np.nan)
    elif isinstance(x, list | tuple) and any(isinstance(row, list | tuple) and None in row for row in x):
        x = np.array(x, float)  # None becomes NaN, and is reported with its place
    return checks.numeric_array("x", x)


def _finite_range(rows: np.ndarray, names: list[str] | None) -> tuple[float, float]:
    unit = 255 if rows.dtype == np.uint8 else 1
    low, high = float(rows.min()) / unit, float(rows.max()) / unit
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    missing = ~np.isfinite(rows)
    places = [
        f"row {row}, column {names[column]!r}" if names else f"row {row}, column {column}"
        for row in np.flatnonzero(missing.any(axis=1))[:5]
        for column in np.flatnonzero(missing[row])[:5]
    ]
    raise ValueError(
        f"x has missing or infinite values ({missing.sum():,} in all), counting from 0 at: {'; '.join(places[:5])}. "
        "Remove those rows or fill in the values."
    )
