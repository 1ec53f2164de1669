"""The arithmetic of a network's two ends: the input layers and the losses."""

from typing import Any

from deeplearn.layers.arithmetic.question import PADDING, Question, index_text, nothing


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


def regression(layer: Any, at: Question) -> str:
    if at.of == "y":
        return _passed_on(at)
    by_step = at.lengths is not None and at.record.x.ndim == 3
    if by_step and at.index[1] >= at.lengths[at.index[0]]:
        return PADDING
    return f"""
        output = record.x[{at}]  # the prediction
        target = {float(at.targets.reshape(at.record.x.shape)[at.index])!r}  # what it should be
        count = {at.lengths.sum() if by_step else len(at.record.x)}  # the loss is a mean over this many
        result = (output - target) / count"""


def classification(layer: Any, at: Question) -> str:
    if at.of == "y":
        return _passed_on(at)
    label = int(at.targets[at.index[: at.targets.ndim]])
    if label < 0:
        return PADDING
    if label != at.index[-1]:
        return nothing("the loss reads only the true class's probability")
    return f"""
        probability = record.x[{at}]  # of the true class; the loss is -ln of it
        weight = {1 if layer.class_weights is None else f"layer.class_weights[{label}]"}  # of that class
        count = {(at.targets >= 0).sum()}  # the loss is a mean over this many
        result = -weight / (count * max(probability, 1e-30))"""


def _passed_on(at: Question) -> str:
    index = at.index if at.record.x.ndim == len(at.index) else (at.index[0], 0, 0, at.index[1])
    return f"result = record.x[{index_text(*index)}]  # the prediction is passed on"
