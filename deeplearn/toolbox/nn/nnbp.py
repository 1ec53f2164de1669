"""The backward pass."""

import numpy as np

from deeplearn import ops
from deeplearn.toolbox.nn.network import KINDS, NN
from deeplearn.toolbox.steps import step


def _read(nn: NN) -> tuple:
    nn.require_fresh("nnff")
    if nn.testing and nn.dropoutFraction:
        raise ValueError("With dropout, nnbp needs the masks of a training pass. Set testing to False, and call nnff.")
    return ()


@step(NN, _read)
def nnbp(nn: NN) -> NN:
    """After nnff with targets: a network with the gradients `dW`.

        output layer    d = -e, times a (1 - a) for "sigm"
        hidden layer    d = (d above . W without its bias column + S) f'(a) mask
        dW[l] = (d of layer l+1)^T a[l] / N

    S is the sparsity penalty's slope at p: nonSparsityPenalty ((1 - sparsityTarget) / (1 - p) - sparsityTarget / p).
    """
    N = len(nn.e)
    d = ops.combine(nn.e.T, -1 / N)  # (outputs, N); dividing by N here divides every dW
    if nn.output == "sigm":
        d = ops.activate_backward(nn.a[-1].T, d, "sigmoid")

    dW = [ops.dense(nn.a[-2], d)]  # the product d @ a: (outputs, 1 + units)
    for layer in reversed(range(1, nn.n - 1)):
        dh = ops.dense_backward_input(d, nn.W[layer][:, 1:])  # (units, N)
        if nn.nonSparsityPenalty:
            S = ops.sparsity_slope(nn.p[layer], nn.sparsityTarget, nn.nonSparsityPenalty)
            dh = ops.combine(dh, 1, np.broadcast_to(S[:, None], dh.shape), 1 / N)
        d = ops.activate_backward(nn.a[layer].T[1:], dh, KINDS[nn.activation_function])
        if "dropOutMask" in nn.values():
            d = ops.multiply(d, nn.dropOutMask[layer].T)
        dW.insert(0, ops.dense(nn.a[layer - 1], d))
    nn.dW = dW
    return nn
