"""The toolbox's arithmetic in terms of our operations, so that it runs on the fast kernels.

Most of these functions are stand-ins. Their definitions have the same names, in toolbox/cnn/cnnff.py and cnnbp.py.
The convolutional autoencoder calls them directly, also with shape="full".

The toolbox convolves, which flips each kernel by 180 degrees. `conv` cross-correlates, which does not.
"""

from deeplearn.ops.activation import activate, activate_backward
from deeplearn.ops.conv import conv, conv_backward_input, conv_backward_weights
from deeplearn.ops.dense import dense, dense_backward_input, dense_backward_weights
from deeplearn.ops.dispatch import Array
from deeplearn.ops.loss import squared_error
from deeplearn.ops.pool import max_pool, max_pool_backward, mean_pool, mean_pool_backward
from deeplearn.ops.window import Window

# The forward pass


def convolve(a: Array, k: Array, b: Array, shape: str = "valid") -> Array:
    """z[j] = b[j] + sum over i of convn(a[i], k[i][j], shape)."""
    return conv(a, flipped(k), b, _kernel_window(k, shape))


def subsample_mean(a: Array, scale: int) -> Array:
    return mean_pool(a, _block_window(scale))


def subsample_max(a: Array, scale: int) -> tuple[Array, Array]:
    return max_pool(a, _block_window(scale))


def output_layer(fv: Array, ffW: Array, ffb: Array) -> Array:
    return activate(dense(fv, ffW, ffb), "sigmoid")


# The backward pass


def output_error(o: Array, y: Array, N: int) -> tuple[Array, Array, Array]:
    L, e = squared_error(o, y, N)
    return e, L, activate_backward(o, e, "sigmoid")


def output_layer_backward(od: Array, fv: Array, ffW: Array, N: int) -> tuple[Array, Array, Array]:
    dffW, dffb = dense_backward_weights(fv, od, 1 / N)
    return dffW, dffb, dense_backward_input(od, ffW)


def kernel_gradients(d: Array, a: Array, k: Array, N: int, shape: str = "valid") -> tuple[Array, Array]:
    """The gradients with respect to the k and b of `convolve`, given the deltas d of its result. Both are over N."""
    dw, db = conv_backward_weights(a, d, flipped(k), _kernel_window(k, shape), 1 / N)
    return unflipped(dw), db


def convolve_backward(d: Array, k: Array) -> Array:
    """The deltas of the maps that a "valid" `convolve` took, given the deltas d of its result."""
    (inputmaps, _, h, w), (_, H, W, N) = k.shape, d.shape
    return conv_backward_input(d, flipped(k), (inputmaps, H + h - 1, W + w - 1, N), _kernel_window(k, "valid"))


def expand_over_blocks(d: Array, scale: int) -> Array:
    return mean_pool_backward(d, _shape_before_pooling(d, scale), _block_window(scale))


def route_to_maxima(d: Array, winner: Array, scale: int) -> Array:
    return max_pool_backward(d, winner, _shape_before_pooling(d, scale), _block_window(scale))


# From the toolbox's conventions to ours


def flipped(k: Array) -> Array:
    """A view of the toolbox's kernels as `conv` takes them: (in, out, h, w) -> (h, w, in, out)."""
    return k[:, :, ::-1, ::-1].transpose(2, 3, 0, 1)


def unflipped(w: Array) -> Array:
    """The inverse of `flipped`."""
    return w.transpose(2, 3, 0, 1)[:, :, ::-1, ::-1]


def _kernel_window(k: Array, shape: str) -> Window:
    h, w = k.shape[2:]
    return Window((h, w), padding=(h - 1, h - 1, w - 1, w - 1) if shape == "full" else (0, 0, 0, 0))


def _block_window(scale: int) -> Window:
    return Window((scale, scale), stride=(scale, scale))


def _shape_before_pooling(d: Array, scale: int) -> tuple[int, ...]:
    maps, H, W, N = d.shape
    return maps, H * scale, W * scale, N
