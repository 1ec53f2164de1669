"""Soft targets: for each sample, a row with the probability of each class."""

from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data.labels import comparable, label_array

SUM_TOLERANCE = 2e-3  # enough for probabilities that were kept in float16


def are_rows(targets: Any) -> bool:
    """Whether the targets are a table of numbers, and not one label for each sample, which may come as a column."""
    checks.refuse_masked("The array of labels", targets)
    table = np.asarray(targets)
    is_numeric = table.dtype.kind in "buif" or (table.dtype == object and not any(map(_is_text, table.flat)))
    return table.ndim == 2 and table.shape[1] > 1 and is_numeric


def probability_rows(targets: Any, K: int, classes: np.ndarray | None = None) -> np.ndarray:
    """Check soft targets for K classes, and return them as an array (N, K). Columns named after classes are matched.

    >>> probability_rows([[0.25, 0.75]], 2)
    array([[0.25, 0.75]])
    """
    rows = checks.numeric_array("targets", targets)
    if classes is not None and (names := list(getattr(targets, "columns", ()))):
        wanted, given = (labels.tolist() for labels in comparable(classes, label_array(names)))
        is_numbered_by_default = type(targets.columns).__name__ == "RangeIndex"
        if sorted(given) == sorted(wanted) and not is_numbered_by_default:
            rows = np.asarray(rows)[:, [given.index(name) for name in wanted]]
    least, _ = checks.finite_range("targets", rows)
    if rows.shape[1] != K:
        raise ValueError(
            f"Give one label for each sample, or a row of {K} probabilities, not an array of {rows.shape}. "
            f"{_shape_fix(rows, K)}"
        )
    sums = rows.sum(axis=1, dtype=float)
    is_wrong = (rows.min(axis=1) < 0) | (abs(sums - 1) > SUM_TOLERANCE)
    if is_wrong.any():
        row = int(is_wrong.argmax())
        fault = f"holds {rows[row].min():g}" if rows[row].min() < 0 else f"sums to {sums[row]:g}"
        raise ValueError(
            f"Each row of soft targets must hold probabilities that sum to 1, but row {row} {fault}. "
            f"{_value_fix(rows, least)}"
        )
    return rows


def _is_text(item: Any) -> bool:
    return isinstance(item, str)


def _columns_are_probabilities(rows: np.ndarray) -> bool:
    return bool(rows.min() >= 0 and (abs(rows.sum(axis=0, dtype=float) - 1) <= SUM_TOLERANCE).all())


def _shape_fix(rows: np.ndarray, K: int) -> str:
    if len(rows) == 1:
        return "For a row of labels use .ravel()."
    if len(rows) == K or _columns_are_probabilities(rows):
        return "For columns of (classes, N), as the toolbox has them, use .T or .argmax(axis=0)."
    return f"For {rows.shape[1]} classes, end the network with FullyConnected({rows.shape[1]})."


def _value_fix(rows: np.ndarray, least: float) -> str:
    if least < 0:
        return "For logits, apply dl.softmax first."
    if _columns_are_probabilities(rows):
        return "For columns of (classes, N), as the toolbox has them, use .T."
    if len(rows) == 1:
        return "For a row of labels use .ravel()."
    if rows.max() <= 1:
        return (
            "If a sample may have several labels or none, end the network with L.Sigmoid(), L.BinaryClassification()."
        )
    return "Divide each row by its sum."
