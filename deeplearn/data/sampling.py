"""Picking samples out of users' data and joining batches of it, whatever its container."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data.columns import column_names, named
from deeplearn.data.image_folder import ImageFolder, as_folder


def picked(data: Any, rows: np.ndarray, parts: int = 1) -> Any:
    """These samples of an array, a list or a folder; or of each of them, for several inputs or outputs."""
    if data is None:
        return None
    if isinstance(data, Mapping):
        return {name: picked(part, rows) for name, part in data.items()}
    if parts > 1:
        return tuple(picked(part, rows) for part in data)
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if column_names(data):  # the rows keep their columns' names
        return data.iloc[rows] if hasattr(data, "iloc") else data[rows]
    folder = None if isinstance(data, np.ndarray) else as_folder(data)
    return np.asarray(data)[rows] if folder is None else folder[rows.tolist()]


def joined(batches: Sequence[Any], parts: int = 1) -> Any:
    """The samples of all these batches, each an array or a list; or several of those, for several inputs or outputs.

    >>> joined([np.array([1, 2]), np.array([3])])
    array([1, 2, 3])
    """
    first = batches[0]
    if first is None:
        return None
    if isinstance(first, Mapping):
        return {name: joined([batch.get(name) for batch in batches]) for name in first}
    if parts > 1:
        return tuple(joined(part) for part in zip(*batches, strict=True))
    if isinstance(first, str):
        return list(batches)
    if isinstance(first, ImageFolder):
        raise TypeError("A batch holds arrays or a list of files, not an ImageFolder. Use its read_all().")
    if not any(isinstance(batch, list | tuple) for batch in batches):
        batches = [_array_with_names(batch) for batch in batches]
        if len({batch.shape[1:] for batch in batches}) == 1:  # which is not so for sequences of several lengths
            return np.concatenate(batches)
    return [sample for batch in batches for sample in batch]


def _array_with_names(batch: Any) -> np.ndarray:
    checks.refuse_masked("A batch", batch)
    names = column_names(batch)
    return named(checks.numeric_array("x", batch), names) if names else np.asarray(batch)
