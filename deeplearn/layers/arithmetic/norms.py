"""The arithmetic of the normalisation layers."""

from typing import Any

from deeplearn.layers.arithmetic.question import Question, index_text, sum_of_deltas, summed


def batch_norm(layer: Any, at: Question) -> str:
    c = at.index[-1]
    if at.of == "doffset":
        return sum_of_deltas(c)
    of_batch = at.training and not layer.frozen
    source = "of this channel, in this batch" if of_batch else "stored for this channel"
    start = f"""
        values = record.x[..., {c}]
        mean = {"values.mean()" if of_batch else f"layer.mean[{c}]"}  # {source}
        variance = {"values.var()" if of_batch else f"layer.variance[{c}]"}  # likewise
        std = np.sqrt(variance + layer.epsilon)  # the divisor"""
    if at.of == "y":
        return start + _scaled(at)
    if at.of == "dscale":
        return f"""{start}
            normal = (values - mean) / std  # all that the scale multiplied
            {_scale_gradient(c)}"""
    if not of_batch:
        return f"""{start}
            delta = record.dy[{at}]  # dy
            result = layer.scale[{c}] * delta / std"""
    return f"""{start}
        deltas = layer.scale[{c}] * record.dy[..., {c}]
        {_through_statistics(at.place)}"""


def group_norm(layer: Any, at: Question) -> str:
    c = at.index[-1]
    if at.of == "doffset":
        return sum_of_deltas(c)
    size = at.record.x.shape[-1] // layer.groups
    within = c % size
    group = f"{c - within}:{c - within + size}"
    if at.of == "dscale":
        return f"""
            groups = record.x[..., {group}]
            normals = np.array([(group - group.mean()) / np.sqrt(group.var() + layer.epsilon) for group in groups])
            normal = normals[..., {within}]  # all that the scale multiplied
            {_scale_gradient(c)}"""
    n, *plane, _ = at.index
    start = f"""
        values = record.x[{n}, ..., {group}]
        mean = values.mean()  # of channels {group} in this sample
        std = np.sqrt(values.var() + layer.epsilon)  # the divisor"""
    if at.of == "y":
        return start + _scaled(at)
    return f"""{start}
        deltas = layer.scale[{group}] * record.dy[{n}, ..., {group}]
        {_through_statistics(index_text(*plane, within))}"""


def cross_channel_norm(layer: Any, at: Question) -> str:
    c = at.index[-1]
    before, after = (layer.size - 1) // 2, layer.size // 2  # the neighbours on each side
    if at.of == "y":
        return f"""
            near = record.x[{at.place}, {max(0, c - before)}:{c + after + 1}]  # this place in the nearest channels
            s = layer.k + layer.alpha / layer.size * (near**2).sum()  # their strength
            value = record.x[{at}]  # the input
            result = value / s**layer.beta"""
    return f"""
        values = record.x[{at.place}]  # this place in every channel
        squares = np.array([(values[max(0, c - {before}) : c + {after + 1}] ** 2).sum() for c in range(len(values))])
        s = layer.k + layer.alpha / layer.size * squares  # each channel's strength
        direct = record.dy[{at}] / s[{c}] ** layer.beta  # through its own output
        damped = (record.dy[{at.place}] * record.y[{at.place}] / s)[{max(0, c - after)}:{c + before + 1}]  # dy y / s
        result = direct - 2 * layer.alpha * layer.beta / layer.size * values[{c}] * damped.sum()"""


def _scaled(at: Question) -> str:
    c = at.index[-1]
    return f"""
        value = record.x[{at}]  # the input
        normal = (value - mean) / std  # normalised
        scale = layer.scale[{c}]  # learnt
        offset = layer.offset[{c}]  # learnt
        result = scale * normal + offset"""


def _scale_gradient(c: int) -> str:
    return f"deltas = record.dy[..., {c}]  # dy there\n{summed('normal', 'deltas')}"


def _through_statistics(own: str) -> str:
    return f"""
        normal = (values - mean) / std
        direct = deltas[{own}]  # scale times dy
        through_mean = deltas.mean()  # this input moves the mean
        through_variance = normal[{own}] * (deltas * normal).mean()  # and the variance
        result = (direct - through_mean - through_variance) / std"""
