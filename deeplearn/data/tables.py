"""dl.read_table: measurements and their labels from a CSV, TSV or Excel file."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data import table_values
from deeplearn.data.labels import listed
from deeplearn.data.table_cells import HEAD_ROWS, Sheet, read_sheets
from deeplearn.data.table_values import Cells, key_of, text_of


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
        body, separator = read_cells(path, labelled + chosen, header, sheet, encoding)
        label_places = column_places(labelled, body.names)
        left_out = label_places + column_places(_names(ignore), body.names)
        places = column_places(chosen, body.names) if chosen else range(len(body.names))
        if not (places := [place for place in places if place not in left_out]):
            raise ValueError("It has no column of measurements beside the label.")
        features = _part(body, places)
        column_places(features.names, body.names)  # refuses a name that two columns have
        x = table_values.numbers(features, decimal, separator).view(NamedColumns)
        x.columns, x.rows = features.names, body.rows
        return (x, table_values.labels(_part(body, label_places), exact_labels)) if labelled else x
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_cells(
    path: str | os.PathLike, wanted: list[str], header: bool, sheet: str | None, encoding: str | None
) -> tuple[Cells, str]:
    """The body of the table whose columns have the most of the `wanted` names, and the file's separator."""
    found, top = _find_table(read_sheets(Path(path).expanduser(), encoding), sheet, wanted)
    return _body(found.cells, top, header, sure=bool(wanted)), found.separator


def column_places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is. Only among names that differ in nothing else does letter case count."""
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


def _find_table(sheets: list[Sheet], name: str | None, wanted: list[str]) -> tuple[Sheet, int]:
    """The sheet that holds the table, and the row at which it starts."""
    if name is not None:
        checks.one_of("sheet", name, [sheet.name for sheet in sheets])
        sheets = [sheet for sheet in sheets if sheet.name == name]
    found = [(*_top_row(sheet.cells, wanted), sheet) for sheet in sheets]
    best = max(fit for fit, _, _ in found)
    found = [entry for entry in found if entry[0] == best]
    if len(found) > 1 and any(best):
        raise ValueError(f"The sheets {listed([sheet.name for _, _, sheet in found])} all fit. Choose one with sheet.")
    return found[0][2], found[0][1]


def _top_row(cells: np.ndarray, wanted: list[str]) -> tuple[tuple[int, bool], int]:
    """How well a sheet fits, and its first row below any titles: the first that is as full as most, and has the most of
    the wanted names."""
    head = [[key for key in map(key_of, row) if key] for row in cells[:HEAD_ROWS]]
    if not any(head):
        return (0, False), 0
    usual = max(Counter(len(row) for row in head if row).items(), key=lambda item: item[0] * item[1])[0]
    keys = set(map(key_of, wanted))

    def merit(i: int) -> tuple[int, bool]:
        lacks_only_corner = len(head[i]) == usual - 1 > 1 and not key_of(cells[i, 0])  # above the row names
        return len(keys.intersection(head[i])), len(head[i]) >= usual or lacks_only_corner

    top = max(range(len(head)), key=merit)
    return (merit(top)[0], any(_is_number(key) for row in head[top + 1 :] for key in row)), top


def _body(cells: np.ndarray, top: int, header: bool, sure: bool) -> Cells:
    """The rows below the names, without empty rows and without columns that have no name."""
    top = top if header else 0
    rows = [i for i in range(top + header, len(cells)) if any(str(cell).strip() for cell in cells[i])]
    if not rows:
        raise ValueError("It has no rows of data.")
    names = list(map(text_of, cells[top]) if header else map(str, range(cells.shape[1])))
    body = Cells(cells[rows], np.array(rows) + 1, names)
    if header and not sure and all(_is_number(name) for name in names if name):
        raise ValueError(f"Row {top + 1} holds numbers, not column names. Set header=False, or name the columns.")
    for j in (j for j, name in enumerate(names) if not name):
        texts = list(map(text_of, body.values[:, j]))
        are_row_names = (
            j == 0 and len(set(texts)) == len(texts) and all(t.isdigit() or not _is_number(t) for t in texts)
        )
        if any(texts) and not are_row_names:
            i = next(i for i, text in enumerate(texts) if text)
            raise ValueError(
                f"Row {body.rows[i]} has {texts[i][:40]!r} in column {j + 1}, which has no name in row {top + 1}. "
                "Name the column, or look for a stray separator."
            )
    return _part(body, [j for j, name in enumerate(names) if name])


def _part(body: Cells, places: list[int]) -> Cells:
    names = [body.names[place] for place in places]
    return Cells(body.values[:, places], body.rows, names)


def _is_number(text: str) -> bool:
    return any(form.fullmatch(text) for form in table_values.NUMBER_FORMS.values())
