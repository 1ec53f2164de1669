"""Gathering augmented images straight from the data, by the kernel in warp.cu."""

import numpy as np

from deeplearn.ops.batch import Rows
from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.batch import start_batch
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels
from deeplearn.ops.gpu.sizes import THREADS, ceil_div, strides


def warp(data: Array, rows: Rows, maps: Array, fill: Array) -> Array:
    batch, reads, limits = start_batch(data, rows, maps.dtype)
    kernels = Kernels("batch.cu warp.cu", maps.dtype, Stored=data.dtype, AXES=3)
    numbers = rows.size, limits, np.array(data.shape[1:], np.int32), np.array(strides(data)[1:], np.int64)
    blocks = ceil_div(batch.size // len(batch), THREADS)
    kernels.launch("warp", blocks, THREADS, (*reads, contiguous(maps), contiguous(fill)), (batch,), numbers)
    return batch
