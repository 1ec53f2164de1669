"""Running a program under limits of time and memory, and leaving none of its processes behind.

This guards against accidents. It is no sandbox: the program has the caller's permissions.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil


def run_limited(command: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float, gigabytes: float) -> str:
    """Run the command without input or output, and return a sentence that says how it ended."""
    nowhere = subprocess.DEVNULL
    deadline = time.monotonic() + seconds
    process = subprocess.Popen(
        command, cwd=folder, env=env, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
    )
    processes: set[psutil.Process] = set()
    try:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                processes |= {root, *root.children(recursive=True)}
            if time.monotonic() > deadline:
                return f"It was stopped at the time limit of {seconds:g} s"
            if sum(map(_memory, processes)) > gigabytes * 1e9:
                return f"It was stopped at the memory limit of {gigabytes:g} GB"
            time.sleep(0.1)
        return f"It ended with exit status {process.returncode}"
    finally:
        if sys.platform != "win32":  # the group also holds children that lost their parent before they were seen
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        for member in processes:
            with contextlib.suppress(psutil.Error):
                member.kill()
        process.kill()
        process.wait()


def _memory(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:  # it has ended
        return 0
