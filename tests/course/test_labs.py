"""What holds for every lab in labs/."""

import os

import matplotlib.pyplot as plt
import pytest

from deeplearn import course
from deeplearn.course import cells
from deeplearn.course.handout import handout

LABS = course.labs()
every_lab = pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.name)
first_lab_quick = pytest.mark.parametrize(
    "lab", [pytest.param(lab, id=lab.name, marks=[] if lab is LABS[0] else pytest.mark.slow) for lab in LABS]
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def without_downloads(lab, request, monkeypatch):
    if "datasets.flowers(" in lab.path.read_text(encoding="utf-8") and "FLOWERS_FOLDER" not in os.environ:
        monkeypatch.setenv("FLOWERS_FOLDER", str(request.getfixturevalue("shared") / "data" / "flowers"))


@every_lab
def test_a_lab_asks_a_question_and_has_a_name_of_its_own(lab):
    assert lab.question.endswith("?")
    assert [other.name for other in LABS].count(lab.name) == 1


@every_lab
def test_the_handout_calls_every_check_and_holds_none(lab):
    script = cells.to_script(handout(lab))
    compile(script, lab.name, "exec")
    assert lab.tasks
    assert all(f'check("{lab.name}", "{name}")' in script for name in lab.tasks)
    assert "ANSWER" not in script and "@task" not in script and "expect(" not in script


@every_lab
def test_the_notebook_is_valid(lab):
    nbformat = pytest.importorskip("nbformat")
    nbformat.validate(nbformat.reads(cells.to_notebook(handout(lab)), as_version=4))


@first_lab_quick
def test_the_solution_passes(lab, tmp_path, without_downloads):
    work = tmp_path / "work.py"
    work.write_text(cells.to_script(handout(lab, solved=True)), encoding="utf-8")
    verdicts = list(course.check_work(work))
    assert len(verdicts) == len(lab.tasks)
    assert [str(verdict) for verdict in verdicts if not verdict.passed] == []


@first_lab_quick
def test_the_untouched_handout_passes_no_task(lab, tmp_path, without_downloads):
    _, notebook = course.write_handout(lab, tmp_path)
    verdicts = list(course.check_work(notebook))
    assert len(verdicts) == len(lab.tasks)
    assert [str(verdict) for verdict in verdicts if verdict.state != "to do"] == []


@pytest.mark.slow
@every_lab
@pytest.mark.parametrize("solved", [False, True], ids=["untouched", "solved"])
def test_the_notebook_executes(lab, solved, tmp_path, without_downloads):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.reads(cells.to_notebook(handout(lab, solved=solved)), as_version=4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    checks = [cell for cell in notebook.cells if cell.source.startswith("check(")]
    printed = "".join(output.get("text", "") for cell in checks for output in cell.outputs)
    assert printed.count("pass   " if solved else "to do  ") == len(lab.tasks)
