"""Watching a step run, to notice whatever a replay of its kernels would leave out.

Python reports each function that the step calls. If one is not the library's original code, it may print, count or
branch on a value, so it must run at every step. Our own code reports what it does outside kernels, by `not_replayable`.
"""

import contextlib
import functools
import gc
import itertools
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from deeplearn.ops.dispatch import originals

TRUSTED_PACKAGES = {"numpy", "numba", "llvmlite", "cupy", "cupyx", "cupy_backends"}
TRUSTED_PACKAGES |= sys.stdlib_module_names - {"unittest"}  # a mock counts its calls

_MONITORING = getattr(sys, "monitoring", None)  # what debuggers may use from Python 3.12 on
_watch: ContextVar["Watch | None"] = ContextVar("watch", default=None)


def is_watching() -> bool:
    return _watch.get() is not None


def not_replayable(reason: str) -> None:
    """Say that the step under way does something that launches no kernel. `reason` completes "because ..."."""
    if (watch := _watch.get()) is not None:
        watch.reason = watch.reason or reason


def is_debugging() -> bool:
    """Whether a debugger follows this thread. Then every line that a user may stop at has to run."""
    if is_watching():  # which only begins without one
        return False
    if (tracer := sys.gettrace()) is not None:
        package = getattr(tracer, "__module__", None) or type(tracer).__module__
        if not package.startswith(("coverage", "pydevd", "_pydevd")):
            return True
    if _MONITORING is not None and _MONITORING.get_tool(_MONITORING.DEBUGGER_ID) not in (None, "pydevd"):
        return True
    # pydevd serves VS Code and PyCharm. A hosted notebook may keep it attached, so it counts only with a breakpoint.
    debugger = sys.modules["pydevd"].get_global_debugger() if "pydevd" in sys.modules else None
    return debugger is not None and any(debugger.breakpoints.values())


class Watch:
    """What was seen of one run of a step."""

    _set_hook: Any
    _earlier_hook: Any

    def __init__(self) -> None:
        self.reason = ""  # why the step cannot be replayed, if anything says so
        self.ran_users_code = False
        self.namespaces: dict[int, dict[str, Any]] = {}  # the globals of the original functions that ran
        self._seen: dict[int, CodeType] = {}

    @contextlib.contextmanager
    def watching(self, running: Iterable[FrameType]) -> Iterator[None]:
        """Watch the calls in a block. `running` holds the frames of the step that had begun before it."""
        for frame in running:
            self._see(frame, "call", None)
        # Python has two hooks that report calls. The first is quicker, but an idle debugger may be using it.
        is_taken = sys.gettrace() is not None and sys.getprofile() is None
        self._set_hook, self._earlier_hook = (sys.setprofile, None) if is_taken else (sys.settrace, sys.gettrace())
        token, collects = _watch.set(self), gc.isenabled()
        try:
            gc.disable()  # collecting garbage could run anybody's __del__ in the middle of the step
            self._set_hook(self._see)
            yield
        finally:
            self._set_hook(self._earlier_hook)
            _watch.reset(token)
            if collects:
                gc.enable()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Look away during a block that a replay will run too."""
        self._set_hook(self._earlier_hook)
        try:
            yield
        finally:
            self._earlier_hook = sys.gettrace() if self._set_hook is sys.settrace else None  # after a breakpoint()
            self._set_hook(self._see)

    def _see(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if event != "call" or id(code) in self._seen or self.ran_users_code:
            return
        self._seen[id(code)] = code
        if is_trusted(code.co_filename, frame.f_globals.get("__name__", "")):
            return
        if originals.is_original_file(code.co_filename):
            self.namespaces[id(frame.f_globals)] = frame.f_globals
        else:
            self.ran_users_code = True
            file = Path(code.co_filename).name
            self.reason = f"{code.co_qualname} in {file} is your own code, or lies in an edited file"


@functools.cache
def is_trusted(filename: str, module: str) -> bool:
    """Whether code belongs to Python or to a library that we build on."""
    package = str(module).partition(".")[0]
    is_generated = filename == "<string>" and (package == "deeplearn" or package.startswith("namedtuple_"))
    return is_generated or package in TRUSTED_PACKAGES


class Snapshot:
    """The contents of some modules and of their classes, to tell later whether anything in them has been patched."""

    def __init__(self, namespaces: Iterable[dict[str, Any]]) -> None:
        self._views = []
        for namespace in namespaces:
            classes: list[Any] = [kind for kind in namespace.values() if isinstance(kind, type)]
            classes = [kind for kind in classes if kind.__module__ == namespace["__name__"]]
            for kind in classes:  # the list grows as subclasses are found
                subclasses: list[type] = type.__subclasses__(kind)
                classes += [subclass for subclass in subclasses if subclass not in classes]
            self._views += [namespace.values(), *(vars(kind).values() for kind in classes)]
        self._contents = self._present_contents()

    def is_current(self) -> bool:
        try:
            return self._contents == self._present_contents()
        except ValueError:  # an array was compared with what has replaced it
            return False

    def _present_contents(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self._views))
