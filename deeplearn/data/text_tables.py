"""The cells of a CSV or TSV file.

Python's csv module reads the first rows. In a short file it goes on to the end, which takes less time than starting
pandas. The body of a long file is read by pandas.
"""

import csv
import io
import itertools
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deeplearn.data.table_cells import HEAD_ROWS, Sheet

SEPARATORS = "\t;,|"  # in the order that settles a tie: where a semicolon fits, commas are decimal marks
SHORT_BYTES = 2**17
MOST_CELLS = 50_000_000
END = "\0"  # a line after the last, which becomes a row of its own unless a quote is still open


class LongText(Sheet):
    """A sheet of which `rows` has only the first. All of it is in `source`: UTF-8 text, or a file of that."""

    def __init__(self, rows: list[list[str]], separator: str, source: bytes | Path, has_quotes: bool) -> None:
        super().__init__("", rows, separator)
        self.source, self.has_quotes = source, has_quotes

    def columns(self, start: int, measured: Sequence[int] = (), decimal: str = ".") -> list[np.ndarray]:
        """Those of the `measured` columns that hold only plain numbers come as numbers."""
        import pandas as pd

        options: dict[str, Any] = {
            "sep": self.separator,
            "decimal": decimal,
            "names": range(self.width),
            "dtype": dict.fromkeys(set(range(self.width)).difference(measured), object),
            "keep_default_na": False,
            "na_values": {j: [""] for j in measured},
            "skip_blank_lines": False,
            "skipinitialspace": self.has_quotes,  # it takes time, and matters only before a quote
        }
        if pd.__version__ < "3.1":  # which rounds carelessly, and overlooks a cell too many at the start of a block
            options |= {"float_precision": "round_trip", "low_memory": False}
        try:
            return self._parsed(start, options)
        except ValueError:  # the cause may be no more than a separator at the end of a row
            if not self._spare_cells_are_empty():
                raise
        return self._parsed(start, options | {"usecols": range(self.width)})

    def _parsed(self, start: int, options: dict[str, Any]) -> list[np.ndarray]:
        import pandas as pd

        source, header = self._source(start)
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # of text among numbers
                frame = pd.read_csv(source, header=header, compression=None, **options)
        except pd.errors.ParserError as error:
            raise _irregular(str(error).rpartition("error: ")[2].strip()) from None
        return [column.to_numpy() for _, column in frame.items()]

    def _spare_cells_are_empty(self) -> bool:
        """Whether no row has anything beyond the width of the first rows."""
        with _lines(self.source) as lines:
            try:
                return not any("".join(row[self.width :]).strip() for row in _rows(lines, self.separator))
            except csv.Error:
                return False

    def _source(self, start: int) -> tuple[Path | io.BytesIO, int | None]:
        """What pandas is to read, and its row of names if it has one.

        pandas reads a file itself in several threads, but it may miscount any titles, and `skiprows` slows it down.
        """
        with _lines(self.source) as lines:
            above = list(itertools.islice(_rows(lines, self.separator), start))
            if isinstance(self.source, Path) and list(map(len, above)) in ([], [self.width]):
                return self.source, 0 if above else None
            return io.BytesIO(lines.read().encode()), None


def text_sheet(path: Path, data: bytes, encoding: str | None) -> Sheet:
    """`data` is what `path` holds."""
    text = _as_utf8(data, encoding)
    short = len(text) <= SHORT_BYTES
    try:
        separator, rows, later_rows = _likeliest_reading(text)
        if short:
            rows += later_rows
    except csv.Error as error:
        raise _irregular(str(error)) from None
    if rows[-1] == [END]:
        rows.pop()
    elif short:
        raise _irregular("a quote is never closed")
    if (count := max(map(len, rows), default=1) * (len(rows) if short else _line_count(text))) > MOST_CELLS:
        raise ValueError(f"A table can have up to {MOST_CELLS:,} cells, but this one has about {count:,}.")
    if short:
        return Sheet("", rows, separator)
    return LongText(rows, separator, path if text is data and path.is_file() else text, b'"' in text)


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    """The text without zero bytes. That is `data` itself, if nothing had to change."""
    if not encoding and data.isascii() and END.encode() not in data:
        return data
    encoding = encoding or json.detect_encoding(data)  # UTF-8, -16 or -32
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"There is no encoding called {encoding!r}. Try 'utf-8' or 'cp1252'.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Line {line} is not {error.encoding.upper()} text. Save the table as 'CSV UTF-8', or name its encoding: "
            "Western Windows writes cp1252."
        ) from None
    return data if encoding in ("utf-8", "utf-8-sig") and END not in text else text.replace(END, "").encode()


def _likeliest_reading(text: bytes) -> tuple[str, list[list[str]], Iterator[list[str]]]:
    """The separator that gives the most rows of one width, the first rows, and a reader of the others."""
    readings, failure = [], csv.Error()
    start = text[: csv.field_size_limit()]
    for separator in [separator for separator in SEPARATORS if separator.encode() in start] or SEPARATORS[:1]:
        rows = _rows(itertools.chain(_lines(text), [END]), separator)
        try:
            readings.append((separator, list(itertools.islice(rows, HEAD_ROWS + 1)), rows))
        except csv.Error as error:  # a cell beyond all reason: this is not the separator
            failure = error
    if not readings:
        raise failure
    return max(readings, key=lambda reading: _regularity(reading[1]))


def _regularity(rows: list[list[str]]) -> int:
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _lines(source: bytes | Path) -> io.TextIOWrapper:
    """Every kind of line end becomes \\n."""
    return io.TextIOWrapper(source.open("rb") if isinstance(source, Path) else io.BytesIO(source), "utf-8-sig")


def _rows(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _line_count(text: bytes) -> int:
    pieces = np.array_split(np.frombuffer(text, np.uint8), 1 + len(text) // 2**18)  # each fits the processor's cache
    counts = [sum(np.count_nonzero(piece == end) for piece in pieces) for end in b"\n\r" if end in text]
    return 1 + int(max(counts, default=0))


def _irregular(cause: str) -> ValueError:
    return ValueError(f"It is not a regular table: {cause}. Look for a stray separator or quote.")
