"""What a student gets: the solution without its answers, and with a call of `check` in place of each check."""

import ast
import re
from pathlib import Path

from deeplearn.course import cells
from deeplearn.course.answers import without_answers
from deeplearn.course.cells import Cell
from deeplearn.course.lab import Lab

FORMS = {".py": cells.to_script, ".ipynb": cells.to_notebook}
_COURSE_IMPORT = re.compile(r"^from deeplearn\.course import [\w, ]+$", re.MULTILINE)


def handout(lab: Lab, *, solved: bool = False) -> list[Cell]:
    """The handout's cells. With `solved`, as a student who got everything right would hand them in."""
    result = []
    for cell in lab.cells:
        if cell.kind == "check":
            names = [node.name for node in lab.parse(cell) if isinstance(node, ast.FunctionDef)]
            cell = Cell("code", "\n".join(f'check("{lab.name}", "{name}")' for name in names if name in lab.tasks))
        elif not solved:
            cell = without_answers(cell)
        if cell.text:
            result.append(cell._replace(text=_COURSE_IMPORT.sub(_import_for_students, cell.text)))
    return result


def write_handout(lab: Lab, folder: Path) -> dict[Path, bool]:
    """Write the script and the notebook, and tell which of them are new. A file that exists is left as it is."""
    content = handout(lab)
    folder.mkdir(parents=True, exist_ok=True)
    written = {}
    for suffix, render in FORMS.items():
        path = folder / (lab.name + suffix)
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(render(content))
            written[path] = True
        except FileExistsError:
            written[path] = False
    return written


def _import_for_students(line: re.Match[str]) -> str:
    return "from deeplearn.course import " + ("answered, check" if "answered" in line[0] else "check")
