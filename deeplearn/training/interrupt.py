"""Ctrl-C during training stops it between two steps. The network so far is kept, as it is after an error."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

KEPT = "dl.interrupted() gives the network so far."

_kept: list[Any] = []


def interrupted() -> Any:
    """The network as it was when Ctrl-C or an error last stopped its training."""
    if not _kept:
        raise RuntimeError("No training has been interrupted in this program, so there is no network to give.")
    return _kept[0]


def keep(network: Any) -> None:
    """Make this the network that `interrupted` gives."""
    _kept[:] = [network]


def keep_after(error: Exception, snapshot: Callable[[], Any]) -> None:
    """A callback that fails, or a picture that has gone, should not cost the steps taken."""
    with contextlib.suppress(Exception):  # the error may have left nothing to keep
        keep(snapshot())
        error.add_note(KEPT)


def was_kept(error: BaseException) -> bool:
    """Whether `interrupted` now gives the network whose training this error ended."""
    return any(KEPT in text for text in (str(error), *getattr(error, "__notes__", ())))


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
        keep(snapshot())
        raise KeyboardInterrupt(f"Training was stopped. {KEPT}") from None
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
