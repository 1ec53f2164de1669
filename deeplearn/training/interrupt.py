"""Ctrl-C during training: stop between two steps, and keep the network so far."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_kept: list[Any] = []


def interrupted() -> Any:
    """The network as it was when Ctrl-C last stopped its training."""
    if not _kept:
        raise RuntimeError("No training has been interrupted in this program, so there is no network to give.")
    return _kept[0]


def keep(network: Any) -> None:
    """Make this the network that `interrupted` gives."""
    _kept[:] = [network]


@contextlib.contextmanager
def deferring_interrupts(snapshot: Callable[[], Any]) -> Iterator[Callable[[], None]]:
    """Hold Ctrl-C back until the block calls the function that it is given. A second Ctrl-C is not held back."""
    pressed = False

    def hold(*_: Any) -> None:
        nonlocal pressed
        if pressed:
            raise KeyboardInterrupt
        pressed = True

    def allow() -> None:
        if pressed:
            raise KeyboardInterrupt

    # Only the main thread gets signals, and a program that handles Ctrl-C itself keeps doing so.
    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours:
        signal.signal(signal.SIGINT, hold)
    try:
        yield allow
        allow()
    except KeyboardInterrupt:
        _kept[:] = [snapshot()]
        raise KeyboardInterrupt("Training was stopped. dl.interrupted() gives the network so far.") from None
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
