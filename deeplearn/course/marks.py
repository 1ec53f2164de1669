"""The marks, and their table: a row for each submission and a column for each task."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deeplearn.course.lab import Lab
from deeplearn.course.tasks import Verdict
from deeplearn.io.atomic import replacing


@dataclass(frozen=True)
class Mark:
    file: str
    lab: Lab | None = None  # None if the file was not run
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # of the tasks that were reached
    problem: str = ""  # why some or all were not

    @property
    def points(self) -> dict[str, int]:
        """1 or 0 for each of the lab's tasks."""
        passed = {task for task, verdict in self.verdicts.items() if verdict.passed}
        return {f"{self.lab.name}: {task}": int(task in passed) for task in self.lab.tasks} if self.lab else {}

    def __str__(self) -> str:
        score = f"{sum(self.points.values())} of {len(self.points)} in {self.lab.name}" if self.lab else "not run"
        return _one_line(f"{self.file}: {score}. {self.problem}")


def write_marks(marks: Sequence[Mark], path: Path) -> None:
    rows = [_row(mark) for mark in marks]
    tasks = {task: None for mark in marks for task in mark.points}
    table = io.StringIO()
    columns = ["file", "lab", "passed", "tasks", "problem", *tasks, "feedback"]
    writer = csv.DictWriter(table, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(rows)
    with replacing(path) as file:
        file.write(table.getvalue().encode("utf-8-sig"))  # the signature tells Excel that this is UTF-8


def _row(mark: Mark) -> dict[str, str | int]:
    row: dict[str, str | int] = {"file": _as_text(mark.file), "problem": _as_text(mark.problem)}
    if mark.lab:  # a file that was not run gets no number, since it needs a person's look
        failures = [f"{verdict.title}: {verdict.message}" for verdict in mark.verdicts.values() if not verdict.passed]
        row |= {"lab": mark.lab.name, "passed": sum(mark.points.values()), "tasks": len(mark.points), **mark.points}
        row["feedback"] = _as_text(" | ".join(failures))
    return row


def _as_text(text: str) -> str:
    """Escape text so that a spreadsheet shows it as it is, and never runs it as a formula.

    >>> _as_text("=1+1.py")
    "'=1+1.py"
    """
    text = _one_line(text)[:30_000]  # a cell of Excel holds 32,767 characters
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text


def _one_line(text: str) -> str:
    """Return the text on one line, with escape sequences for characters that cannot be printed."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in " ".join(text.split()))
