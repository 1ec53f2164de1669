"""List the labs, start one, check your work on it, or grade a class's."""

import argparse
import shlex
from collections.abc import Callable
from pathlib import Path

from deeplearn import checks, course
from deeplearn.cli.options import check_output
from deeplearn.course.work import lab_of, read_work

GRADE = (
    "mark a folder of submitted scripts and notebooks into a CSV. This RUNS the students' code with your permissions "
    "and is no sandbox: use an account or a container that holds nothing of value"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list, course=None)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")

    def add(name: str, action: Callable[[argparse.Namespace], int], text: str) -> argparse.ArgumentParser:
        options = actions.add_parser(name, help=text, description=text)
        options.add_argument("--course", type=Path, metavar="FOLDER", help="an instructor's own folder of labs")
        options.set_defaults(action=action)
        return options

    add("list", _list, "show each lab and the question that it asks")
    add("syllabus", _syllabus, "print the labs' order, aims and times as Markdown")

    start = add("start", _start, "write a lab's handout, as a script and as a notebook")
    start.add_argument("lab", help="a name from `deeplearn labs list`")
    start.add_argument("folder", nargs="?", type=Path, default=Path(), help="where to write it (default: here)")

    check = add("check", _check, "run your script or notebook, and check each task")
    check.add_argument("file", type=Path, help="a .py or .ipynb file")

    grade = add("grade", _grade, GRADE)
    grade.add_argument("folder", type=Path, help="with a file or a subfolder for each student")
    grade.add_argument("-o", "--output", type=Path, default=Path("marks.csv"), metavar="CSV", help="default: marks.csv")
    grade.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    grade.add_argument("--seconds", type=float, default=600, help="time limit for each file (default: 600)")
    grade.add_argument("--gigabytes", type=float, default=4, help="memory limit for each file (default: 4)")


def run(arguments: argparse.Namespace) -> int:
    return arguments.action(arguments)


def _list(arguments: argparse.Namespace) -> int:
    labs = course.labs(arguments.course)
    width = max(len(lab.name) for lab in labs)
    for lab in labs:
        print(f"{lab.name:<{width}}  {lab.question}")
    own = ["--course", str(arguments.course)] if arguments.course else []
    print("\nBegin with: deeplearn labs start", shlex.join([labs[0].name, *own]))
    return 0


def _syllabus(arguments: argparse.Namespace) -> int:
    print(course.syllabus(arguments.course))
    return 0


def _start(arguments: argparse.Namespace) -> int:
    lab = course.find_lab(arguments.lab, arguments.course)
    written = course.write_handout(lab, arguments.folder)
    script, notebook = (shlex.quote(str(path)) for path in written)
    if not any(written.values()):
        raise FileExistsError(
            f"{script} and {notebook} exist and were left alone. For fresh ones, name another folder."
        )
    for path, new in written.items():
        print(f"Wrote {path}" if new else f"Kept {path}, which was there already")
    if lab.built_in:
        print(f"Work in either one. Then: deeplearn labs check {script} (or {notebook})")
    else:
        print(f"Hand out either one, and keep {lab.path.name} to yourself.")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    import matplotlib

    file = arguments.file
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {file}. Name your script (.py) or your notebook (.ipynb).")
    lab = lab_of(file, read_work(file), course.labs(arguments.course))
    matplotlib.use("Agg")  # no window may wait to be closed
    passed = []
    for verdict in course.check_work(file, lab):
        print(verdict, flush=True)
        passed.append(verdict.passed)
    print(f"\n{sum(passed)} of {len(passed)} tasks pass.")
    return 0 if all(passed) else 1


def _grade(arguments: argparse.Namespace) -> int:
    from deeplearn.course.grading import grade, submissions
    from deeplearn.course.marks import write_marks

    folder, output = arguments.folder, arguments.output.expanduser()
    seconds = checks.number("--seconds", arguments.seconds, least=1, below=1e6)
    gigabytes = checks.number("--gigabytes", arguments.gigabytes, least=0.1)
    labs = course.labs(arguments.course)
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder. Unpack the submissions into one, and name that.")
    if output.suffix.lower() != ".csv":
        raise ValueError(f"The name of the marks' file must end in .csv, but it is {output}.")
    check_output(output, arguments.overwrite)
    files = [path for path in submissions(folder) if path.absolute() != output.absolute()]
    if not files:
        raise FileNotFoundError(f"There is nothing to grade in {folder}.")

    print(f"Running the students' code in {folder}, with your permissions. Marks go to {output} as they come.")
    marks = []
    for path in files:
        marks.append(grade(path, folder, labs, seconds, gigabytes))
        write_marks(marks, output)
        print(marks[-1], flush=True)
    print(f"\nRows in {output}: {len(marks)}. With a problem to look at: {sum(bool(mark.problem) for mark in marks)}.")
    return 0
