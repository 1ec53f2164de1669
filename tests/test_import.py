"""What importing deeplearn loads, and what happens without numba."""

import subprocess
import sys


def run(code):
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished


def test_importing_loads_no_heavy_library():
    loaded = run("import sys, deeplearn; print(*sys.modules)").stdout.split()
    assert not {"numba", "scipy", "matplotlib", "pandas", "cupy", "torch", "sklearn", "onnx", "joblib"} & set(loaded)


def test_without_numba_auto_uses_numpy_and_says_so():
    finished = run(
        """
import sys; sys.modules["numba"] = None
import numpy as np, deeplearn as dl
x, y = np.random.default_rng(0).random((8, 8, 20)), np.arange(20) % 2
cnn = dl.cnntrain(dl.cnnsetup("2c", x, y, seed=0), x, y, verbose=False)
print(len(cnn.rL))
try:
    dl.cnntest(cnn, x, y, device="cpu")
except RuntimeError as error:
    print(error)
"""
    )
    assert finished.stderr.count("runs on plain NumPy") == 1
    assert finished.stdout.startswith("2\ndevice='cpu' needs numba")
