"""The forward pass. To change it, copy this file anywhere, edit it, and pass your function to cnntrain as `ff=`."""

from itertools import pairwise

from deeplearn import ops
from deeplearn.toolbox.cnn.images import flatten
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.cnn.passes import forward_pass, unknown_type
from deeplearn.toolbox.kernels import flipped


@forward_pass
def cnnff(net: CNN, x: ops.Array) -> CNN:
    """A network with the activations for the images x: `a` in every layer, `fv` and `o`.

        "c"   a[j] = f(b[j] + sum over i of convn(below.a[i], k[i][j], "valid"))
        "s"   a[j] = the mean of each block of below.a[j]
        "m"   a[j] = the maximum of each block of below.a[j]
              o = sigm(ffW fv + ffb)

    Pass x as (H, W, N), or (H, W, C, N) in colour. It arrives below as (C, H, W, N), the shape of every `a`.
    """
    net.layers[0].a = x
    for below, layer in pairwise(net.layers):
        if layer.type == "c":
            z = ops.conv(below.a, flipped(layer.k), layer.b, layer.window)  # convolve, and add the bias
            layer.a = ops.activate(z, layer.activation)  # squash
        elif layer.type == "s":
            layer.a = ops.mean_pool(below.a, layer.window)
        elif layer.type == "m":
            layer.a, layer.winner = ops.max_pool(below.a, layer.window)
        else:
            raise unknown_type(layer)

    net.fv = flatten(net.layers[-1].a)  # (features, N)
    net.o = ops.activate(ops.dense(net.fv, net.ffW, net.ffb), "sigmoid")  # (classes, N)
    return net
