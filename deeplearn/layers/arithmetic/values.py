"""The arithmetic of the layers that need no window: dense, value by value, merging, and the two ends of a network."""

from typing import Any

import numpy as np

from deeplearn.layers.arithmetic.question import CURVES, Question, index_text, nothing, plus_bias, sum_of_deltas, summed


def dense(layer: Any, at: Question) -> str:
    x = at.record.x
    sample = x.shape[1:] if x.ndim == 4 else x.shape[-1:]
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


def activation(layer: Any, at: Question) -> str:
    curve, slope = CURVES[layer.kind]
    if at.of == "y":
        return f"total = record.x[{at}]  # the input\nresult = {curve}"
    return f"output = record.y[{at}]  # the output\nslope = {slope}  # the slope there\n{_times(at, 'slope')}"


def softmax(layer: Any, at: Question) -> str:
    k = at.index[-1]
    if at.of == "y":
        return f"""
            scores = record.x[{at.place}]  # the input of every class
            powers = np.exp(scores - scores.max())  # the shift cancels in the ratio, and prevents overflow
            total = powers.sum()  # their sum
            result = powers[{k}] / total"""
    return f"""
        outputs = record.y[{at.place}]  # the output of every class
        deltas = record.dy[{at.place}]  # and its dy
        {summed("outputs", "deltas", "total")}
        result = outputs[{k}] * (deltas[{k}] - total)"""


def dropout(layer: Any, at: Question) -> str:
    if not at.training:
        return f"result = record.x[{at}]  # prediction drops nothing"
    mask = f"record.saved.swapaxes(0, -1)[{at}]  # 0 if dropped, else 1 / (1 - {layer.probability:g})"
    return f"mask = {mask}\n{_times(at, 'mask')}"


def scaling(layer: Any, at: Question) -> str:
    own = index_text(*at.index[1:]) if layer.scale.ndim == 3 else at.index[-1] if layer.scale.size > 1 else 0
    lines = f"scale = layer.scale[{own}]  # fixed\n{_times(at, 'scale')}"
    return lines + (f" + layer.offset[{own}]" if at.of == "y" else "")


def normalized_input(layer: Any, at: Question) -> str:
    c = at.index[-1]
    if layer.normalization == "none":
        return f"result = record.{'x' if at.of == 'y' else 'dy'}[{at}]  # nothing is normalised"
    std = f"std = layer.std[{c}]  # of channel {c}"
    if at.of == "dx":
        return f"delta = record.dy[{at}]  # dy\n{std}\nresult = delta / std"
    return f"""
        value = record.x[{at}]  # the input
        mean = layer.mean[{c}]  # of channel {c}
        {std}
        result = (value - mean) / std"""


def reshape(layer: Any, at: Question) -> str:
    own, other = (at.record.y, "x") if at.of == "y" else (at.record.x, "dy")
    n, *plane, c = at.index
    place = np.ravel_multi_index((c, *plane), (own.shape[-1], *own.shape[1:-1]))
    return f"""
        row = np.moveaxis(record.{other}[{n}], -1, 0).reshape(-1)  # a channel at a time
        result = row[{place}]"""


def addition(layer: Any, at: Question) -> str:
    if at.of == "dx":
        return f"result = record.dy[{at}]  # each input gets the whole of dy"
    return f"values = np.array([part[{at}] for part in record.x])  # one from each input\nresult = values.sum()"


def multiplication(layer: Any, at: Question) -> str:
    values = f"values = np.array([part[{at}] for part in record.x])  # one from each input"
    if at.of == "y":
        return f"{values}\nresult = values.prod()"
    return f"{values}\nothers = np.delete(values, {at.part}).prod()  # the others' product\n{_times(at, 'others')}"


def concatenation(layer: Any, at: Question) -> str:
    starts, c = np.cumsum([0, *(part.shape[-1] for part in at.record.x)]), at.index[-1]
    if at.of == "dx":
        return f"result = record.dy[{at.place}, {starts[at.part] + c}]  # where this channel went"
    part = np.searchsorted(starts, c, side="right") - 1
    return f"result = record.x[{part}][{at.place}, {c - starts[part]}]  # where this channel came from"


def regression(layer: Any, at: Question) -> str:
    if at.of == "y":
        return _passed_on(at)
    by_step = at.lengths is not None and at.record.x.ndim == 3
    if by_step and at.index[1] >= at.lengths[at.index[0]]:
        return nothing("this step is padding")
    return f"""
        output = record.x[{at}]  # the prediction
        target = {float(at.targets.reshape(at.record.x.shape)[at.index])!r}  # what it should be
        count = {at.lengths.sum() if by_step else len(at.record.x)}  # the loss is a mean over this many
        result = (output - target) / count"""


def classification(layer: Any, at: Question) -> str:
    if at.of == "y":
        return _passed_on(at)
    label = int(at.targets[at.index[: at.targets.ndim]])
    if label != at.index[-1]:
        return nothing("the loss reads only the true class's probability" if label >= 0 else "this step is padding")
    return f"""
        probability = record.x[{at}]  # of the true class; the loss is -ln of it
        weight = {1 if layer.class_weights is None else f"layer.class_weights[{label}]"}  # of that class
        count = {(at.targets >= 0).sum()}  # the loss is a mean over this many
        result = -weight / (count * max(probability, 1e-30))"""


def _passed_on(at: Question) -> str:
    index = at.index if at.record.x.ndim == len(at.index) else (at.index[0], 0, 0, at.index[1])
    return f"result = record.x[{index_text(*index)}]  # the prediction is passed on"


def _times(at: Question, factor: str) -> str:
    if at.of == "y":
        return f"value = record.x[{at}]  # the input\nresult = {factor} * value"
    return f"delta = record.dy[{at}]  # dy\nresult = {factor} * delta"
