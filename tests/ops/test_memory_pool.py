import subprocess
import sys

import numpy as np

from deeplearn.ops.dispatch import memory


def test_the_address_of_any_view_is_numpys():
    array = np.zeros((5, 7), np.float32)
    for view in array, array[2:, ::-2], array.T[3], np.broadcast_to(array[1, 1], (3,)), np.asarray(array[0, 0]):
        assert memory.address(view) == view.ctypes.data


def test_a_later_call_reuses_large_memory_only_once_nobody_holds_it():
    def result(value):
        with memory.reusing():
            array = memory.empty((memory.LARGE,), np.float32)
        array[...] = value
        return array

    kept = result(1)[5:]
    addresses = {memory.address(result(2)) for _ in range(20)}
    assert (kept == 1).all()
    assert len(addresses) <= memory.MAX_SPARE


def test_memory_that_is_in_use_is_not_reused_while_python_exits():
    script = """
import atexit
atexit.register(lambda: print(np.shares_memory(kept, memory.empty(kept.shape, float))))
import numpy as np
from deeplearn.ops.dispatch import memory
kept = memory.empty((memory.LARGE,), float)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_the_memory_kept_between_calls_is_bounded():
    for megabytes in 30, 100, 70, 200, 90:
        with memory.reusing():
            memory.empty((megabytes, 2**20), np.uint8)
        assert 0 < sum(map(len, memory._spare)) <= memory.SPARE_BYTES
