"""The toolbox's CNN struct. MATLAB keeps each kernel and each bias in a cell."""

import math

import numpy as np

from deeplearn.exchange.mat_fields import (
    Options,
    Tree,
    cells,
    common,
    number,
    our_notes,
    refuse_unknown_fields,
    require_transposed,
)
from deeplearn.toolbox import CNN
from deeplearn.toolbox.cnn.layer import TYPES, Layer
from deeplearn.toolbox.cnn.network import pass_name

# Every field that the original's functions, or write_cnn, give a network and each type of layer.
CNN_FIELDS = (
    "layers",
    "ffW",
    "ffb",
    "vffW",
    "vffb",
    "inputsize",
    "fv",
    "o",
    "e",
    "L",
    "od",
    "fvd",
    "dffW",
    "dffb",
    "rL",
)
LAYER_FIELDS = {
    "i": ("type", "a"),
    "c": ("type", "outputmaps", "kernelsize", "activation", "k", "b", "vk", "vb", "a", "d", "dk", "db"),
    "s": ("type", "scale", "b", "a", "d"),
    "m": ("type", "scale", "b", "a", "d"),
}


def read_cnn(struct: Tree, options: Options) -> CNN:
    refuse_unknown_fields(struct, CNN_FIELDS)
    layers = [_read_layer(layer) for layer in struct["layers"]]
    require_transposed(options.transposed)
    net = CNN(layers=layers, ffW=struct["ffW"], ffb=struct["ffb"].ravel(), **common(struct, options))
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
    refuse_unknown_fields(struct, LAYER_FIELDS[kind], f"One of its {kind!r} layers")
    if kind == "c":
        arrays: Tree = {name: np.array(struct[name]) for name in ("k", "vk") if name in struct}
        arrays |= {name: np.ravel(struct[name]) for name in ("b", "vb") if name in struct}
        sizes = {name: number(struct[name]) for name in ("outputmaps", "kernelsize")}
        return Layer(type=kind, activation=struct.get("activation", "sigmoid"), **sizes, **arrays)
    return Layer(type=kind) if kind == "i" else Layer(type=kind, scale=number(struct["scale"]))


def write_cnn(net: CNN, transposed: bool | None) -> Tree:
    require_transposed(transposed)
    changes = [f"your own forward pass {pass_name(net.ff)}"] if net.ff else []
    changes += [layer.activation for layer in net.layers if layer.type == "c" and layer.activation != "sigmoid"]
    if changes:
        raise ValueError(
            f"This network uses {changes[0]}, which MATLAB's cnnff would ignore, and so give other outputs. "
            "Keep it with dl.save instead."
        )
    net = _transposed_cnn(net) if transposed else net
    layers = [_known_values(layer) for layer in net.layers]
    for layer in layers:
        layer |= {name: cells(layer[name], 2) for name in ("k", "vk") if name in layer}
        layer |= {name: cells(layer[name], 1) for name in ("b", "vb") if name in layer}
    if net.inputsize:  # the original gives pooling layers biases, which only its gradient check reads
        for layer, (maps, _, _) in zip(layers, net.map_shapes(net.inputsize), strict=True):
            if "scale" in layer:
                layer["b"] = [0.0] * maps
    struct = {name: value for name, value in net.values().items() if name in ("ffW", "vffW", "rL")}
    struct |= {name: value[:, None] for name, value in net.values().items() if name in ("ffb", "vffb")}
    if net.inputsize:
        struct["inputsize"] = np.array(net.inputsize, float)
    return {"layers": layers} | struct | our_notes(net)


def _known_values(layer: Layer) -> Tree:
    """Return the layer's fields, without any that a student added, which the original would not use."""
    values = layer.values()
    return {name: value for name, value in values.items() if name in LAYER_FIELDS.get(layer.type, values)}


def _transposed_cnn(net: CNN) -> CNN:
    """Return the network that gives the same outputs on transposed images, by transposing kernels and ffW's maps."""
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
    """Return the size of square images that give as many features as ffW takes."""
    maps = next((layer.outputmaps for layer in net.layers[::-1] if layer.type == "c"), net.channels())
    side = math.isqrt(net.ffW.shape[1] // maps)
    if maps * side**2 != net.ffW.shape[1]:
        raise ValueError("Its images are not square, and their size is not stored. Pass inputsize=(rows, columns).")
    for layer in net.layers[:0:-1]:
        side = side + layer.kernelsize - 1 if layer.type == "c" else side * layer.scale
    return side, side, net.channels()
