"""The cells of a CSV, TSV or Excel file, before anything is made of them."""

import csv
import io
import itertools
import json
import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = "\t;,|"  # in the order that settles a tie: where a semicolon fits, commas are decimal marks
HEAD_ROWS = 100  # the separator and the column names are looked for in this many rows
MOST_CELLS = 50_000_000
MOST_SHEET_CELLS = 10_000_000  # from A1 to the last row and column that hold anything
MOST_UNPACKED_BYTES = 2**30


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
        _check_size(data)
        frames = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine")
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"It cannot be read as a workbook ({error}). Save it again, as .xlsx or .csv.") from None
    return [Sheet(name, frame.to_numpy(object, na_value="")) for name, frame in frames.items()]


def _check_size(workbook: bytes) -> None:
    """One stray cell in a far corner would make the reader fill gigabytes with the empty ones before it."""
    if not workbook.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise ValueError("A workbook can unpack to 1 GiB, but this one is larger. Save the table as .csv.")
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            filled = re.findall(rb'<c r="([A-Z]{1,4})(\d{1,10})"[^<>/]*>', archive.read(name))
            last_row = max((int(row) for _, row in filled), default=0)
            letters = max({column for column, _ in filled}, key=lambda column: (len(column), column), default=b"")
            columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
            if last_row * columns > MOST_SHEET_CELLS:
                raise ValueError(
                    f"A sheet can span {MOST_SHEET_CELLS:,} cells, but one reaches row {last_row} and column "
                    f"{letters.decode()}. Clear any stray cell there, or save the table as .csv."
                )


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
