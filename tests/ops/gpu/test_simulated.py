"""The tests that need a GPU also run on a simulated one. simulated/plugin.py says what that shows."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.ops.gpu.simulated import kernels


@pytest.mark.slow
@pytest.mark.skipif(not kernels.CAN_COMPILE, reason="needs Linux and g++")
def test_the_gpu_tests_pass_on_a_simulated_gpu(tmp_path, pytestconfig):
    report = tmp_path / "report.xml"
    command = [sys.executable, "-m", "pytest", "-p", "tests.ops.gpu.simulated.plugin", "tests", "-k", "gpu"]
    command += ["-m", "not slow", "-q", "--tb=short", f"--junitxml={report}", "-o", f"cache_dir={tmp_path}"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

    results = ElementTree.parse(report)
    skips = [skip.get("message") for skip in results.iter("skipped")]
    assert not [reason for reason in skips if "GPU" in reason]
    assert len(results.findall(".//testcase")) - len(skips) >= 200
