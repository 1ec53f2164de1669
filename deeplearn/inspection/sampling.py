"""Picking samples out of users' data, whatever its container."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from deeplearn.data import as_folder
from deeplearn.data.columns import column_names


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
