"""The cells of a CSV, TSV or Excel file, before anything is made of them."""

import csv
import io
import itertools
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = "\t;,|"  # in the order that settles a tie: where a semicolon fits, commas are decimal marks
HEAD_ROWS = 100  # the separator and the column names are looked for in this many rows
MOST_CELLS = 50_000_000


class Sheet(NamedTuple):
    name: str  # "" in a text file
    cells: np.ndarray  # (rows, columns) of objects: text, "" where empty, and a workbook's numbers and dates
    separator: str = ""


def read_sheets(path: Path, encoding: str | None) -> list[Sheet]:
    import pandas as pd

    data = path.read_bytes()
    if not data.strip():
        raise ValueError("It is empty. Export it again.")
    if path.suffix.lower() not in WORKBOOKS:
        return [_parsed(_decoded(data, encoding))]
    from python_calamine import CalamineError

    try:
        frames = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise ValueError(f"It cannot be read as a workbook ({error}). Save it again, as .xlsx or .csv.") from None
    return [Sheet(name, frame.to_numpy(object, na_value="")) for name, frame in frames.items()]


def _decoded(data: bytes, encoding: str | None) -> str:
    try:
        return data.decode(encoding or json.detect_encoding(data)).replace("\0", "")  # UTF-8, -16 or -32
    except LookupError:
        raise ValueError(f"There is no encoding called {encoding!r}. Try 'utf-8' or 'cp1252'.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Line {line} is not {error.encoding.upper()} text. Save the table as 'CSV UTF-8', or name its encoding: "
            "Western Windows writes cp1252."
        ) from None


def _parsed(text: str) -> Sheet:
    import pandas as pd

    text = io.StringIO(text, newline=None).read()  # every kind of line end becomes \n
    try:
        widths = {separator: _widths(text, separator) for separator in SEPARATORS}
        separator = max(widths, key=lambda s: max(Counter(w for w in widths[s] if w > 1).values(), default=0))
        width = max(1, *widths[separator], 0)
        if (count := width * (text.count("\n") + 1)) > MOST_CELLS:
            raise ValueError(f"A table can have up to {MOST_CELLS:,} cells, but this one has about {count:,}.")
        options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        frame = pd.read_csv(io.StringIO(text), sep=separator, header=None, names=range(width), **options)
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise ValueError(f"It is not a regular table: {cause}. Look for a stray separator or quote.") from None
    return Sheet("", frame.to_numpy(object, na_value=""), separator)


def _widths(text: str, separator: str) -> list[int]:
    """The number of cells in each of the first rows."""
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [len(row) for row in itertools.islice(rows, HEAD_ROWS)]
    except csv.Error:  # a cell beyond all reason: this is not the separator
        return []
