"""Telling a row of column names from a row of data.

Names are usually text. But they can be numbers, such as wavelengths or years, and data can hold text, such as labels.
A row of data that is taken for the names is lost, so a row with numbers counts as names only if something shows it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn.data.table_values import MISSING, TRUTH, is_number, key_of, number_in

Row = Sequence[Any]
NO_MEASUREMENT = MISSING | {"none", "nd", "n.d.", "n.a.", "inf", "missing"}
ROWS_COMPARED = 100


def holds_names(rows: Sequence[Row], top: int, wanted: Sequence[str]) -> bool:
    """Whether rows[top] is clearly the header. `wanted` are the column names that the user asked for.

    >>> holds_names([["400", "410", "class"], ["0.2", "0.3", "oak"], ["0.4", "0.1", "oak"]], 0, ["class"])
    True
    >>> holds_names([["0.2", "0.3", "oak"], ["0.4", "0.1", "oak"]], 0, ["oak"])
    False
    """
    row, below = list(map(key_of, rows[top])), rows[top + 1 :]
    numbers = [j for j, cell in enumerate(row) if _is_value(cell)]
    words = [j for j, cell in enumerate(row) if _is_word(cell)]
    if not numbers:
        return True
    if _continues_data(rows, top):
        return False

    def column(j: int) -> list[str]:
        return [key_of(other[j]) for other in below[:ROWS_COMPARED]]

    def comes_again(j: int) -> bool:
        return row[j] in map(key_of, {other[j] for other in below})

    keys = set(map(key_of, wanted))
    values = np.array([number_in(row[j]) for j in numbers])
    asked_for_a_word = any(row[j] in keys for j in words)
    above_numbers = [j for j in words if _mostly_numbers(column(j))]
    if 2 * len(above_numbers) >= len(numbers) + len(words):
        return True
    if any(map(comes_again, words)):  # such as a label
        return False
    if above_numbers and (asked_for_a_word or _are_in_order(values)):
        return True
    data = np.array([number_in(cell) for j in numbers for cell in column(j) if _is_value(cell)])
    if any(key.isdecimal() and int(key) <= len(row) for key in keys):  # "3" may mean the column with that index
        # pandas calls its columns 0, 1, 2 and so on. Above fractions, those are clearly not measurements.
        return len(values) >= 3 and values.tolist() == list(range(len(values))) and bool((data % 1).any())
    asked_for_numbers = [j for j in numbers if row[j] in keys]
    if len(asked_for_numbers) > 1:
        return True
    if len(values) < 8 and not _differ_from_data(values, data):  # a few measurements can be in order by chance
        return False
    if asked_for_a_word or (asked_for_numbers and not comes_again(asked_for_numbers[0])):
        is_more_than_chance = len(values) >= 8 or not (values % 1).any() or _are_evenly_spaced(values)
        return _are_in_order(values) and is_more_than_chance
    return bool(words) and _are_evenly_spaced(values)


def _continues_data(rows: Sequence[Row], top: int) -> bool:
    """Whether rows[top] holds numbers, and an earlier row has its numbers in the same columns. A title does not."""

    def pattern(row: Row) -> list[bool]:
        return [_is_value(key_of(cell)) for cell in row]

    own = pattern(rows[top])
    return any(own) and own in map(pattern, rows[:top])


def _differ_from_data(values: np.ndarray, data: np.ndarray) -> bool:
    """Whether a row's values are years, or whole numbers above mostly fractions, or far from the data below them."""
    if not data.size:
        return True
    are_whole = not (values % 1).any()
    are_years = values.min() >= 1800 and values.max() <= 2100 and _are_evenly_spaced(values)
    if are_whole and (are_years or np.mean(data % 1 > 0) > 0.5):
        return True
    margin = abs(data).max()
    return bool(values.min() > data.max() + margin or values.max() < data.min() - margin)


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell in TRUTH


def _is_word(cell: str) -> bool:
    """Whether it is text that could be a name, unlike "n/a", "<0.1" or "#DIV/0!"."""
    return cell[:1].isalpha() and cell not in NO_MEASUREMENT and cell not in TRUTH


def _mostly_numbers(column: list[str]) -> bool:
    return 2 * sum(map(_is_value, column)) > sum(map(bool, column))


def _are_in_order(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _are_evenly_spaced(values: np.ndarray) -> bool:
    """Whether most steps between the values are equal, as between wavelengths or years."""
    if len(values) < 3 or not _are_in_order(values):
        return False
    steps = np.diff(values)
    return bool(np.isclose(steps, np.median(steps), rtol=0.05).mean() > 0.75)
