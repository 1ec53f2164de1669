"""Columns that have names, and matching them by name."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data.labels import listed
from deeplearn.data.table_values import key_of


class NamedColumns(np.ndarray):
    """An array that knows its `columns`, so that a classifier can match them by name. Choosing rows keeps the names."""

    columns: Sequence[str] = ()
    rows: np.ndarray  # of the whole table only: each row's number in the file

    def __getitem__(self, index: Any) -> Any:
        part = np.asarray(self)[index]
        if self.columns and np.ndim(part) == 2 and not isinstance(index, tuple):
            part = part.view(NamedColumns)
            part.columns = self.columns
        return part

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


def column_places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is. Only among names that differ in nothing else does letter case count."""
    if not wanted:
        return []
    by_key: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        by_key.setdefault(key_of(name), []).append(place)
    places = []
    for name in wanted:
        alike = by_key.get(key_of(name), [])
        same = [place for place in alike if names[place] == name] or alike
        if not same:
            hint = checks.suggestion(name, names) if len(names) <= 20 else f"The columns are {listed(names)}."
            raise ValueError(f"There is no column {name!r}. {hint}")
        if len(same) > 1:
            raise ValueError(f"Two columns are called {name!r}. Rename one of them.")
        places.append(same[0])
    if len(set(places)) < len(places):
        raise ValueError(f"The column {names[Counter(places).most_common(1)[0][0]]!r} is asked for twice.")
    return places


def column_names(x: Any) -> list[str] | None:
    """Those of a data frame or of `read_table`'s array. Other data has none."""
    names = list(getattr(x, "columns", ()))
    if not (names and all(isinstance(name, str) for name in names)):
        return None
    if len(set(names)) < len(names):
        raise ValueError(f"x has two columns called {max(names, key=names.count)!r}. Rename one of them.")
    return names


def matched_columns(x: Any, names: Sequence[str] | None) -> Any:
    """The columns of x that have these names, in this order. Without names on both sides, x as it is."""
    if not (names and (given := column_names(x))):
        return x
    places = column_places(names, given)
    return x.iloc[:, places] if hasattr(x, "iloc") else x[:, places]
