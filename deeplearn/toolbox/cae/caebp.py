"""The backward pass, and its squared twin that estimates curvature."""

from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.ops import Array
from deeplearn.toolbox.cae.network import CAE
from deeplearn.toolbox.kernels import flipped, unflipped
from deeplearn.toolbox.steps import step


def _require_outputs(cae: CAE) -> tuple:
    cae.require_fresh("caeup and caedown")
    return ()


def _read(cae: CAE, y: Any) -> tuple:
    _require_outputs(cae)
    y = cae.read("y", y)
    if y.shape[3] != cae.o.shape[1]:
        raise ValueError(f"caeup saw {cae.o.shape[1]} images, but y holds {y.shape[3]}. Slice x and y alike.")
    return (y,)


@step(CAE, _read)
def caebp(cae: CAE, y: Array) -> CAE:
    """After caedown: an autoencoder with the loss and the gradients for the target images y.

        e = (o - y) edgemask        L = sum of e^2 / 2N        od = e o (1 - o)
        ad[j] = a (1 - a) sum over i of convn(od[i], ok[i][j] flipped, "full")

    Pooling needs no step of its own, since a (1 - a) is 0 wherever it put a 0.
    """
    N, mask = y.shape[3], _edgemask(cae)
    cae.L, cae.e = ops.squared_error(ops.multiply(cae.o, mask), ops.multiply(y, mask), N)
    cae.od = ops.activate_backward(cae.o, cae.e, "sigmoid")
    da, cae.dok, cae.dc = _through_outputs(cae, cae.od, cae.a, cae.ok)
    cae.ad = ops.activate_backward(cae.a, da, "sigmoid")
    cae.dik, cae.db = _through_inputs(cae, cae.ad, cae.i)
    return cae


@step(CAE, _require_outputs)
def caebbp(cae: CAE) -> CAE:
    """After caedown: the diagonal Gauss-Newton curvature of L, which is caebp with every factor squared.

    As in the original, training does not use it.
    """
    cae.odd = _squared(ops.activate_backward(cae.o, _edgemask(cae), "sigmoid"))
    da, cae.ddok, cae.ddc = _through_outputs(cae, cae.odd, _squared(cae.a), _squared(cae.ok))
    cae.add = ops.activate_backward(cae.a, ops.activate_backward(cae.a, da, "sigmoid"), "sigmoid")
    cae.ddik, cae.ddb = _through_inputs(cae, cae.add, _squared(cae.i))
    return cae


def _through_outputs(cae: CAE, od: Array, a: Array, ok: Array) -> tuple[Array, Array, Array]:
    """The derivatives by a, ok and c."""
    w = flipped(ok.swapaxes(0, 1))
    dw, dc = ops.conv_backward_weights(a, od, w, cae.valid, 1 / od.shape[3])
    return ops.conv_backward_input(od, w, a.shape, cae.valid), unflipped(dw).swapaxes(0, 1), dc


def _through_inputs(cae: CAE, ad: Array, x: Array) -> tuple[Array, Array]:
    """The derivatives by ik and b."""
    dw, db = ops.conv_backward_weights(x, ad, flipped(cae.ik), cae.full, 1 / x.shape[3])
    return unflipped(dw), db


def _edgemask(cae: CAE) -> Array:
    return ops.copy(np.broadcast_to(cae.edgemask[:, :, None], cae.o.shape))


def _squared(x: Array) -> Array:
    return ops.multiply(x, x)
