"""Run a step many times without its Python: note the kernels that it launches, then replay those.

A step can be replayed if all its arithmetic goes through `ops`, if it keeps its results by writing into arrays that
existed before it (`ops.assign`, `ops.update`), and if everything that changes between steps is an array.
"""

import importlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from deeplearn.ops.devices import current_device

recording: ContextVar[Any] = ContextVar("recording", default=None)  # the CPU recording under way


def captured(step: Callable[[], None], *, replay: bool = True) -> Callable[[int], None]:
    """A function that runs `step` a given number of times. Without `replay`, each time runs the step's own Python."""
    device = current_device()
    if device == "cpu":
        return importlib.import_module("deeplearn.ops.cpu.capture").Captured(step, replay)
    if device == "gpu" and replay:
        return importlib.import_module("deeplearn.ops.gpu.capture").Captured(step)

    def repeat(times: int) -> None:
        for _ in range(times):
            step()

    return repeat


def ran_plain_code() -> None:
    """NumPy arithmetic leaves no kernel to replay, so a step that holds any keeps running as Python."""
    if recording.get() is not None:
        recording.get().complete = False
