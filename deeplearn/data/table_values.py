"""Cells as numbers and as labels. Whatever could mean two things is refused, with its place."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
TWO_READINGS = "could have a decimal mark or a thousands mark. Set decimal to '.' or ','."
TRUTH = {"true": 1.0, "false": 0.0}
NUMBER_FORMS = {  # by the decimal mark. Thousands may be set off by the other mark, a space or an apostrophe.
    mark: re.compile(rf"[+-]?(?=\{mark}?\d)([1-9]\d{{0,2}}([{other} '’]\d{{3}})+|\d*)(\{mark}\d*)?(e[+-]?\d+)?")  # noqa: RUF001
    for mark, other in (".,", ",.")
}


class Cells(NamedTuple):
    """Some columns of a table's body."""

    values: np.ndarray  # (N, columns) of objects
    rows: np.ndarray  # (N,): the number of each row in the file, from 1 as a spreadsheet shows it
    names: Sequence[str]

    def place(self, i: int, j: int) -> str:
        return f"row {self.rows[i]}, column {self.names[j]!r}"


def text_of(cell: Any) -> str:
    """A cell as tidy text: accents are composed, and white space and control codes become single spaces."""
    text = re.sub(r"\x1b\[[0-9;]*m|[\u200b\ufeff]", "", str(cell))  # terminal colours, and marks of no width
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", text)).split())


def key_of(cell: Any) -> str:
    """What stays the same among the spellings of one word."""
    return unicodedata.normalize("NFKC", text_of(cell)).casefold()


def numbers(cells: Cells, decimal: str | None, separator: str) -> np.ndarray:
    """float64 (N, columns)."""
    x, mark = None, "."
    if decimal == "." or (decimal is None and separator != ";"):
        with contextlib.suppress(ValueError, TypeError):  # the usual table, at once
            x = cells.values.astype(float)
    if x is None or not np.isfinite(x).all():
        texts = {cell: _number_text(cell) for cell in dict.fromkeys(cells.values.flat) if isinstance(cell, str)}
        mark = decimal or _decimal_mark(cells, texts, separator)
        parsed = {cell: _number(text, mark) for cell, text in texts.items()}
        flat = [cell if isinstance(cell, int | float) else parsed.get(cell, math.nan) for cell in cells.values.flat]
        x = np.array(flat, float).reshape(cells.values.shape)
    if not np.isfinite(x).all():
        raise ValueError(_why_not_numbers(cells, ~np.isfinite(x), mark))
    if decimal is None and separator != ",":
        _refuse_hidden_thousands(cells, mark)
    return x


def _refuse_hidden_thousands(cells: Cells, mark: str) -> None:
    """Whatever the other columns do, one of 30, 2.500 and 41.000 looks like whole numbers. As fractions they would all
    have three places, or none would end in 0."""
    thousands = re.compile(rf"-?[1-9]\d{{0,2}}\{mark}\d{{3}}")
    for j, column in enumerate(cells.values.T):
        if all(thousands.fullmatch(cell.strip()) for cell in column if isinstance(cell, str) and mark in cell):
            texts = [cell.strip() if isinstance(cell, str) else "" for cell in column]
            padded = [i for i, text in enumerate(texts) if mark in text and text.endswith("0")]
            if padded and any(text.isdigit() for text in texts):
                raise ValueError(f"{texts[padded[0]]!r} in {cells.place(padded[0], j)} {TWO_READINGS}")


def _number_text(cell: str) -> str:
    return (cell.strip().lower() if cell.isascii() else key_of(cell)).replace("\N{MINUS SIGN}", "-")


def _number(text: str, mark: str) -> float:
    if not NUMBER_FORMS[mark].fullmatch(text):
        return TRUTH.get(text, math.nan)
    return float(re.sub(rf"[^\d{mark}e+-]", "", text).replace(mark, "."))


def _decimal_mark(cells: Cells, texts: dict[str, str], separator: str) -> str:
    """1.5 and 1,234.5 can only have a decimal point, and 1,5 only a decimal comma. 1,234 settles nothing."""
    unsure = None
    for cell, text in texts.items():
        if "." in text or "," in text:
            marks = [mark for mark, form in NUMBER_FORMS.items() if form.fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
            if marks and ("," in text or separator == ";"):
                unsure = unsure or cell
    if unsure:
        raise ValueError(f"{unsure!r} in {cells.place(*np.argwhere(cells.values == unsure)[0])} {TWO_READINGS}")
    return "."


def _why_not_numbers(cells: Cells, bad: np.ndarray, mark: str) -> str:
    places = np.argwhere(bad)
    i, j = places[0]
    cell = text_of(cells.values[i, j])
    if key_of(cell) in MISSING:
        first = [cells.place(*place) for place in places[:5] if key_of(cells.values[tuple(place)]) in MISSING]
        count = f" In all, {len(places):,} cells hold no number." if len(places) > len(first) else ""
        return f"A value is missing in {'; '.join(first)}.{count} Fill it in, or remove the row."
    if math.isfinite(_number(_number_text(cell), "," if mark == "." else ".")):
        return f"{cell!r} in {cells.place(i, j)} does not fit the table's decimal mark {mark!r}. Write all alike."
    if bad[:, j].all():
        return f"Column {cells.names[j]!r} holds no numbers, but text such as {cell[:40]!r}. Name it in ignore."
    return f"{cell[:40]!r} in {cells.place(i, j)} is not a finite number. Correct it, or remove the row."


def labels(cells: Cells, exact: bool) -> np.ndarray:
    """The one column, as whole numbers or else as text. Unless `exact`, doubtful labels are refused."""
    tidy = {cell: text_of(cell) for cell in dict.fromkeys(cells.values[:, 0])}
    texts = [tidy[cell] for cell in cells.values[:, 0]]
    spellings: dict[str, str] = {}
    advice = "Correct it or, if it is a class of its own, set exact_labels."
    for text in dict.fromkeys(texts):
        key = key_of(text).rstrip(".")
        if not text:
            raise ValueError(
                f"The label is missing in {cells.place(texts.index(text), 0)}. Fill it in, or remove the row."
            )
        if exact:
            continue
        if key in MISSING:
            raise ValueError(f"{text!r} in {cells.place(texts.index(text), 0)} looks like a missing label. {advice}")
        if key in SUMMARIES and texts.count(text) == 1:
            raise ValueError(f"{text!r} in {cells.place(texts.index(text), 0)} looks like a summary row. {advice}")
        if spellings.setdefault(key, text) != text:
            rare, usual = sorted([spellings[key], text], key=texts.count)
            raise ValueError(f"{rare!r} in {cells.place(texts.index(rare), 0)} looks like {usual!r} misspelt. {advice}")
    if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,17})([.,]0{1,2})?", text) for text in tidy.values()):
        return np.array([int(re.split("[.,]", text)[0]) for text in texts])
    return np.array(texts)
