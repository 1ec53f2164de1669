"""A lab is one solution script, `<place in the course>_<name>.py`. docs/labs.md describes the format."""

import ast
import functools
from pathlib import Path
from typing import Any

from deeplearn import checks
from deeplearn.course import cells
from deeplearn.course.tasks import Task
from deeplearn.data.bundled import bundled


class Lab:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.stem.lstrip("0123456789_")
        self.cells = cells.from_script(path.read_text(encoding="utf-8"))

    def __repr__(self) -> str:
        return f"Lab({self.name}: {self.question})"

    @property
    def question(self) -> str:
        """The lab's first heading."""
        return cells.prose(self.cells[0]).splitlines()[0].lstrip("# ")

    @functools.cached_property
    def tasks(self) -> dict[str, Task]:
        """The tasks in order, by their checks' names. This runs only the first code cell's imports and the checks."""
        first = next(cell for cell in self.cells if cell.kind == "code")
        imports = [node for node in self.parse(first) if isinstance(node, ast.Import | ast.ImportFrom)]
        definitions = [node for cell in self.cells if cell.kind == "check" for node in self.parse(cell)]
        variables: dict[str, Any] = {"__name__": f"checks of {self.name}"}
        exec(compile(ast.Module([*imports, *definitions], []), self.path, "exec"), variables)
        return {name: value for name, value in variables.items() if isinstance(value, Task)}

    def parse(self, cell: cells.Cell) -> list[ast.stmt]:
        return cells.statements(cell, str(self.path))


def labs(folder: Path | None = None) -> list[Lab]:
    """The labs in `folder`, by default those that come with deeplearn, in the order of the course."""
    return [Lab(path) for path in sorted((folder or bundled("labs")).glob("[0-9]*_*.py"))]


def find_lab(name: str) -> Lab:
    by_name = {lab.name: lab for lab in labs()}
    if name not in by_name:
        raise ValueError(f"There is no lab {name!r}. {checks.suggestion(name, by_name)}")
    return by_name[name]
