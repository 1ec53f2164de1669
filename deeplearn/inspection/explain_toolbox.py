"""The NumPy lines behind one number of a CNN or an NN, in the toolbox's own names and layouts."""

from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.inspection.explanation import Explanation, checked_index
from deeplearn.layers.explaining import CURVES, summed
from deeplearn.toolbox import cnnbp, cnnff, nnbp, nnff
from deeplearn.toolbox.cnn.layer import TYPES
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.nn.network import KINDS, NN

FIELDS = {"i": ["a"], "c": ["a", "dk", "db", "d"], "s": ["a", "d"], "m": ["a", "d"]}
OUTPUT_FIELDS = ["o", "dffW", "dffb", "od", "fvd"]


def of_cnn(net: CNN, x: Any, layer: Any, index: Any, targets: Any, of: str | None) -> Explanation:
    count = len(net.layers)
    checks.one_of("The layer", layer, [*range(-count, count), "output"])
    passed = cnnff(net, x) if targets is None else cnnbp(cnnff(net, x), targets)
    opening = "import deeplearn as dl\npassed = " + ("{}" if targets is None else "dl.cnnbp({}, targets)")
    opening, names = opening.format("dl.cnnff(net, x)"), {"passed": passed}
    if layer == "output":
        of = _chosen(of, OUTPUT_FIELDS, targets)
        index = checked_index(of, index, getattr(passed, of).shape)
        lines = _output_lines(passed, of, index)
        return Explanation.of(f"{of}{list(index)}", getattr(passed, of)[index], opening, lines, names)
    place = layer % count
    own = passed.layers[place]
    of = _chosen(of, FIELDS.get(own.type, ["a"]), targets)
    if not all(part.type in TYPES for part in passed.layers[place : place + 1 + (of == "d")]):
        raise ValueError("explain knows the toolbox's own types of layer, but not yours.")
    for name, near in (("below", place - 1), ("layer", place), ("above", place + 1)):
        if 0 <= near < count and (name != "above" or of == "d"):
            opening, names[name] = f"{opening}\n{name} = passed.layers[{near}]", passed.layers[near]
    title = f"layers[{place}].{of}"
    index = checked_index(title, index, getattr(own, of).shape)
    if of == "a":
        lines = _activation_lines(own, *index)
    else:
        lines = _delta_lines(own, names.get("above"), *index) if of == "d" else _weight_lines(own, index)
    return Explanation.of(f"{title}{list(index)}", getattr(own, of)[index], opening, lines, names)


def _chosen(of: str | None, fields: list[str], targets: Any) -> str:
    if targets is None and of in fields[1:]:
        raise ValueError(f"Without targets there are no gradients, such as {of!r}. Add targets=.")
    return checks.one_of("of", of or (fields[0] if targets is None or len(fields) == 1 else fields[1]), fields)


def _activation_lines(layer: Any, j: int, row: int, column: int, n: int) -> str:
    if layer.type == "i":
        return f"result = layer.a[{j}, {row}, {column}, {n}]  # a pixel of x"
    if layer.type == "c":
        size = layer.kernelsize
        return f"""
            patch = below.a[:, {row}:{row + size}, {column}:{column + size}, {n}]  # what the kernel covers, in each map
            kernel = layer.k[:, {j}, ::-1, ::-1]  # flipped, as convn does
            {summed("patch", "kernel", "convolved")}
            bias = layer.b[{j}]  # of map {j}
            total = convolved + bias  # before the activation function
            result = {CURVES[layer.activation][0]}"""
    s = layer.scale
    return f"""
        patch = below.a[{j}, {row * s}:{row * s + s}, {column * s}:{column * s + s}, {n}]  # the block
        result = patch.{"mean" if layer.type == "s" else "max"}()"""


def _weight_lines(layer: Any, index: tuple[int, ...]) -> str:
    _, H, W, N = layer.a.shape
    j = index[0] if len(index) == 1 else index[1]  # the output map of db[j], or of dk[i, j, u, v]
    deltas = f"deltas = layer.d[{j}].transpose(2, 0, 1)  # the map's deltas, in each sample"
    if len(index) == 1:
        return f"{deltas}\nresult = deltas.sum() / {N}"
    top, left = (layer.kernelsize - 1 - tap for tap in index[2:])
    return f"""
        inputs = below.a[{index[0]}, {top}:{top + H}, {left}:{left + W}].transpose(2, 0, 1)  # what it multiplied
        {deltas}
        {summed("inputs", "deltas", "total")}
        result = total / {N}"""


def _delta_lines(layer: Any, above: Any, j: int, row: int, column: int, n: int) -> str:
    _, H, W, _ = layer.a.shape
    if above is None:
        lines = _from_outputs(j * H * W + column * H + row, n)
    elif above.type == "c":
        size = above.kernelsize
        lines = f"""
            maps = np.pad(above.d[..., {n}], [(0, 0), ({size - 1}, {size - 1}), ({size - 1}, {size - 1})])
            deltas = maps[:, {row}:{row + size}, {column}:{column + size}]  # of the values above that read this one
            kernel = above.k[{j}]  # the weights that they read it with
            {summed("deltas", "kernel", "arriving")}"""
    else:
        s = above.scale
        block = f"{j}, {row // s}, {column // s}, {n}"
        lines = f"delta = above.d[{block}]  # of the block that holds this value\n"
        if above.type == "s":
            lines += f"arriving = delta / {s * s}  # its share"
        else:
            lines += f"""
                patch = layer.a[{j}, {row - row % s}:, {column - column % s}:, {n}][:{s}, :{s}]  # that block
                won = patch.T.argmax() == {row % s + s * (column % s)}  # whether this is its first maximum, by columns
                arriving = won * delta  # all or nothing"""
    if layer.type != "c":
        return f"{lines}\nresult = arriving"
    return f"{lines}\n{_through(layer.activation, f'layer.a[{j}, {row}, {column}, {n}]')}"


def _output_lines(net: CNN, of: str, index: tuple[int, ...]) -> str:
    k, n, N = index[0], index[-1], net.o.shape[1]
    if of == "o":
        return f"""
            inputs = passed.fv[:, {n}]  # the feature vector
            weights = passed.ffW[{k}]  # of output {k}
            {summed("inputs", "weights", "weighted")}
            bias = passed.ffb[{k}]  # its bias
            total = weighted + bias  # before the activation function
            result = {CURVES["sigmoid"][0]}"""
    if of == "od":
        return f"arriving = passed.e[{k}, {n}]  # output minus target\n{_through('sigmoid', f'passed.o[{k}, {n}]')}"
    if of == "fvd":
        last = net.layers[-1]
        end = _through(last.activation, f"passed.fv[{k}, {n}]") if last.type == "c" else "result = arriving"
        return f"{_from_outputs(k, n)}\n{end}"
    deltas = f"deltas = passed.od[{k}]  # the output's delta in each sample"
    if of == "dffb":
        return f"{deltas}\nresult = deltas.sum() / {N}"
    inputs = f"inputs = passed.fv[{index[1]}]  # the feature in each sample"
    return f"{inputs}\n{deltas}\n{summed('inputs', 'deltas', 'total')}\nresult = total / {N}"


def _from_outputs(feature: int, n: int) -> str:
    return f"""
        deltas = passed.od[:, {n}]  # of the outputs
        weights = passed.ffW[:, {feature}]  # each one's weight for this feature
        {summed("deltas", "weights", "arriving")}"""


def _through(kind: str, output: str) -> str:
    return (
        f"output = {output}  # the activation\nslope = {CURVES[kind][1]}  # the slope there\nresult = arriving * slope"
    )


def of_nn(net: NN, x: Any, layer: Any, index: Any, targets: Any, of: str | None) -> Explanation:
    """a[layer], or dW[layer], which belongs to the weights that leave that layer."""
    of = _chosen(of, ["a", "dW"], targets)
    passed = nnff(net, x, seed=0) if targets is None else nnbp(nnff(net, x, targets, seed=0))
    call = "dl.nnff(net, x, seed=0)" if targets is None else "dl.nnbp(dl.nnff(net, x, targets, seed=0))"
    arrays = getattr(passed, of)
    layer = checks.one_of(f"The layer of {of}", layer, range(-len(arrays), len(arrays))) % len(arrays)
    index = checked_index(f"{of}[{layer}]", index, np.shape(arrays[layer]))
    lines = _unit_lines(passed, layer, *index) if of == "a" else _dw_lines(passed, layer, *index)
    opening = f"import deeplearn as dl\npassed = {call}"
    return Explanation.of(f"{of}[{layer}]{list(index)}", arrays[layer][index], opening, lines, {"passed": passed})


def _unit_lines(nn: NN, layer: int, n: int, column: int) -> str:
    is_last = layer == nn.n - 1
    if column == 0 and not is_last:
        return "result = 1  # the constant that the biases multiply"
    if layer == 0:
        return f"result = passed.a[0][{n}, {column}]  # a value of x"
    unit = column if is_last else column - 1
    lines = f"""
        inputs = passed.a[{layer - 1}][{n}]  # a 1 for the bias, then the layer below
        weights = passed.W[{layer - 1}][{unit}]  # the bias, then the weights
        {summed("inputs", "weights", "total")}\n"""
    if is_last and nn.output == "softmax":
        return f"""{lines}
            totals = passed.W[{layer - 1}] @ inputs  # the same for every class
            result = np.exp(total - totals.max()) / np.exp(totals - totals.max()).sum()"""
    curve = CURVES[KINDS[nn.output if is_last else nn.activation_function]][0]
    if is_last or not nn.dropoutFraction:
        return f"{lines}result = {curve}"
    mask = "1 - passed.dropoutFraction" if nn.testing else f"passed.dropOutMask[{layer}][{n}, {unit}]"
    return f"{lines}mask = {mask}  # dropout\nresult = mask * ({curve})"


def _dw_lines(nn: NN, layer: int, unit: int, column: int) -> str:
    """An NN keeps no deltas, so the lines carry them down from the output."""
    lines = ["output = passed.a[-1]", "d = -passed.e" + (" * output * (1 - output)" if nn.output == "sigm" else "")]
    for above in range(nn.n - 2, layer, -1):
        lines += [f"output = passed.a[{above}][:, 1:]", f"d = d @ passed.W[{above}][:, 1:]"]
        if nn.nonSparsityPenalty:
            lines += [f"p, goal = passed.p[{above}], passed.sparsityTarget"]
            lines += ["d = d + passed.nonSparsityPenalty * ((1 - goal) / (1 - p) - goal / p)"]
        mask = f" * passed.dropOutMask[{above}]" if nn.dropoutFraction else ""
        lines.append(f"d = d * ({CURVES[KINDS[nn.activation_function]][1]}){mask}")
    return (
        "\n".join(lines)
        + f"""
        deltas = d[:, {unit}]  # of the unit above, in each sample
        inputs = passed.a[{layer}][:, {column}]  # what this weight multiplied
        {summed("inputs", "deltas", "total")}
        result = total / {len(nn.e)}"""
    )
