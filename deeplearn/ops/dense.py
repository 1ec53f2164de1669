"""The fully connected layer, for I inputs, O outputs and N samples in columns.

y = w x + b        dx = w^T dy        dw = dy x^T        db = sum of dy over the samples
"""

from deeplearn.ops.dispatch import Array, operation


@operation(x="I N", w="O I", b="O")
def dense(x: Array, w: Array, b: Array | None = None) -> Array:
    """
    >>> import numpy as np
    >>> dense(np.array([[1.0], [2.0]]), np.array([[3.0, 4.0]]), np.array([0.5]))
    array([[11.5]])
    """
    y = w @ x  # (O, N)
    return y if b is None else y + b[:, None]


def matmul(a: Array, b: Array) -> Array:
    """a @ b. Either matrix may be a slice or a transpose."""
    return dense(b, a)


def dense_backward_input(dy: Array, w: Array) -> Array:
    return matmul(w.T, dy)  # (I, N)


@operation(x="I N", dy="O N")
def dense_backward_weights(x: Array, dy: Array, scale: float = 1) -> tuple[Array, Array]:
    """dw and db, both times `scale`."""
    return scale * (dy @ x.T), scale * dy.sum(axis=1)
