"""Holding Ctrl-C back while code runs that cannot be stopped halfway."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def holding_interrupts() -> Iterator[None]:
    """Let the block finish, and then pass each Ctrl-C that came meanwhile to the handler that was in place."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # no KeyboardInterrupt can be raised here
        return

    presses: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda _, frame: presses.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for frame in presses:
            handler(signal.SIGINT, frame)
