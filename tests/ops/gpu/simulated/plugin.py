"""Gives a run of pytest a simulated GPU:  python -m pytest -p tests.ops.gpu.simulated.plugin -k gpu

The real .cu files and their Python then run on the CPU. stand_in.py takes CuPy's place, with the arrays of
arrays.py, the memory of memory.py and the stream of stream.py. kernels.py compiles and launches; graph.py replays.

That finds wrong indices and formulas, wrong arguments, host arrays mixed with the GPU's, and steps that replay wrongly.
It cannot show races, timing, faults of the driver or of driver.py, the GPU's rounding, or how CuPy really behaves.
"""

from deeplearn.ops.dispatch import watching
from tests.ops.gpu.simulated import stand_in


def pytest_configure(config):
    is_trusted = watching.is_trusted  # the stand-in is trusted as CuPy is
    watching.is_trusted = lambda file, module: module.startswith(__package__) or is_trusted(file, module)
    stand_in.install(config.cache.mkdir("simulated_kernels"))
