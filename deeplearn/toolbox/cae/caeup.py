"""From images to their code."""

from typing import Any

from deeplearn import ops
from deeplearn.toolbox.cae.network import CAE
from deeplearn.toolbox.kernels import flipped
from deeplearn.toolbox.steps import step


def _read(cae: CAE, x: Any) -> tuple:
    cae.clear_results()
    return (cae.read("x", x),)


@step(CAE, _read)
def caeup(cae: CAE, x: ops.Array) -> CAE:
    """An autoencoder with the maps for x:    a[j] = sigm(b[j] + sum over i of convn(x[i], ik[i][j], "full")).

    Then in each block of `scale` the (first) maximum stays where it is, and the other places become 0.
    """
    cae.i = x
    a = ops.activate(ops.conv(x, flipped(cae.ik), cae.b, cae.full), "sigmoid")
    if cae.blocks.size != (1, 1):
        maxima, winner = ops.max_pool(a, cae.blocks)
        a = ops.max_pool_backward(maxima, winner, a.shape, cae.blocks)  # each maximum, back in its place
    cae.a = a
    return cae
