"""One step downhill."""

from deeplearn import ops
from deeplearn.toolbox.cae.network import CAE
from deeplearn.toolbox.steps import step


def _read(cae: CAE) -> tuple:
    return ()


@step(CAE, _read)
def caeapplygrads(cae: CAE) -> CAE:
    """After caebp: plain descent. For each of ik, ok, b and c:    vw = alpha dw,  w = w - vw."""
    for parameter in cae.parameters():
        w, vw = parameter.get(), parameter.get("v")
        ops.assign(vw, ops.combine(parameter.get("d"), cae.alpha))
        ops.assign(w, ops.combine(w, 1, vw, -1))
    cae.trained = True
    return cae.without_results()
