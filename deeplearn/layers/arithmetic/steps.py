"""The arithmetic of the layers for sequences that have no state."""

from typing import Any

from deeplearn.layers.arithmetic.question import PADDING, Question, plus_bias, sum_of_deltas, summed


def conv1d(layer: Any, at: Question) -> str:
    if at.of == "dbias":
        return sum_of_deltas(at.index[0])
    T, step = at.record.x.shape[1], layer.dilation
    left, right = layer.margins()
    padded = f"""
        real = np.arange({T}) < trace.lengths[:, None]
        steps = np.pad(record.x * real[:, :, None], [(0, 0), ({left}, {right}), (0, 0)])"""
    if at.of == "y":
        n, t, f = at.index
        return f"""{padded}
            patch = steps[{n}, {t}:{t + left + right + 1}:{step}]  # the steps that the kernel covers, one in each row
            kernel = layer.weights[:, :, {f}]  # filter {f}, not flipped
            {plus_bias("patch", "kernel", f)}"""
    if at.of == "dweights":
        u, c, f = at.index
        return f"""{padded}
            inputs = steps[:, {u * step}:{u * step + T}, {c}]  # all that this weight multiplied, a row for each sample
            deltas = record.dy[:, :, {f}]  # dy of the outputs that those products went into
            {summed("inputs", "deltas")}"""
    n, t, c = at.index
    if t >= at.lengths[n]:
        return PADDING
    taps = [u for u in range(layer.size) if 0 <= t + left - u * step < T]
    return f"""
        deltas = record.dy[{n}][{[t + left - u * step for u in taps]}]  # dy of each step that read this input
        weights = layer.weights[:, {c}][{taps}]  # the weight that each filter read it with
        {summed("deltas", "weights")}"""


def mean_of_steps(layer: Any, at: Question) -> str:
    n, f = at.index[0], at.index[-1]
    length = at.lengths[n]
    if at.of == "y":
        return f"values = record.x[{n}, :{length}, {f}]  # at the real steps\nresult = values.sum() / {length}"
    return PADDING if at.index[1] >= length else f"delta = record.dy[{n}, {f}]  # dy\nresult = delta / {length}"


def embedding(layer: Any, at: Question) -> str:
    if at.of == "y":
        return f"""
            symbol = int(record.x[{at.place}, 0])  # its number
            result = layer.weights[{at.index[-1]}, symbol]"""
    row, symbol = at.index
    return f"""
        deltas = record.dy[..., {row}][record.x[..., 0] == {symbol}]  # dy wherever the symbol is {symbol}
        result = deltas.sum()"""
