"""The arithmetic of convolution and pooling."""

from typing import Any

from deeplearn.layers.arithmetic.question import Question, nothing, plus_bias, sum_of_deltas, summed
from deeplearn.ops import Window

UNCOVERED = nothing("no window covers this input")


def conv(layer: Any, at: Question) -> str:
    if at.of == "dbias":
        return sum_of_deltas(at.index[0])
    lines = {"y": _conv_output, "dweights": _conv_weight_gradient, "dx": _conv_input_gradient}[at.of]
    return lines(layer, at, _window(layer, at))


def _conv_output(layer: Any, at: Question, window: Window) -> str:
    n, i, j, f = at.index
    channels = _channels_read_by(layer, f)
    return f"""
        image = {_padded(f"record.x[{n}, :, :, {channels.start}:{channels.stop}]", window, after=1)}
        patch = image[{_seen(window, i, j)}].transpose(2, 0, 1)  # what the kernel covers, in each channel
        kernel = layer.weights[:, :, :, {f}].transpose(2, 0, 1)  # filter {f}, not flipped
        {plus_bias("patch", "kernel", f)}"""


def _conv_weight_gradient(layer: Any, at: Question, window: Window) -> str:
    u, v, c, f = at.index
    taps = {(u, v): (rows, columns) for u, v, rows, columns in window.taps(*at.record.x.shape[1:3])}
    read = ", ".join(_slice(s.start, s.stop, s.step) for s in taps[u, v])
    return f"""
        images = {_padded(f"record.x[..., {_channels_read_by(layer, f)[c]}]", window, before=1)}
        inputs = images[:, {read}]  # all that this weight multiplied, in each sample
        deltas = record.dy[..., {f}]  # dy of the outputs that those products went into
        {summed("inputs", "deltas")}"""


def _conv_input_gradient(layer: Any, at: Question, window: Window) -> str:
    n, _, _, channel = at.index
    (rows, us), (columns, vs) = _readers(window, at, 0), _readers(window, at, 1)
    if not (rows and columns):
        return UNCOVERED
    _, _, C, F = layer.weights.shape
    group, c = divmod(channel, C)
    filters = _slice(group * F // layer.groups, (group + 1) * F // layer.groups)
    return f"""
        maps = record.dy[{n}, :, :, {filters}].transpose(2, 0, 1)
        kernels = layer.weights[:, :, {c}, {filters}].transpose(2, 0, 1)
        deltas = maps[:, {rows}][:, :, {columns}]  # dy of each output that read this input, by filter
        weights = kernels[:, {us}][:, :, {vs}]  # the weight that it read it with
        {summed("deltas", "weights")}"""


def _channels_read_by(layer: Any, f: int) -> range:
    """Those of filter f's group."""
    _, _, C, F = layer.weights.shape
    group = f // (F // layer.groups)
    return range(group * C, (group + 1) * C)


def mean_pool(layer: Any, at: Question) -> str:
    window, (n, i, j, c) = _window(layer, at), at.index
    count = window.size[0] * window.size[1]
    if at.of == "y":
        return f"""
            image = {_padded(f"record.x[{n}, :, :, {c}]", window)}
            patch = image[{_seen(window, i, j)}]  # what the window covers
            total = patch.sum()  # their sum
            result = total / {count}"""
    (rows, _), (columns, _) = _readers(window, at, 0), _readers(window, at, 1)
    if not (rows and columns):
        return UNCOVERED
    return f"""
        deltas = record.dy[{n}, :, :, {c}][{rows}][:, {columns}]  # dy of each window that covers this input
        result = deltas.sum() / {count}"""


def max_pool(layer: Any, at: Question) -> str:
    window, (n, i, j, c) = _window(layer, at), at.index
    image = _padded(f"record.x[{n}, :, :, {c}]", window, fill=", constant_values=-np.inf")
    if at.of == "y":
        return f"""
            image = {image}
            patch = image[{_seen(window, i, j)}]  # what the window covers
            result = patch.max()"""
    (rows, us), (columns, vs) = _readers(window, at, 0), _readers(window, at, 1)
    if not (rows and columns):
        return UNCOVERED
    (h, w), (down, across) = window.size, window.stride
    return f"""
        image = {image}
        places = {[(row, column) for row in rows for column in columns]}
        patches = np.array([image[{down} * i :, {across} * j :][:{h}, :{w}] for i, j in places])  # the windows over it
        winners = np.array([patch.T.argmax() for patch in patches])  # where each is largest, counted column by column
        won = winners == {[u + h * v for u in us for v in vs]}  # whether that is this input
        deltas = np.array([record.dy[{n}, i, j, {c}] for i, j in places])  # dy of each window
        result = deltas[won].sum()"""


def _window(layer: Any, at: Question) -> Window:
    _, H, W, C = at.record.x.shape
    return layer.sliding_window((C, H, W))


def _padded(array: str, window: Window, before: int = 0, after: int = 0, fill: str = "") -> str:
    """`before` and `after` count the axes beside the rows and the columns."""
    widths = [(0, 0)] * before + [window.padding[:2], window.padding[2:]] + [(0, 0)] * after
    return f"np.pad({array}, {widths}{fill})" if any(window.padding) else array


def _seen(window: Window, i: int, j: int) -> str:
    along = zip((i, j), window.stride, window.span, window.dilation, strict=True)
    return ", ".join(_slice(place * stride, place * stride + span, step) for place, stride, span, step in along)


def _readers(window: Window, at: Question, axis: int) -> tuple[list[int], list[int]]:
    """Along one axis: the outputs that read this input, and the tap that each read it with."""
    place = at.index[1 + axis] + window.padding[2 * axis]  # in the padded image
    outputs, taps = [], []
    for tap in reversed(range(window.size[axis])):
        output, spare = divmod(place - tap * window.dilation[axis], window.stride[axis])
        if not spare and 0 <= output < at.record.y.shape[1 + axis]:
            outputs.append(output)
            taps.append(tap)
    return outputs, taps


def _slice(start: int, stop: int, step: int = 1) -> str:
    return f"{start}:{stop}" + (f":{step}" if step > 1 else "")
