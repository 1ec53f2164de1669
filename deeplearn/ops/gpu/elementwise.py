"""One kernel for every operation that works value by value. The operation gives its formula in C."""

import numpy as np

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, ceil_div, pack_for, strides


def elementwise(formula: str, alpha: float = 0, beta: float = 0, out: Array | None = None, **inputs: Array) -> Array:
    """`formula` may name alpha, beta and the one or two inputs. All the arrays may be views."""
    names, arrays = [*inputs, "unused"], list(inputs.values())
    a, b = arrays[0], arrays[-1]  # a lone input is passed twice
    out = empty(a.shape, a.dtype) if out is None else out
    shape, steps = merged_axes(out.shape, [strides(array) for array in (a, b, out)])
    V = 1
    if (steps[:, -1] == 1).all():  # rows are contiguous. A pack must divide their length and the other strides.
        V = pack_for(int(np.gcd.reduce([shape[-1], *steps[:, :-1].flat])), a, b, out)
    kernels = Kernels("elementwise.cu", a.dtype, FORMULA=formula, FIRST=names[0], SECOND=names[1], AXES=len(shape), V=V)
    numbers = out.size, float(alpha), float(beta), shape, *steps
    kernels.launch("elementwise", ceil_div(out.size, THREADS * V), THREADS, (a, b), (out,), numbers)
    return out


def contiguous(x: Array) -> Array:
    """Return x in C order, copied only if it must be."""
    return x if x is None or x.flags.c_contiguous else elementwise("x", x=x)


def merged_axes(shape: tuple[int, ...], all_strides: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Merge contiguous axes of the views. Return their shape (axes,) and their strides (views, axes)."""
    lengths: list[int] = []
    steps: list[tuple[int, ...]] = []
    for length, step in zip(shape, zip(*all_strides, strict=True), strict=True):
        if steps and steps[-1] == tuple(length * stride for stride in step):  # the axis before steps over this one
            lengths[-1], steps[-1] = lengths[-1] * length, step
        elif length > 1:
            lengths.append(length)
            steps.append(step)
    return np.array(lengths or [1], np.int32), np.array(steps or [(0,) * len(all_strides)], np.int64).T
