"""dl.read_table: measurements and their labels from a CSV, TSV or Excel file."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data import table_values
from deeplearn.data.labels import listed
from deeplearn.data.table_layout import Table
from deeplearn.data.table_values import key_of, text_of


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


@checks.suggests_options
def read_table(
    path: str | os.PathLike,
    label: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    header: bool = True,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    exact_labels: bool = False,
) -> Any:
    """x as float64 (N, F), and the column `label` as (N,). Without `label`, x alone. `x.columns` has the names.

    columns, ignore    the columns to read, in this order; or those to leave out. Letter case does not matter.
    header             False if no row has names. The columns are then called "0", "1", and so on.
    sheet              needed only if several sheets of a workbook hold the table's columns
    decimal            "." or ","; needed only if the numbers leave it open, as 1,234 does
    encoding           of a text file that is not Unicode, such as "cp1252"
    exact_labels       accepts labels that look missing or misspelt, such as "NA", or "a" beside "A"
    """
    checks.one_of("decimal", decimal, (None, ".", ","))
    labelled, chosen = _names([] if label is None else label), _names([] if columns is None else columns)
    try:
        table = Table(path, labelled + chosen, header, sheet, encoding)
        label_places = column_places(labelled, table.names)
        left_out = label_places + column_places(_names(ignore), table.names)
        places = column_places(chosen, table.names) if chosen else range(len(table.names))
        if not (places := [place for place in places if place not in left_out]):
            raise ValueError("It has no column of measurements beside the label.")
        if len(set(table.names)) < len(table.names):
            column_places([table.names[place] for place in places], table.names)  # refuses a name that two have
        body = table.body(places, decimal)
        features = body.part(places)
        x = table_values.numbers(features, decimal).view(NamedColumns)
        x.columns, x.rows = features.names, body.rows
        return (x, table_values.labels(body.part(label_places), exact_labels)) if labelled else x
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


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


def _names(given: Any) -> list[str]:
    return [text_of(name) for name in ([given] if np.isscalar(given) else given)]
