"""The arithmetic of the fully connected layer."""

from typing import Any

import numpy as np

from deeplearn.layers.arithmetic.question import Question, index_text, plus_bias, sum_of_deltas, summed


def dense(layer: Any, at: Question) -> str:
    x = at.record.x
    sample = x.shape[1:] if x.ndim == 4 else x.shape[-1:]  # what one set of weights reads: an image, or features
    if at.of == "dbias":
        return sum_of_deltas(at.index[0])
    if at.of == "y":
        return f"""
            inputs = record.x[{at.place}].reshape(-1)  # the inputs, in one row
            weights = layer.weights[{at.index[-1]}]  # the weights of unit {at.index[-1]}
            {plus_bias("inputs", "weights", at.index[-1])}"""
    if at.of == "dweights":
        unit, column = at.index
        return f"""
            inputs = record.x[..., {index_text(*np.unravel_index(column, sample))}]  # what this weight multiplied
            deltas = record.dy[..., {unit}]  # dy of its unit
            {summed("inputs", "deltas")}"""
    place, within = at.index[: -len(sample)], at.index[-len(sample) :]
    return f"""
        deltas = record.dy[{index_text(*place)}]  # dy of every unit
        weights = layer.weights[:, {np.ravel_multi_index(within, sample)}]  # each unit's weight for this input
        {summed("deltas", "weights")}"""
