"""Running cases in a child process under limits, so that a crash, a hang or a huge allocation is only a failure."""

import faulthandler
import multiprocessing
import signal
import sys
import traceback
import warnings
from pathlib import Path

import psutil
import pytest

import deeplearn as dl

MORE_MEMORY = 2**30  # bytes of address space beyond what the parent has
CPU_SECONDS = 30  # for one case, which may have a kernel to compile
PACKAGE = Path(dl.__file__).parent

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a cap on memory")


def is_clear(error):
    """Whether deeplearn raised this on purpose, and not because memory had already run out."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    on_purpose = Path(last.filename).is_relative_to(PACKAGE) and last.line.startswith("raise")
    expected = isinstance(error, ValueError | TypeError | OSError | dl.Diverged)
    return on_purpose and expected and not isinstance(error.__context__, MemoryError)


def failures(cases):
    """A line for each (name, function) that neither returns nor raises a clear error."""
    cases, found, done = list(cases), [], 0
    context = multiprocessing.get_context("fork")
    while done < len(cases):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_run, args=(cases[done:], sender))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking beside threads
            child.start()
        sender.close()
        with receiver:
            for name, _ in cases[done:]:
                done += 1
                try:
                    found += [f"{name}: {problem}" for problem in receiver.recv()]
                except EOFError:
                    child.join()
                    ending = "hung" if child.exitcode == -signal.SIGPROF else f"died with status {child.exitcode}"
                    found.append(f"{name}: {ending}")
                    break
        child.join()
    return found


def _run(cases, sender):
    import resource

    faulthandler.disable()
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MORE_MEMORY,) * 2)
    for _, function in cases:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            function()
            sender.send([])
        except BaseException as error:  # a panic in Rust is no Exception
            frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).is_relative_to(PACKAGE)]
            place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
            sender.send([] if is_clear(error) else [f"{type(error).__name__}{place}: {error!s:.150}"])
