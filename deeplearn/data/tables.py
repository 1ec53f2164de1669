"""dl.read_table: measurements and their labels from a CSV, TSV or Excel file."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data import table_values
from deeplearn.data.columns import NamedColumns, column_places
from deeplearn.data.table_layout import Table
from deeplearn.data.table_values import text_of


@checks.suggests_options
def read_table(
    path: str | os.PathLike,
    label: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    header: bool | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    exact_labels: bool = False,
) -> Any:
    """Return x as float64 (N, F) with its names in `x.columns`, and the column `label` as (N,) if one is named.

    columns, ignore    the columns to read, in this order; or those to leave out. Letter case does not matter.
    header             False if no row has names. The columns are then called "0", "1", and so on. True is needed
                       only if the names are numbers that could be taken for data.
    sheet              needed only if several sheets of a workbook hold the table's columns
    decimal            "." or ","; needed only if the numbers leave it open, as 1,234 does
    encoding           of a text file that is not Unicode, such as "cp1252"
    exact_labels       accepts labels that look missing or misspelt, such as "NA", or "a" beside "A"
    """
    labelled, chosen, ignored = _names(label), _names(columns), _names(ignore)
    try:
        table = Table(path, labelled + chosen, header, sheet, encoding)
        if header is False and (unknown := set(labelled + chosen + ignored).difference(table.names)):
            raise ValueError(
                f"There is no column {min(unknown)!r}. Without a header, the columns are numbered from 0, "
                f"and the last is {table.names[-1]}."
            )
        label_places = column_places(labelled, table.names)
        left_out = label_places + column_places(ignored, table.names)
        places = column_places(chosen, table.names) if chosen else range(len(table.names))
        if not (places := [place for place in places if place not in left_out]):
            raise ValueError("It has no column of measurements beside the label.")
        column_places([table.names[place] for place in places], table.names)  # refuses a name that two have
        body = table.body(places, decimal)
        features = body.part(places)
        x = table_values.numbers(features, decimal).view(NamedColumns)
        x.columns, x.rows = features.names, body.rows
        return (x, table_values.labels(body.part(label_places), exact_labels)) if labelled else x
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _names(given: Any) -> list[str]:
    if given is None:
        return []
    return [text_of(name) for name in ([given] if np.isscalar(given) else given)]
