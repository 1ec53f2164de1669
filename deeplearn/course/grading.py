"""Grading a folder of submissions. This RUNS the students' code: each file in its own process, on a scratch copy.

The folder has a file or a subfolder for each student. Each gets at least one mark, so that nobody is overlooked.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from deeplearn.course.lab import Lab
from deeplearn.course.limits import run_limited
from deeplearn.course.marks import Mark
from deeplearn.course.tasks import Verdict
from deeplearn.course.work import SUFFIXES, lab_of, read_work


def submissions(folder: Path) -> list[Path]:
    """Return the folder's files, and each subfolder's scripts and notebooks, or the subfolder itself if it has none."""
    found = []
    for entry in _entries(folder):
        found += list(_programs(entry)) or [entry]
    return found


def grade(path: Path, folder: Path, course: Sequence[Lab], seconds: float, gigabytes: float) -> Mark:
    """Grade one of the `submissions` of `folder`. Whatever is wrong with it becomes the mark's `problem`."""
    name = path.relative_to(folder)
    if path.is_dir():
        return Mark(f"{name.as_posix()}/", problem="The folder holds no script (.py) or notebook (.ipynb).")
    try:
        lab = lab_of(path, read_work(path), course)
        verdicts, ending = _run_a_copy(folder, name, lab, seconds, gigabytes)
    except (ValueError, OSError) as error:
        return Mark(name.as_posix(), problem=str(error))
    unreached = [task.title for key, task in lab.tasks.items() if key not in verdicts]
    problem = f"{ending}, before the task {unreached[0]!r} was judged." if unreached else ""
    return Mark(name.as_posix(), lab, verdicts, problem)


def _run_a_copy(folder: Path, name: Path, lab: Lab, seconds: float, gigabytes: float) -> tuple[dict[str, Verdict], str]:
    """Run a scratch copy of a submission. Return its verdicts by task, and how the process ended."""
    with tempfile.TemporaryDirectory(prefix="deeplearn-", ignore_cleanup_errors=True) as scratch:
        copy, record = Path(scratch, "work"), Path(scratch, "verdicts")
        _copy(folder / name.parts[0], copy)
        record.touch()
        arguments = map(str, [copy / name, lab.path, record, seconds])
        command = [sys.executable, "-P", "-m", "deeplearn.course.worker", *arguments]  # -P: a numpy.py shadows nothing
        env = os.environ | {"MPLBACKEND": "Agg", "PYTHONBREAKPOINT": "0"}
        ending = run_limited(command, copy, env, seconds, gigabytes)
        whole_lines = record.read_text(encoding="utf-8").split("\n")[:-1]
    verdicts = [Verdict(**json.loads(line)) for line in whole_lines]
    return {verdict.task: verdict for verdict in verdicts}, ending


def _copy(entry: Path, into: Path) -> None:
    """Copy a file or a folder, without its permissions, so that the copy of a read-only one can be written to."""
    into.mkdir(exist_ok=True)
    if _is_folder(entry):
        for inner in _entries(entry):
            _copy(inner, into / entry.name)
    elif entry.is_file():
        shutil.copyfile(entry, into / entry.name)


def _programs(entry: Path) -> Iterator[Path]:
    if _is_folder(entry):
        for inner in _entries(entry):
            yield from _programs(inner)
    elif entry.suffix.lower() in SUFFIXES:
        yield entry


def _is_folder(entry: Path) -> bool:
    return entry.is_dir() and not entry.is_symlink() and os.access(entry, os.R_OK | os.X_OK)


def _entries(folder: Path) -> list[Path]:
    """Return a folder's entries, without hidden files, caches and virtual environments."""
    return [
        entry
        for entry in sorted(folder.iterdir())
        if not entry.name.startswith(".")
        and entry.name not in ("__pycache__", "__MACOSX")
        and not os.path.exists(entry / "pyvenv.cfg")
    ]
