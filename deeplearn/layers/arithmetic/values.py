"""The arithmetic of the layers that change or move each value: activations, softmax, dropout, scaling, reshaping."""

from typing import Any

import numpy as np

from deeplearn.layers.arithmetic.question import CURVES, Question, index_text, summed, times


def activation(layer: Any, at: Question) -> str:
    curve, slope = CURVES[layer.kind]
    if at.of == "y":
        return f"total = record.x[{at}]  # the input\nresult = {curve}"
    return f"""
        output = record.y[{at}]  # the output
        slope = {slope}  # the slope there
        {times(at, "slope")}"""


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
    return f"mask = {mask}\n{times(at, 'mask')}"


def scaling(layer: Any, at: Question) -> str:
    if layer.scale.ndim == 3:  # a number for each place
        own = index_text(*at.index[1:])
    else:  # one for each channel, or one for all
        own = index_text(at.index[-1] if layer.scale.size > 1 else 0)
    lines = f"scale = layer.scale[{own}]  # fixed\n{times(at, 'scale')}"
    return lines + (f" + layer.offset[{own}]" if at.of == "y" else "")


def reshape(layer: Any, at: Question) -> str:
    own, other = (at.record.y, "x") if at.of == "y" else (at.record.x, "dy")
    n, *plane, c = at.index
    place = np.ravel_multi_index((c, *plane), (own.shape[-1], *own.shape[1:-1]))
    return f"""
        row = np.moveaxis(record.{other}[{n}], -1, 0).reshape(-1)  # a channel at a time
        result = row[{place}]"""
