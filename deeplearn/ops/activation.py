"""Activation functions. Each derivative but SiLU's is written in terms of the output y, so backward needs only that.

    kind         y                              dy/dx
    linear       x                              1
    sigmoid      1 / (1 + e^-x)                 y (1 - y)
    tanh         tanh x                         1 - y^2
    tanh_opt     A tanh(B x)                    B (A - y^2 / A)          A = 1.7159, B = 2/3
    relu         x if x > 0, else 0             1 if y > 0, else 0
    leaky_relu   x if x > 0, else alpha x       1 if y > 0, else alpha
    elu          x if x > 0, else alpha (e^x-1) 1 if y > 0, else y + alpha

At the kink x = 0 the derivative is the one from the left. alpha is at least 0. NaN stays NaN.
"""

import numpy as np

from deeplearn import checks
from deeplearn.ops.dispatch import Array, operation

ACTIVATIONS = ("linear", "sigmoid", "tanh", "tanh_opt", "relu", "leaky_relu", "elu")
A, B = 1.7159, 2 / 3


def _check_kind(kind: str, alpha: float) -> None:
    checks.one_of("The activation", kind, ACTIVATIONS)
    checks.number("alpha", alpha)


@operation(lambda x, kind, alpha: _check_kind(kind, alpha), x="...")
def activate(x: Array, kind: str, alpha: float = 0) -> Array:
    """
    >>> activate(np.array([-2.0, 0.0, 3.0]), "leaky_relu", 0.1)
    array([-0.2,  0. ,  3. ])
    """
    match kind:
        case "sigmoid":
            with np.errstate(over="ignore"):  # e^-x overflows to infinity, and y is then 0, as it should be
                return 1 / (1 + np.exp(-x))
        case "tanh":
            return np.tanh(x)
        case "tanh_opt":
            return A * np.tanh(B * x)
        case "relu":
            return np.maximum(x, 0)
        case "leaky_relu":
            return np.where(x > 0, x, alpha * x)
        case "elu":
            return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))
    return x.copy()


@operation(lambda y, dy, kind, alpha: _check_kind(kind, alpha), y="...", dy="...")
def activate_backward(y: Array, dy: Array, kind: str, alpha: float = 0) -> Array:
    match kind:
        case "sigmoid":
            return dy * y * (1 - y)
        case "tanh":
            return dy * (1 - y**2)
        case "tanh_opt":
            return dy * B * (A - y**2 / A)
        case "relu":
            return np.where(y > 0, dy, 0)
        case "leaky_relu":
            return np.where(y > 0, dy, alpha * dy)
        case "elu":
            return np.where(y > 0, dy, (y + alpha) * dy)
    return dy.copy()


@operation(x="...")
def silu(x: Array) -> Array:
    """y = x s, where s = sigmoid(x).

    >>> silu(np.array([-1.0, 0.0, 1.0])).round(3)
    array([-0.269,  0.   ,  0.731])
    """
    with np.errstate(over="ignore"):
        s = 1 / (1 + np.exp(-x))
    return x * s


@operation(x="...", dy="...")
def silu_backward(x: Array, dy: Array) -> Array:
    """By the product rule, dy/dx = s + x s (1 - s). Two values of x can give the same y, so this needs x."""
    with np.errstate(over="ignore"):
        s = 1 / (1 + np.exp(-x))
    return dy * (s + x * s * (1 - s))
