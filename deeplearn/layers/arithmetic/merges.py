"""The arithmetic of the layers that join branches."""

from typing import Any

import numpy as np

from deeplearn.layers.arithmetic.question import Question, times


def addition(layer: Any, at: Question) -> str:
    if at.of == "dx":
        return f"result = record.dy[{at}]  # each input gets the whole of dy"
    return f"{_one_of_each(at)}\nresult = values.sum()"


def multiplication(layer: Any, at: Question) -> str:
    if at.of == "y":
        return f"{_one_of_each(at)}\nresult = values.prod()"
    return f"""
        {_one_of_each(at)}
        others = np.delete(values, {at.part}).prod()  # the others' product
        {times(at, "others")}"""


def concatenation(layer: Any, at: Question) -> str:
    c = at.index[-1]
    starts = np.cumsum([0, *(part.shape[-1] for part in at.record.x)])  # each input's first channel in the output
    if at.of == "dx":
        return f"result = record.dy[{at.place}, {starts[at.part] + c}]  # where this channel went"
    part = np.searchsorted(starts, c, side="right") - 1
    return f"result = record.x[{part}][{at.place}, {c - starts[part]}]  # where this channel came from"


def _one_of_each(at: Question) -> str:
    return f"values = np.array([part[{at}] for part in record.x])  # one from each input"
