"""GELU and its derivative as formulas for the elementwise kernel."""

import math

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gelu import FLAT, A, B
from deeplearn.ops.gpu.elementwise import elementwise

X = f"(x < T(-{FLAT}) ? T(-{FLAT}) : x > T({FLAT}) ? T({FLAT}) : x)"  # clipped, as in the definition
P = {  # by `exact`
    True: f"((1 + erf({X} * T({math.sqrt(0.5)}))) / 2)",
    False: f"((1 + tanh(T({A}) * ({X} + T({B}) * {X} * {X} * {X}))) / 2)",
}
DP_DX = {
    True: f"exp(-{X} * {X} / 2) * T({1 / math.sqrt(2 * math.pi)})",
    False: f"2 * {P[False]} * (1 - {P[False]}) * T({A}) * (1 + T({3 * B}) * {X} * {X})",
}


def gelu(x: Array, exact: bool) -> Array:
    return elementwise(f"x * {P[bool(exact)]}", x=x)


def gelu_backward(x: Array, dy: Array, exact: bool) -> Array:
    return elementwise(f"dy * ({P[bool(exact)]} + {X} * {DP_DX[bool(exact)]})", x=x, dy=dy)
