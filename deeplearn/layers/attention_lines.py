"""The NumPy lines behind each number of an attention layer, for `dl.explain`. They start from `record.by_head`."""

from typing import NamedTuple

import numpy as np

from deeplearn.layers.explaining import Question, nothing, summed


class Projection(NamedTuple):
    """Where the queries, the keys or the values of a layer come from."""

    place: int  # which of the layer's inputs is projected
    stem: str  # the parameters are called stem + "_weights" and stem + "_bias"
    block: int  # which F rows of those belong to it


def lines(projections: dict[str, Projection], at: Question) -> str:
    if at.of in projections:
        return _projected(projections[at.of], at)
    if at.of in at.record.by_head:
        return _inside_a_head(at)
    if at.of == "y":
        n, t, f = at.index
        return f"""
            outputs = {_of("outputs")}[{n}, :, {t}]  # what the heads give at step {t}, a row for each head
            weights = layer.output_weights[{f}].reshape(outputs.shape)  # the weights of feature {f}
            {summed("outputs", "weights", "total")}
            bias = layer.output_bias[{f}]  # its bias
            result = total + bias"""
    return _input_gradient(projections, at) if at.of == "dx" else _parameter_gradient(projections, at)


def _projected(projection: Projection, at: Question) -> str:
    n, h, t, d = at.index
    _, heads, _, D = at.record.by_head[at.of].shape
    row = (projection.block * heads + h) * D + d
    earlier = at.record.saved["masks"][2:]
    if at.of != "queries" and earlier and earlier[0] is not None:
        t -= int(earlier[0][n])
        if not 0 <= t < at.record.x.shape[1]:
            return f"result = {_of(at.of)}[{at}]  # from the key-value cache"
    return f"""
        inputs = {_input(at, projection.place)}[{n}, {t}]  # at step {t}
        weights = layer.{projection.stem}_weights[{row}]  # for number {d} of head {h}'s {at.of}
        {summed("inputs", "weights", "total")}
        bias = layer.{projection.stem}_bias[{row}]  # its bias
        result = total + bias"""


def _inside_a_head(at: Question) -> str:
    n, h, i, j = at.index
    head, D = f"{n}, {h}", at.record.by_head["queries"].shape[-1]
    scores = at.record.by_head["scores"][n, h]
    if at.of in ("scores", "weights") and scores[i, j] == -np.inf:
        why = f"step {j} is masked, since it is padding or lies in the future"
        return nothing(why) if at.of == "weights" else f"result = -np.inf  # {why}"
    match at.of:
        case "scores":
            return f"""
                query = {_of("queries")}[{head}, {i}]  # of step {i}
                key = {_of("keys")}[{head}, {j}]  # of step {j}
                {summed("query", "key", "total")}
                result = total / np.sqrt({D})"""
        case "weights":
            seen = int((scores[i] != -np.inf).sum())
            return f"""
                query = {_of("queries")}[{head}, {i}]  # of step {i}
                keys = {_of("keys")}[{head}, :{seen}]  # a row for each step that is not masked
                scores = keys @ query / np.sqrt({D})  # how well each key matches the query
                powers = np.exp(scores - scores.max())  # the shift cancels in the ratio, and prevents overflow
                total = powers.sum()  # their sum
                result = powers[{j}] / total"""
        case "outputs":
            return f"""
                weights = {_of("weights")}[{head}, {i}]  # how much step {i} attends to each step
                values = {_of("values")}[{head}, :, {j}]  # number {j} of each step's value
                {summed("weights", "values")}"""
        case "d_outputs":
            return f"""
                deltas = record.dy[{n}, {i}]  # dy of every feature at step {i}
                weights = layer.output_weights[:, {h * D + j}]  # each one's weight for this output
                {summed("deltas", "weights")}"""
        case "d_weights":
            return f"""
                deltas = {_of("d_outputs")}[{head}, {i}]  # the gradient of the head's output at step {i}
                value = {_of("values")}[{head}, {j}]  # what this weight multiplied
                {summed("deltas", "value")}"""
        case "d_scores":
            return f"""
                weights = {_of("weights")}[{head}, {i}]  # the softmax of step {i}
                deltas = {_of("d_weights")}[{head}, {i}]  # and its gradient
                {summed("weights", "deltas", "total")}
                result = weights[{j}] * (deltas[{j}] - total)"""
        case "d_values":
            return f"""
                weights = {_of("weights")}[{head}, :, {i}]  # how much each step attends to step {i}
                deltas = {_of("d_outputs")}[{head}, :, {j}]  # the gradient of the outputs that this value went into
                {summed("weights", "deltas")}"""
    others, own_scores = ("keys", f"{i}") if at.of == "d_queries" else ("queries", f":, {i}")
    return f"""
        deltas = {_of("d_scores")}[{head}, {own_scores}]  # the gradient of the scores that this number went into
        {others} = {_of(others)}[{head}, :, {j}]  # what it multiplied there
        {summed("deltas", others, "total")}
        result = total / np.sqrt({D})"""


def _input_gradient(projections: dict[str, Projection], at: Question) -> str:
    n, t, f = at.index
    readers = {name: projection for name, projection in projections.items() if projection.place == at.part}
    [stem] = {projection.stem for projection in readers.values()}
    parts = ", ".join(f"{_of(f'd_{name}')}[{n}, :, {t}].ravel()" for name in readers)
    return f"""
        deltas = np.array([{parts}])  # the gradients of step {t}'s {" and ".join(readers)}
        weights = layer.{stem}_weights[:, {f}].reshape(deltas.shape)  # each one's weight for this input
        {summed("deltas", "weights")}"""


def _parameter_gradient(projections: dict[str, Projection], at: Question) -> str:
    stem, _, kind = at.of[1:].rpartition("_")
    _, heads, _, D = at.record.by_head["queries"].shape
    block, h, d = np.unravel_index(at.index[0], (3, heads, D))
    if stem == "output":
        deltas = f"record.dy[:, :, {at.index[0]}]  # dy of its feature, by sample and step"
        inputs = f"{_of('outputs')}[:, {at.index[-1] // D}, :, {at.index[-1] % D}]"
    else:
        [name] = [name for name, projection in projections.items() if projection[1:] == (stem, block)]
        deltas = f"{_of(f'd_{name}')}[:, {h}, :, {d}]  # the gradient of number {d} of head {h}'s {name}"
        inputs = f"{_input(at, projections[name].place)}[:, :, {at.index[-1]}]"
    if kind == "bias":
        return f"deltas = {deltas}\nresult = deltas.sum()"
    return f"""
        deltas = {deltas}
        inputs = {inputs}  # what this weight multiplied
        {summed("inputs", "deltas")}"""


def _of(name: str) -> str:
    return f'record.by_head["{name}"]'


def _input(at: Question, place: int) -> str:
    return f"record.x[{place}]" if isinstance(at.record.x, tuple) else "record.x"
