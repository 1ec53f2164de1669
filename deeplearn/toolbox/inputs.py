"""Reading users' data: targets or labels, and the scale of the inputs."""

from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data.columns import read_columns
from deeplearn.data.scores import best_class
from deeplearn.toolbox.model import Model

MAX_CLASSES = 10_000


def read_values(net: Model, name: str, x: np.ndarray, *, pictures: bool, training: bool = False) -> np.ndarray:
    """x, checked against the scale of the network's training data. With `training`, the network takes note of x's."""
    x, scale = net.input_scale.read(name, x, pictures=pictures, training=training)
    checks.fits_type(name, scale.largest, net.dtype)
    if training:
        net.largest, net.input_kind = scale
    return x


def read_rows(net: Any, name: str, x: Any, columns: int, training: bool = False) -> np.ndarray:
    """The inputs of a network of rows as (N, columns), checked. Named columns are matched with training's by name."""
    x, net.column_names = read_columns(x, net.column_names, training)
    return read_values(net, name, table(name, x, columns), pictures=False, training=training)


def table(name: str, x: Any, columns: int) -> np.ndarray:
    """x as (N, columns), a sample in each row. One sample needs no N."""
    x = checks.numeric_array(name, x)
    rows = x.reshape(-1, 1) if x.ndim < 2 and columns == 1 else np.atleast_2d(x)
    if rows.ndim == 2 and rows.shape[1] == columns:
        return rows
    fix = f"Set the network up with {rows.shape[-1]} units there."
    if x.ndim == 2 and len(x) == columns:
        fix = f"It looks transposed: pass {name}.T."
    elif x.size == columns or x.ndim > 2:
        fix = f"Put the samples first, and flatten each: {name}.reshape(-1, {columns})."
    raise ValueError(f"{name} must be (N, {columns}), with a sample in each row, but its shape is {x.shape}. {fix}")


def check_probabilities(name: str, x: np.ndarray) -> None:
    low, high = checks.finite_range(name, x)
    if x.dtype != np.uint8 and (low < 0 or high > 1):
        raise ValueError(
            f"{name} must lie in 0..1, but it runs from {low:.3g} to {high:.3g}. "
            "Divide pixels by 255 (or pass them as uint8), and do not z-score them."
        )


def targets(y: Any, count: int, outputs: int | None, *, samples_last: bool) -> np.ndarray:
    """y as floats (count, outputs). y holds targets, such as one-hot vectors, or labels that count from 0.

    `samples_last` says how the user lays out a table of targets. If `outputs` is None, y decides.

    >>> targets([2, 0], 2, None, samples_last=True)
    array([[0., 0., 1.],
           [1., 0., 0.]], dtype=float32)
    """
    y = checks.numeric_array("y", y)
    _, high = checks.finite_range("y", np.atleast_1d(y))
    if y.ndim < 2:
        table = y.reshape(1, -1) if count == 1 and y.size == (outputs or y.size) else y.reshape(-1, 1)
    else:
        table = y.T if samples_last else y
    if table.ndim != 2 or len(table) != count or table.shape[1] not in (1, outputs or table.shape[1]):
        layout = (outputs or "classes", count) if samples_last else (count, outputs or "classes")
        fix = "Pass y.T." if y.ndim == 2 and table.shape[1] == count != len(table) else "Slice x and y alike."
        if len(table) == count:
            fix = "Set the network up with as many outputs as y has."
        raise ValueError(
            f"x holds {count} samples, so y must be {count} labels or have the shape ({layout[0]}, {layout[1]}), "
            f"but its shape is {y.shape}. {fix}"
        )
    are_labels = table.shape[1] == 1 and (outputs > 1 if outputs else y.ndim < 2 or high > 1)
    if are_labels:
        return _one_hot(table[:, 0], outputs or min(max(int(high) + 1, 2), MAX_CLASSES))
    return table if table.dtype.kind == "f" else table.astype(np.float32)


def labels_of(table: np.ndarray) -> np.ndarray:
    """The class of each row of outputs or targets: its first largest entry, or whether a lone one is over 0.5."""
    return best_class(table if table.shape[1] > 1 else np.column_stack([np.full(len(table), 0.5), table]))


def are_classes(wanted: np.ndarray) -> bool:
    """An error rate needs classes: targets of two values, such as 0 and 1, or rows of scores in 0..1."""
    low, high = wanted.min(), wanted.max()
    has_two_values = ((wanted == low) | (wanted == high)).all()
    if wanted.shape[1] == 1:
        return bool(has_two_values and -1 <= low <= high <= 1)
    return bool(has_two_values or 0 <= low <= high <= 1)


def require_classes(wanted: np.ndarray, call: str, instead: str) -> None:
    if not are_classes(wanted):
        low, high = wanted.min(), wanted.max()
        raise ValueError(
            f"{call} counts wrong classes, but y holds measurements from {low:.3g} to {high:.3g}. "
            f"To judge a regression, compare y with {instead}."
        )


def mistakes(outputs: np.ndarray, wanted: np.ndarray) -> tuple[float, np.ndarray]:
    """The fraction of rows whose class is wrong, and their indexes."""
    bad = np.flatnonzero(labels_of(outputs) != labels_of(wanted))
    return len(bad) / len(outputs), bad


def _one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    wrong = (labels < 0) | (labels >= classes) | (labels != np.floor(labels))
    if wrong.any():
        raise ValueError(
            f"Labels must be whole numbers from 0 to {classes - 1}, but y holds {labels[wrong][0]:g}. "
            "Subtract 1 from labels that count from 1, and set the network up with all the classes."
        )
    return (labels[:, None] == np.arange(classes)).astype(np.float32)
