"""CUDA's stream capture: work is listed instead of done, and waiting for a value is an error.

Outside a capture all work is done at once, so nothing here can show a missing synchronisation.
"""

import contextlib
from contextvars import ContextVar

_caught = ContextVar("caught", default=None)


class Stream(contextlib.nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__()

    def begin_capture(self):
        self.graph = []
        _caught.set(self.graph)

    def end_capture(self):
        _caught.set(None)
        return self


Stream.null = Stream()


def catches(work):
    """Whether a capture is under way. If so, `work` is added to its graph and must change no existing array."""
    if (graph := _caught.get()) is not None:
        graph.append(work)
    return graph is not None


def synchronize():
    if _caught.get() is not None:
        raise RuntimeError("operation not permitted when stream is capturing")
