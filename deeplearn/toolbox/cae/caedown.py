"""From the code back to images."""

from deeplearn import ops
from deeplearn.toolbox.cae.network import CAE
from deeplearn.toolbox.kernels import flipped
from deeplearn.toolbox.steps import step


def _read(cae: CAE) -> tuple:
    cae.require_fresh("caeup", apart_from=("ok", "c"))  # the code does not depend on those two
    return ()


@step(CAE, _read)
def caedown(cae: CAE) -> CAE:
    """After caeup: an autoencoder with the outputs `o`, which have the size of the inputs.

    o[i] = sigm(c[i] + sum over j of convn(a[j], ok[i][j], "valid"))
    """
    cae.o = ops.activate(ops.conv(cae.a, flipped(cae.ok.swapaxes(0, 1)), cae.c, cae.valid), "sigmoid")
    return cae
