"""List the labs, start one, or check your work on it."""

import argparse
import shlex
from pathlib import Path

from deeplearn import course


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    actions.add_parser("list", help="show each lab and the question that it asks")

    start = actions.add_parser("start", help="write a lab's handout, as a script and as a notebook")
    start.add_argument("lab", help="a name from `deeplearn labs list`")
    start.add_argument("folder", nargs="?", type=Path, default=Path(), help="where to write it (default: here)")
    start.set_defaults(action=_start)

    check = actions.add_parser("check", help="run your script or notebook, and check each task")
    check.add_argument("file", type=Path, help="a .py or .ipynb file")
    check.set_defaults(action=_check)


def run(arguments: argparse.Namespace) -> int:
    return arguments.action(arguments)


def _list(_: argparse.Namespace) -> int:
    labs = course.labs()
    width = max(len(lab.name) for lab in labs)
    for lab in labs:
        print(f"{lab.name:<{width}}  {lab.question}")
    print(f"\nBegin with: deeplearn labs start {labs[0].name}")
    return 0


def _start(arguments: argparse.Namespace) -> int:
    written = course.write_handout(course.find_lab(arguments.lab), arguments.folder)
    script, notebook = (shlex.quote(str(path)) for path in written)
    if not any(written.values()):
        raise FileExistsError(
            f"{script} and {notebook} exist and were left alone. For fresh ones, name another folder."
        )
    for path, new in written.items():
        print(f"Wrote {path}" if new else f"Kept {path}, which was there already")
    print(f"Work in either one. Then: deeplearn labs check {script} (or {notebook})")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    import matplotlib

    file = arguments.file
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {file}. Name your script (.py) or your notebook (.ipynb).")
    matplotlib.use("Agg")  # no window may wait to be closed
    passed = []
    for verdict in course.check_work(file):
        print(verdict, flush=True)
        passed.append(verdict.passed)
    print(f"\n{sum(passed)} of {len(passed)} tasks pass.")
    return 0 if all(passed) else 1
