"""What checks are written with. A failure says what is wrong, and never what the answer is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from deeplearn import checks


class Unanswered(AssertionError):
    """The student has not filled in this answer yet."""


def answered(*values: object) -> bool:
    """Whether none of the values is still the handout's `...`."""
    return all(value is not ... for value in values)


def expect(condition: object, message: str) -> None:
    """Fail the task with `message` unless `condition` holds."""
    if not condition:
        raise AssertionError(message)


def expect_answer(name: str, value: object) -> None:
    """Leave the task to do if `value`, such as the result of a student's function, is still the handout's `...`."""
    if not answered(value):
        raise Unanswered(f"{name}: not filled in yet.")
    expect(value is not None, f"{name} is None. Is a `return` missing?")


def expect_close(
    name: str,
    value: Any,
    wanted: Any,
    *,
    tolerance: float = 1e-4,
    hint: str = "",
    slips: Mapping[str, Any] | None = None,
) -> None:
    """Fail the task unless `value` is within `tolerance * (1 + |wanted|)` of `wanted`, entry by entry.

    `slips` maps the message for a likely mistake to the value that the mistake gives. Other mistakes get `hint`.

    >>> expect_close("side", 23, 24, slips={"Count the first position too.": 23})
    Traceback (most recent call last):
    AssertionError: side is not right. Count the first position too.
    """

    def equals(other: Any) -> bool:
        return array.shape == np.shape(other) and np.allclose(array, other, rtol=tolerance, atol=tolerance)

    expect_answer(name, value)
    try:
        array = checks.numeric_array(name, value)
    except (TypeError, ValueError) as error:
        raise AssertionError(str(error)) from None
    if equals(wanted):
        return
    advice = next((message for message, result in (slips or {}).items() if equals(result)), hint)
    if array.shape != np.shape(wanted):
        raise AssertionError(
            f"{name} should be {_form(np.shape(wanted))}, but it is {_form(array.shape)}. {advice}".strip()
        )
    raise AssertionError(f"{name} is not right. {advice}".strip())


def _form(shape: tuple[int, ...]) -> str:
    if len(shape) > 1:
        return f"of shape {shape}"
    return f"a row of length {shape[0]}" if shape else "one number"
