"""Each function and its derivative as a formula for the elementwise kernel."""

from deeplearn.ops.activation import A, B
from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import elementwise

FORMULAS = {  # kind: (y, dx)
    "linear": ("x", "dy"),
    "sigmoid": ("1 / (1 + exp(-x))", "dy * y * (1 - y)"),
    "tanh": ("tanh(x)", "dy * (1 - y * y)"),
    "tanh_opt": (f"T({A}) * tanh(T({B}) * x)", f"dy * T({B}) * (T({A}) - y * y / T({A}))"),
    "relu": ("x < 0 ? 0 : x", "y > 0 ? dy : 0"),
    "leaky_relu": ("x > 0 ? x : alpha * x", "y > 0 ? dy : alpha * dy"),
    "elu": ("x > 0 ? x : alpha * expm1(x)", "y > 0 ? dy : (y + alpha) * dy"),
}


def activate(x: Array, kind: str, alpha: float = 0) -> Array:
    return elementwise(FORMULAS[kind][0], alpha, x=x)


def activate_backward(y: Array, dy: Array, kind: str, alpha: float = 0) -> Array:
    return elementwise(FORMULAS[kind][1], alpha, y=y, dy=dy)


def silu(x: Array) -> Array:
    return elementwise("x / (1 + exp(-x))", x=x)


def silu_backward(x: Array, dy: Array) -> Array:
    s = f"({FORMULAS['sigmoid'][0]})"
    return elementwise(f"dy * {s} * (1 + x * (1 - {s}))", x=x, dy=dy)
