"""The backward pass. To change it, copy this file anywhere, edit it, and pass your function to cnntrain as `bp=`."""

from itertools import pairwise

from deeplearn import ops
from deeplearn.toolbox.cnn.images import flatten, unflatten
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.cnn.passes import backward_pass, unknown_type
from deeplearn.toolbox.kernels import flipped, unflipped


@backward_pass
def cnnbp(net: CNN, y: ops.Array) -> CNN:
    """After cnnff: a network with the loss, deltas and gradients for the targets y, (classes, N), or for N labels.

        e = o - y        L = sum of e^2 / 2N        od = e o (1 - o)
        dffW = od fv^T / N        dffb = mean of od        fvd = ffW^T od

    Then `da`, N times the derivative of L by a layer's activations, travels down from fvd:

        "c"   d = da f'(a)        dk[i][j] = correlation of below.a[i] with d[j], flipped, / N        db = sum of d / N
              below, da[i] = sum over j of convn(d[j], k[i][j] flipped, "full")
        "s"   d = da; below, each place in a block gets d / scale^2
        "m"   d = da; below, the block's (first) maximum gets the whole of d
    """
    N = y.shape[1]
    net.L, net.e = ops.squared_error(net.o, y, N)
    net.od = ops.activate_backward(net.o, net.e, "sigmoid")
    net.dffW, net.dffb = ops.dense_backward_weights(net.fv, net.od, 1 / N)
    net.fvd = ops.dense_backward_input(net.od, net.ffW)

    da = unflatten(net.fvd, net.layers[-1].a.shape)
    for below, layer in reversed(list(pairwise(net.layers))):
        if layer.type == "c":
            w = flipped(layer.k)
            layer.d = ops.activate_backward(layer.a, da, layer.activation)  # back through the squashing
            dw, layer.db = ops.conv_backward_weights(below.a, layer.d, w, layer.window, 1 / N)
            layer.dk = unflipped(dw)
            if below.type != "i":  # the images need no delta
                da = ops.conv_backward_input(layer.d, w, below.a.shape, layer.window)
        elif layer.type == "s":
            layer.d = da
            da = ops.mean_pool_backward(layer.d, below.a.shape, layer.window)  # share the delta over the block
        elif layer.type == "m":
            layer.d = da
            da = ops.max_pool_backward(layer.d, layer.winner, below.a.shape, layer.window)  # send it to the maximum
        else:
            raise unknown_type(layer)

    if net.layers[-1].type == "c":  # the toolbox's fvd is the last layer's d, which here includes f'
        net.fvd = flatten(net.layers[-1].d)
    return net
