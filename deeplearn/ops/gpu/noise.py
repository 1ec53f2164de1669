"""The same random numbers as on the CPU, by the kernel in noise.cu."""

import numpy as np
from numpy.typing import DTypeLike

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import elementwise
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import THREADS, ceil_div
from deeplearn.ops.noise import MULTIPLIERS


def uniform(step: Array, key: int, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    out = empty(shape, dtype)
    kernels = Kernels("noise.cu", dtype, FIRST_MULTIPLIER=f"{MULTIPLIERS[0]}u", SECOND_MULTIPLIER=f"{MULTIPLIERS[1]}u")
    kernels.launch(
        "uniform", ceil_div(out.size, THREADS), THREADS, (step,), (out,), (out.size, np.array(key, np.uint32))
    )
    return out


def exceeds(x: Array, u: Array) -> Array:
    return elementwise("x > u", x=x, u=u)


def keep_mask(u: Array, probability: float, scale: float = 1) -> Array:
    return elementwise("u >= alpha ? beta : 0", probability, scale, u=u)
