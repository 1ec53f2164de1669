"""A dense layer is a 1x1 convolution of 1x1 images, so it uses those kernels."""

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.conv import conv, weight_gradients
from deeplearn.ops.window import Window

POINT = Window((1, 1))


def dense(x: Array, w: Array, b: Array | None = None) -> Array:
    return conv(x[:, None, None], w.T[None, None], b, POINT)[:, 0, 0]


def dense_backward_weights(x: Array, dy: Array, scale: float = 1) -> tuple[Array, Array]:
    shape, strides = (1, 1, len(x), len(dy)), [0, 0, 1, len(x)]
    dw, db = weight_gradients(x[:, None, None], dy[:, None, None], shape, strides, POINT, scale)
    return dw[0, 0].T, db
