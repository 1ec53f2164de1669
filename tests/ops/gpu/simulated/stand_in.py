"""The names of CuPy and of driver.py that the library uses, and no others. Only `install` makes this `cupy`."""

import functools
import sys
from types import ModuleType, SimpleNamespace

import numpy as np

from deeplearn.ops.gpu import driver
from tests.ops.gpu.simulated import arrays, graph, kernels, memory, stream


def install(folder):
    """Simulate a GPU for the rest of this process, and keep compiled kernels in `folder`."""
    cupy = sys.modules["cupy"] = ModuleType("cupy")
    cupy.empty = arrays.empty
    cupy.arange = lambda stop: arrays.computed(np.arange(stop))
    cupy.RawModule = functools.partial(kernels.RawModule, folder)
    cupy.get_default_memory_pool = lambda: memory.pool
    cupy.cuda = SimpleNamespace(
        Stream=stream.Stream,
        Device=lambda: SimpleNamespace(compute_capability="90"),
        MemoryPool=lambda allocator: SimpleNamespace(malloc=allocator),  # unlike CuPy's, it reuses nothing
        using_allocator=memory.using_allocator,
        memory=SimpleNamespace(OutOfMemoryError=memory.OutOfMemoryError),
        runtime=SimpleNamespace(
            getDeviceCount=lambda: 1,
            getDevice=lambda: 0,
            getDeviceProperties=lambda device: {"name": b"simulated"},
            memGetInfo=lambda: (memory.CAPACITY - memory.pool.used_bytes(), memory.CAPACITY),
        ),
    )
    driver.KernelCall.launch = kernels.launch
    driver.Graph = graph.Graph
    driver.count_nodes = len
