"""Reading what a student hands in: a script or a notebook, and which lab it is for."""

import ast
import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

from deeplearn import checks
from deeplearn.course import cells
from deeplearn.course.cells import Cell
from deeplearn.course.lab import Lab

Work = list[tuple[str, Cell]]  # the cells to run, each with the name of its place in error messages

SUFFIXES = (".py", ".ipynb")
MAX_BYTES = 100_000_000

_CHECK_CALL = re.compile(r"""\b(?P<verb>check|graded)\(\s*["'](?P<lab>\w+)["']\s*,\s*["']\w+["']\s*\)""")
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time\b|capture\b|prun\b)")  # such as %%bash or %%writefile
_TIMED = re.compile(r"^([ \t]*)(\w+ *= *)?%time +", re.MULTILINE)
_COMMAND = re.compile(r"^([ \t]*)(?:(?:\w+ *= *)?(?:%%?[a-z]|![^=\n]).*|\?+[\w.]+|[\w.]+\?+)$", re.MULTILINE)


def read_work(path: Path) -> Work:
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        raise ValueError(f"{path.name} is not a script (.py) or a notebook (.ipynb).")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path.name} is larger than {MAX_BYTES // 10**6} MB. Clear its outputs.")
    content = path.read_bytes()
    try:
        if path.suffix.lower() == ".py":
            return [(path.name, cell) for cell in cells.from_script(importlib.util.decode_source(content))]
        return [(f"{path.name}, code cell {n}", cell) for n, cell in enumerate(cells.from_notebook(content), 1)]
    except (ValueError, SyntaxError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"{path.name} is not a Python script or Jupyter notebook in UTF-8 ({error}).") from None


def lab_of(path: Path, work: Work, course: Sequence[Lab]) -> Lab:
    """Return the lab that the work's first check line names, or else the longest lab name within the file's name."""
    by_name = {lab.name: lab for lab in course}
    for _, cell in work:
        if call := _CHECK_CALL.search(cell.text):
            lab = by_name.get(call["lab"])
            if call["verb"] == "graded" and course[0].built_in:
                raise ValueError(
                    f"{path.name} is for an instructor's own lab, {call['lab']!r}, which needs --course FOLDER. "
                    "Without that folder, run the file to see its public checks."
                )
            if lab is None:
                raise ValueError(f"There is no lab {call['lab']!r}. {checks.suggestion(call['lab'], by_name)}")
            return lab
    if named := [name for name in by_name if name.lower() in path.stem.lower()]:
        return by_name[max(named, key=len)]
    raise ValueError(f"{path.name} does not say which lab it is for. Keep the handout's check lines, or its name.")


def python_of(cell: Cell, filename: str) -> list[ast.stmt]:
    """Parse a cell. Notebook commands, such as %matplotlib or !ls, are left out, but the code after %time is kept."""
    try:
        return cells.statements(cell, filename)
    except SyntaxError:
        if _OTHER_LANGUAGE.match(cell.text):
            return []
        text = _COMMAND.sub(r"\1pass", _TIMED.sub(r"\1\2", cell.text))
        return cells.statements(cell._replace(text=text), filename)
