"""DeepLearnToolbox's structs to our networks and back: settings and weights, but no activations or gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deeplearn.exchange.mat_classes import NETWORK_CLASSES, MatlabOnly
from deeplearn.exchange.mat_cnn import read_cnn, write_cnn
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
from deeplearn.toolbox import CAE, CNN, DBN, NN, RBM, SAE, SCAE
from deeplearn.toolbox.cae.scaesetup import SETTINGS as CAE_SETTINGS
from deeplearn.toolbox.model import Model
from deeplearn.toolbox.nn.network import SETTINGS as NN_SETTINGS

RBM_BIASES = ("b", "c", "vb", "vc")
CAE_KERNELS, CAE_BIASES = ("ik", "ok", "vik", "vok"), ("b", "c", "vb", "vc")

# Every field that the original's functions give each kind of network.
NN_FIELDS = (*NN_SETTINGS, "size", "n", "testing", "W", "vW", "p", "a", "e", "L", "dW", "dropOutMask")
RBM_FIELDS = (*RBM_BIASES, "alpha", "momentum", "W", "vW")
CAE_FIELDS = (
    *CAE_SETTINGS,
    *CAE_KERNELS,
    *CAE_BIASES,
    *("alpha", "sigma", "momentum", "edgemask", "M", "i", "a", "o", "e", "L", "rL", "sv"),
    *("od", "ad", "dik", "dok", "db", "dc", "odd", "add", "ddik", "ddok", "ddb", "ddc"),
)


def with_networks(value: Any, where: str, options: Options) -> Any:
    """Return `value` with a network in place of each struct that holds one."""
    if isinstance(value, list):
        items = [with_networks(item, where, options) for item in value]
        return SCAE(cae=items) if items and all(isinstance(item, CAE) for item in items) else items
    if isinstance(value, MatlabOnly) and value.matlab_class in NETWORK_CLASSES:
        value.refuse(f"The network {where}")
    if not isinstance(value, dict):
        return value
    for identifying_fields, read in _READERS.items():
        if value.keys() >= set(identifying_fields):
            try:
                net = read(value, options)
                return type(net).checked(net).mapped(lambda array: array.astype(options.dtype, order="C"))
            except (LookupError, AttributeError, TypeError, ValueError) as error:
                problem = f"It has no field {error}." if isinstance(error, KeyError) else error
                raise ValueError(f"Cannot open the network {where}. {problem}") from error
    return {name: with_networks(item, where, options) for name, item in value.items()}


def as_struct(net: Model, transposed: bool | None) -> Tree | list[Tree]:
    """Return the network as a struct with the original's field names, in double precision."""
    net = type(net).checked(net).mapped(lambda array: array.astype(float), results=False)
    return _WRITERS[type(net)](net, transposed)


def _read_nn(struct: Tree, options: Options) -> NN:
    refuse_unknown_fields(struct, NN_FIELDS)
    settings = {name: struct[name] if isinstance(struct[name], str) else number(struct[name]) for name in NN_SETTINGS}
    p = [None, *(means.ravel() for means in struct["p"][1:])]
    size = struct["size"].ravel().tolist()
    return NN(size=size, W=struct["W"], vW=struct["vW"], p=p, **settings, **common(struct, options))


def _write_nn(nn: NN, transposed: bool | None) -> Tree:
    struct = {"size": np.array(nn.size, float), "n": nn.n} | {name: getattr(nn, name) for name in NN_SETTINGS}
    arrays = {"testing": float(nn.testing), "W": nn.W, "vW": nn.vW, "p": [np.zeros((0, 0)), *nn.p[1:]]}
    return struct | arrays | our_notes(nn)


def _read_sae(struct: Tree, options: Options) -> SAE:
    refuse_unknown_fields(struct, ["ae"])
    return SAE(ae=[_read_nn(ae, options) for ae in struct["ae"]])


def _read_dbn(struct: Tree, options: Options) -> DBN:
    refuse_unknown_fields(struct, ["rbm", "sizes"])
    return DBN(rbm=[_read_rbm(rbm, options) for rbm in struct["rbm"]])


def _read_rbm(struct: Tree, options: Options) -> RBM:
    refuse_unknown_fields(struct, RBM_FIELDS)
    numbers = {name: number(struct[name]) for name in ("alpha", "momentum")}
    biases = {name: struct[name].ravel() for name in RBM_BIASES}
    return RBM(W=struct["W"], vW=struct["vW"], **numbers, **biases, **common(struct, options))


def _write_rbm(rbm: RBM, transposed: bool | None) -> Tree:
    struct = {name: getattr(rbm, name) for name in ("alpha", "momentum", "W", "vW")}
    return struct | {name: getattr(rbm, name)[:, None] for name in RBM_BIASES} | our_notes(rbm)


def _read_cae(struct: Tree, options: Options) -> CAE:
    refuse_unknown_fields(struct, CAE_FIELDS)
    require_transposed(options.transposed)
    cae = CAE(edgemask=struct["edgemask"][0], **common(struct, options))
    for name in (*CAE_SETTINGS, "alpha"):
        setattr(cae, name, struct[name].squeeze().tolist())
    for name in CAE_KERNELS:
        setattr(cae, name, np.reshape(struct[name], (len(struct["c"]), cae.outputmaps, *cae.inputkernel[1:])))
    for name in CAE_BIASES:
        setattr(cae, name, np.ravel(struct[name]))
    return _transposed_cae(cae) if options.transposed else cae


def _write_cae(cae: CAE, transposed: bool | None) -> Tree:
    """The original's pooling table `M` is left out, since it holds for one batch size only."""
    require_transposed(transposed)
    cae = _transposed_cae(cae) if transposed else cae
    struct: Tree = {name: np.array(getattr(cae, name), float) for name in (*CAE_SETTINGS, "alpha")}
    struct |= {name: cells(getattr(cae, name)[:, :, None], 2) for name in CAE_KERNELS}
    struct |= {name: cells(getattr(cae, name), 1) for name in CAE_BIASES}
    return struct | {"edgemask": cae.edgemask[None]} | our_notes(cae)


def _transposed_cae(cae: CAE) -> CAE:
    for name in CAE_KERNELS:
        setattr(cae, name, getattr(cae, name).swapaxes(2, 3))
    for name in ("inputkernel", "outputkernel", "scale"):
        setattr(cae, name, getattr(cae, name)[:0:-1])
    cae.edgemask = cae.edgemask.T
    return cae


# A struct is known by some of its fields.
_READERS: dict[tuple[str, ...], Callable[[Tree, Options], Model]] = {
    ("layers", "ffW"): read_cnn,
    ("size", "W", "activation_function"): _read_nn,
    ("ae",): _read_sae,
    ("W", "b", "c", "vW"): _read_rbm,
    ("rbm", "sizes"): _read_dbn,
    ("ik", "ok"): _read_cae,
}
_WRITERS: dict[type, Callable[[Any, bool | None], Any]] = {
    CNN: write_cnn,
    NN: _write_nn,
    SAE: lambda sae, transposed: {"ae": sae.ae},
    RBM: _write_rbm,
    DBN: lambda dbn, transposed: {"sizes": np.array(dbn.sizes, float), "rbm": dbn.rbm},
    CAE: _write_cae,
    SCAE: lambda scae, transposed: scae.cae,
}
