"""Grading, on what students hand in."""

import csv
import os
import sys
import time

import psutil
import pytest

from deeplearn.cli import main
from deeplearn.course import cells, grading
from deeplearn.course.handout import handout
from deeplearn.course.limits import run_limited
from deeplearn.course.marks import Mark, write_marks
from deeplearn.course.tasks import Verdict


@pytest.fixture
def solved(lab):
    return cells.to_script(handout(lab, solved=True))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "handed in").mkdir()
    return tmp_path / "handed in"


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}


@pytest.fixture
def grade(lab, folder, tmp_path):
    """Hand in these files, grade them with the command, and give the rows by file."""

    def grade(files, *options):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content, encoding="utf-8")
        words = ["labs", "grade", folder, "--course", lab.path.parent, "-o", tmp_path / "marks.csv", *options]
        assert main([str(word) for word in words]) == 0
        return rows_of(tmp_path / "marks.csv")

    return grade


def points(row):
    return row["tiny: predict"] + row["tiny: implement"]


def has_ended(pid):
    for _ in range(100):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_each_task_is_marked_in_scripts_and_notebooks(grade, lab, solved):
    notebook = cells.to_notebook(handout(lab, solved=True)).replace("side =", "%matplotlib inline\\nside =")
    rows = grade({"Zoë 李 (1).IPYNB": notebook, "numpy.py": solved.replace("28 - 5 + 1", "(28 -")})
    good, broken = rows["Zoë 李 (1).IPYNB"], rows["numpy.py"]
    assert (points(good), good["passed"], good["tasks"], good["problem"], good["feedback"]) == ("11", "2", "2", "", "")
    assert broken["tiny: predict"] == "0" and "SyntaxError" in broken["feedback"]


def test_questions_exits_output_and_threads_cost_no_marks(grade, solved, capfd):
    habits = """
import os, sys, threading, time
name = input("Your name? ")
breakpoint()
for _ in range(200):
    print("x" * 10**5), os.write(1, b"x" * 10**5), os.write(2, b"x" * 10**5)
threading.Thread(target=time.sleep, args=[600]).start()
sys.exit(1)
exit()
"""
    [row] = grade({"a.py": habits + solved}).values()
    assert points(row) == "11" and not row["problem"]
    assert "xxx" not in "".join(capfd.readouterr())


def test_an_endless_loop_keeps_earlier_marks(grade, solved):
    [row] = grade(
        {
            "a.py": solved.replace("return secret", "while True: time.sleep(1)").replace(
                "import numpy", "import time, numpy"
            )
        },
        "--seconds",
        5,
    ).values()
    assert points(row) == "10" and "time limit of 5 s, before the task 'Compute the area'" in row["problem"]


def test_a_crash_keeps_earlier_marks(grade, solved):
    [row] = grade({"a.py": solved.replace("return secret", "__import__('os')._exit(3)")}).values()
    assert points(row) == "10" and "exit status 3" in row["problem"]


def test_work_has_its_folder_but_changes_only_a_copy(grade, folder, solved):
    work = solved.replace("28 - 5 + 1", "0\nfrom helper import side\nopen('helper.py', 'w').close()")
    junk = {"ann/.ipynb_checkpoints/tiny.py": "", "ann/env/pyvenv.cfg": "", "ann/env/lib.py": "", "__MACOSX/a.py": ""}
    rows = grade({"ann/week 1/work.py": work, "ann/week 1/helper.py": "side = 24", **junk})
    assert list(rows) == ["ann/week 1/helper.py", "ann/week 1/work.py"]
    assert points(rows["ann/week 1/work.py"]) == "11"
    assert (folder / "ann/week 1/helper.py").read_text() == "side = 24"


def test_what_is_no_lab_is_not_run_but_gets_a_row(grade, tmp_path):
    files = {
        "other.py": f"open({str(tmp_path / 'ran')!r}, 'w')",
        "empty.ipynb": "",
        "report.pdf": "%PDF",
        "bob/work.zip": "PK",
        "wrong.py": "check('rotation', 'baseline')",
    }
    rows = grade(files)
    assert sorted(rows) == ["bob/", "empty.ipynb", "other.py", "report.pdf", "wrong.py"]
    assert all(row["problem"] and row["passed"] == "" for row in rows.values())
    assert not (tmp_path / "ran").exists()


def test_marks_so_far_outlive_ctrl_c_and_are_not_replaced(folder, tmp_path, monkeypatch):
    def interrupted(path, *_):
        if path.name == "b.py":
            raise KeyboardInterrupt
        return Mark(path.name)

    monkeypatch.setattr(grading, "grade", interrupted)
    (folder / "a.py").touch(), (folder / "b.py").touch()
    words = ["labs", "grade", str(folder), "-o", str(tmp_path / "marks.csv")]
    assert main(words) == 130
    assert main(words) == 1
    assert list(rows_of(tmp_path / "marks.csv")) == ["a.py"]


def test_a_class_name_with_markup_stays_text(grade, lab, solved):
    name = '=SUM(1,2);"<b>rose</b>"'
    check = '@task("-1 is no class")\ndef classes(label):\n    expect(False, f"{label} is wrong.")\n'
    lab.path.write_text(f"{lab.path.read_text()}\n# %% [check]\n{check}")
    [row] = grade({"=1+1.py": f"label = {name!r}\n{solved}"}).values()
    assert row["file"] == "'=1+1.py" and row["feedback"] == f"'-1 is no class: {name} is wrong."


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@A1", "\t=A1", "\r\n =A1", "a\n=A1", "\x1b[2J", "\udce9.py"])
def test_no_cell_is_a_formula_or_holds_control_characters(text, lab, tmp_path):
    mark = Mark(text, lab, {"predict": Verdict(text, "FAIL", text * 40_000)}, text)
    write_marks([mark], tmp_path / "marks.csv")
    [row] = rows_of(tmp_path / "marks.csv").values()
    assert all(cell.isprintable() and cell[0] not in "=+-@" and len(cell) < 32_767 for cell in row.values())
    assert str(mark).isprintable()


@pytest.mark.parametrize(
    ("detached", "then", "ending"), [(False, "pass", "exit status 0"), (True, "time.sleep(60)", "time limit")]
)
def test_child_processes_do_not_outlive_the_work(detached, then, ending, tmp_path):
    child = [sys.executable, "-c", "import time; time.sleep(60)"]
    start = f"subprocess.Popen({child!r}, start_new_session={detached})"
    program = f"import pathlib, subprocess, time; pathlib.Path('pid').write_text(str({start}.pid)); {then}"
    assert ending in run_limited([sys.executable, "-c", program], tmp_path, os.environ, 2, 1)
    assert has_ended(int((tmp_path / "pid").read_text()))


def test_too_much_memory_is_stopped(tmp_path):
    program = "import time; hoard = b'x' * 150_000_000; time.sleep(60)"
    assert "memory limit" in run_limited([sys.executable, "-c", program], tmp_path, os.environ, 30, 0.1)
