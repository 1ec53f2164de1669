import signal
import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_figures_left():
    """One test's open figures must not reach the next."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def shared():
    """The folder of data and recordings that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the ../shared folder")
    return folder


@pytest.fixture(scope="session", params=["numpy", "cpu", "gpu"])
def device(request):
    """Every back end in turn."""
    from deeplearn import ops

    if request.param == "gpu" and not ops.has_gpu():
        pytest.skip("needs CuPy and an NVIDIA GPU")
    return request.param
