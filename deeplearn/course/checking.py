"""Checking a student's work, from inside it (`check`) or from outside (`check_work`). Both use the lab's own checks."""

import ast
import contextlib
import importlib.util
import inspect
import io
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from deeplearn import checks
from deeplearn.course import cells
from deeplearn.course.cells import Cell
from deeplearn.course.lab import Lab, find_lab, labs
from deeplearn.course.tasks import Task, Verdict, describe

_CHECK_CALL = re.compile(r"""\bcheck\(\s*["'](\w+)["']\s*,\s*["'](\w+)["']\s*\)""")
_NOTEBOOK_COMMAND = re.compile(r"^( *)(?:%%?[a-z]|![a-z]).*$", re.MULTILINE)  # such as %matplotlib or !ls


def check(lab: str, task: str) -> None:
    """Check one task on the caller's variables, and print the verdict."""
    tasks = find_lab(lab).tasks
    checks.one_of("task", task, tasks)
    print(tasks[task].judge(inspect.stack(0)[1].frame.f_globals))


def check_work(path: Path, lab: Lab | None = None) -> Iterator[Verdict]:
    """Run a student's script or notebook in its own folder, and give a verdict for each of the lab's tasks.

    A statement that fails does not stop the ones after it. A task is judged where the work calls `check` for it, or at
    the end if that call was removed. An error is reported with the next task that does not pass.
    """
    work = _read(path)
    tasks = dict((lab or _lab_of(path, work)).tasks)
    path = path.resolve()
    sys.path.insert(0, str(path.parent))
    try:
        with contextlib.chdir(path.parent):
            yield from _run(work, tasks, {"__name__": "__main__", "__file__": str(path)})
    finally:
        sys.path.remove(str(path.parent))


def _run(work: list[tuple[str, Cell]], tasks: dict[str, Task], variables: dict[str, Any]) -> Iterator[Verdict]:
    errors: list[str] = []

    def judge(name: str) -> Verdict:
        with _quietly():
            verdict = tasks.pop(name).judge(variables)
        if verdict.passed or not errors:
            return verdict
        message = "\n".join([errors[0], verdict.message])  # later errors mostly follow from the first
        errors.clear()
        return replace(verdict, state="FAIL", message=message)

    for filename, cell in work:
        try:
            statements = cells.statements(cell, filename)
        except SyntaxError as error:
            errors.append(f"{filename}, line {error.lineno}: {type(error).__name__}: {error.msg}")
            continue
        for statement in statements:
            if call := _CHECK_CALL.fullmatch(ast.unparse(statement)):
                if call[2] in tasks:
                    yield judge(call[2])
                continue
            try:
                with _quietly():
                    exec(compile(ast.Module([statement], []), filename, "exec"), variables)
            except (Exception, SystemExit) as error:
                errors.append(describe(error, variables))
    for name in list(tasks):
        yield judge(name)


def _read(path: Path) -> list[tuple[str, Cell]]:
    """The cells to run, each with the name of its place in error messages."""
    content = path.read_bytes()
    try:
        if path.suffix.lower() != ".ipynb":
            return [(path.name, cell) for cell in cells.from_script(importlib.util.decode_source(content))]
        return [
            (f"{path.name}, code cell {number}", cell._replace(text=_NOTEBOOK_COMMAND.sub(r"\1pass", cell.text)))
            for number, cell in enumerate(cells.from_notebook(content), 1)
        ]
    except (ValueError, SyntaxError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is not a Python script or Jupyter notebook in UTF-8 ({error}).") from None


def _lab_of(path: Path, work: list[tuple[str, Cell]]) -> Lab:
    for _, cell in work:
        if call := _CHECK_CALL.search(cell.text):
            return find_lab(call[1])
    for lab in labs():
        if path.stem in (lab.name, lab.path.stem):
            return lab
    raise ValueError(f"{path} does not say which lab it belongs to. Keep the handout's check(...) lines, or its name.")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield
