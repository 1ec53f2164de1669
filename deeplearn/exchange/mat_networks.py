"""DeepLearnToolbox's structs, as dicts and lists, to our networks and back. MATLAB keeps each kernel in a cell."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from deeplearn.toolbox import CNN
from deeplearn.toolbox.cnn.layer import TYPES, Layer
from deeplearn.toolbox.cnn.network import pass_name
from deeplearn.toolbox.model import Model

Tree = dict[str, Any]


class Options(NamedTuple):
    transposed: bool | None
    dtype: np.dtype
    inputsize: tuple[int, int] | None


def with_networks(value: Any, where: str, options: Options) -> Any:
    """`value` with a network in place of each struct that holds one."""
    if isinstance(value, list):
        return [with_networks(item, where, options) for item in value]
    if not isinstance(value, dict):
        return value
    for telltales, read in _READERS.items():
        if value.keys() >= set(telltales):
            try:
                net = read(value, options)
                return type(net).checked(net).mapped(lambda array: array.astype(options.dtype, order="C"))
            except (LookupError, AttributeError, TypeError, ValueError) as error:
                problem = f"It has no field {error}." if isinstance(error, KeyError) else error
                raise ValueError(f"Cannot open the network {where}. {problem}") from error
    return {name: with_networks(item, where, options) for name, item in value.items()}


def as_struct(net: Model, transposed: bool | None) -> Tree:
    """The settings and weights under the original's names, in double precision."""
    net = type(net).checked(net).mapped(lambda array: array.astype(float), results=False)
    return _WRITERS[type(net)](net, transposed) | {"trained": net.trained, "largest": net.largest or 0.0}


def _common(struct: Tree, options: Options) -> Tree:
    """Only our own files say whether a network was trained, and on what scale."""
    largest = _number(struct.get("largest", 0)) or None
    return {"dtype": options.dtype, "trained": bool(_number(struct.get("trained", 1))), "largest": largest}


def _read_cnn(struct: Tree, options: Options) -> CNN:
    _require(options.transposed)
    layers = [_read_layer(layer) for layer in struct["layers"]]
    net = CNN(layers=layers, ffW=struct["ffW"], ffb=struct["ffb"].ravel(), **_common(struct, options))
    if "rL" in struct:
        net.rL = struct["rL"].ravel()
    for field in ("vffW", "vffb"):
        if field in struct:
            setattr(net, field, struct[field].reshape(getattr(net, field[1:]).shape))

    images = struct["layers"][0].get("a")  # the last batch that MATLAB's cnnff saw
    if images:
        net.largest = net.largest or float(max(abs(channel).max() for channel in images))
    if options.inputsize:
        rows, columns = options.inputsize[:2]
        net.inputsize = (columns, rows, net.channels()) if options.transposed else (rows, columns, net.channels())
    elif "inputsize" in struct:
        net.inputsize = struct["inputsize"].ravel().tolist()
    elif images:
        net.inputsize = (*images[0].shape[:2], len(images))
    return _transposed_cnn(net) if options.transposed else net


def _read_layer(struct: Tree) -> Layer:
    kind = struct["type"]
    if kind not in TYPES:
        raise ValueError(f"It has a layer of type {kind!r}, and only {', '.join(TYPES)} are known.")
    if kind == "c":
        arrays = {name: np.array(struct[name]) for name in ("k", "vk") if name in struct}
        arrays |= {name: np.ravel(struct[name]) for name in ("b", "vb") if name in struct}
        sizes = {name: _number(struct[name]) for name in ("outputmaps", "kernelsize")}
        return Layer(type=kind, activation=struct.get("activation", "sigmoid"), **sizes, **arrays)
    return Layer(type=kind) if kind == "i" else Layer(type=kind, scale=_number(struct["scale"]))


def _write_cnn(net: CNN, transposed: bool | None) -> Tree:
    _require(transposed)
    changes = [f"your own forward pass {pass_name(net.ff)}"] if net.ff else []
    changes += [layer.activation for layer in net.layers if layer.type == "c" and layer.activation != "sigmoid"]
    if changes:
        raise ValueError(
            f"This network uses {changes[0]}, which MATLAB's cnnff would ignore, and so give other outputs. "
            "Keep it with dl.save instead."
        )
    net = _transposed_cnn(net) if transposed else net
    layers = [layer.values() for layer in net.layers]
    for layer in layers:
        layer |= {name: _cells(layer[name], 2) for name in ("k", "vk") if name in layer}
        layer |= {name: _cells(layer[name], 1) for name in ("b", "vb") if name in layer}
    if net.inputsize:  # the original gives pooling layers biases, which only its gradient check reads
        for layer, (maps, _, _) in zip(layers, net.map_shapes(net.inputsize), strict=True):
            if "scale" in layer:
                layer["b"] = [0.0] * maps
    struct = {name: value for name, value in net.values().items() if name in ("ffW", "vffW", "rL")}
    struct |= {name: value[:, None] for name, value in net.values().items() if name in ("ffb", "vffb")}
    return {"layers": layers} | struct | ({"inputsize": np.array(net.inputsize, float)} if net.inputsize else {})


def _transposed_cnn(net: CNN) -> CNN:
    """The network that gives the same outputs for transposed images: each kernel and each map in ffW is transposed."""
    net = CNN.checked(net)
    H, W, C = net.inputsize or _square_input(net)
    net.check_fit((H, W, C))
    maps, rows, columns = net.map_shapes((H, W, C))[-1]
    for _, owner, name, _ in net.parameters():
        for field in vars(owner).keys() & {name, "v" + name}:
            array = getattr(owner, field)
            if name == "k":
                setattr(owner, field, array.swapaxes(2, 3))
            elif name == "ffW":
                setattr(owner, field, array.reshape(-1, maps, columns, rows).swapaxes(2, 3).reshape(array.shape))
    net.inputsize = (W, H, C)
    return net


def _square_input(net: CNN) -> tuple[int, int, int]:
    """The size of square images that give as many features as ffW takes."""
    maps = next((layer.outputmaps for layer in net.layers[::-1] if layer.type == "c"), net.channels())
    side = math.isqrt(net.ffW.shape[1] // maps)
    if maps * side**2 != net.ffW.shape[1]:
        raise ValueError("Its images are not square, and their size is not stored. Pass inputsize=(rows, columns).")
    for layer in net.layers[:0:-1]:
        side = side + layer.kernelsize - 1 if layer.type == "c" else side * layer.scale
    return side, side, net.channels()


def _require(transposed: bool | None) -> None:
    if transposed not in (True, False):
        raise ValueError(
            "Say which way up MATLAB's images are. The toolbox's MNIST digits are transposed and ours are upright, so "
            "pass transposed=True for those, or transposed=False if both sides use the very same arrays."
        )


def _number(value: Any) -> float:
    return float(np.asarray(value).item())


def _cells(array: np.ndarray, axes: int) -> Any:
    """Nested lists over the first axes."""
    return [_cells(part, axes - 1) for part in array] if axes else array


_READERS: dict[tuple[str, ...], Callable[[Tree, Options], Model]] = {("layers", "ffW"): _read_cnn}
_WRITERS: dict[type, Callable[[Any, bool | None], Tree]] = {CNN: _write_cnn}
