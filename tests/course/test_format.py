"""The lab format, on a tiny lab."""

import json
import runpy
import sys
from pathlib import Path

import pytest

from deeplearn import course
from deeplearn.course import cells
from deeplearn.course.answers import without_answers
from deeplearn.course.cells import Cell
from deeplearn.course.handout import FORMS, handout


@pytest.fixture(params=FORMS)
def hand_in(request, lab, tmp_path):
    """Check the solved handout, as a script or a notebook, after some edits."""

    def hand_in(*edits):
        work = handout(lab, solved=True)
        for old, new in edits:
            assert any(old in cell.text for cell in work)
            work = [cell._replace(text=cell.text.replace(old, new)) for cell in work]
        path = tmp_path / f"work{request.param}"
        path.write_text(FORMS[request.param](work))
        return list(course.check_work(path, lab))

    return hand_in


def states(verdicts):
    return [verdict.state for verdict in verdicts]


def test_a_handout_holds_no_answer_and_no_check(lab, tmp_path):
    for path in course.write_handout(lab, tmp_path / "new" / "folder"):
        text = path.read_text()
        assert "side = ..." in text and "return ..." in text and "Why?" in text
        assert not any(secret in text for secret in ["secret", "28 - 5", "24", "expect"])
        assert states(course.check_work(path, lab)) == ["to do", "to do"]


def test_starting_again_keeps_the_students_work(lab, tmp_path):
    (tmp_path / "tiny.py").write_text("mine")
    assert list(course.write_handout(lab, tmp_path).values()) == [False, True]
    assert (tmp_path / "tiny.py").read_text() == "mine"


@pytest.mark.parametrize(
    "text",
    [
        "# BEGIN ANSWER\nx = 1",
        "x = 1\n# END ANSWER",
        "# begin answer\nx = 1\n# end answer",
        "x = 1  #ANSWER",
        "x = 1  # answer",
        "x = [\n    1]  # ANSWER",
        "# BEGIN ANSWER\nx = 1\n# BEGIN ANSWER\ny = 1\n# END ANSWER",
    ],
)
def test_a_mistyped_mark_is_refused(text):
    with pytest.raises(ValueError, match=r"stray mark|whole statements"):
        without_answers(Cell("code", text))


def test_a_blank_for_several_names_still_runs():
    variables = {}
    exec(without_answers(Cell("code", "a, b = 1, 2  # ANSWER")).text, variables)
    assert variables["a"] is variables["b"] is ...


def test_a_solution_run_as_a_script_prints_its_verdicts(lab, capsys):
    runpy.run_path(str(lab.path), run_name="__main__")
    assert capsys.readouterr().out == "pass   Predict the side\npass   Compute the area\n"


def test_right_answers_pass(hand_in):
    assert states(hand_in()) == ["pass", "pass"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [("23", "first position"), ("(24, 24)", "one number"), ("'24'", "real numbers"), ("np.nan", "not right")],
)
def test_a_wrong_answer_is_explained(hand_in, answer, message):
    first, second = hand_in(("28 - 5 + 1", answer))
    assert first.state == "FAIL" and message in first.message and second.passed


@pytest.mark.parametrize(
    ("broken", "error"),
    [("1 / 0", "ZeroDivisionError"), ("(1 +", "SyntaxError"), ("__import__('sys').exit()", "SystemExit")],
)
def test_an_error_names_its_line_and_spares_other_tasks(hand_in, broken, error):
    verdicts = hand_in(("28 - 5 + 1", broken))
    assert states(verdicts) == ["FAIL", "pass"]
    assert ", line " in verdicts[0].message and error in verdicts[0].message


def test_an_error_inside_a_students_function_names_its_line(hand_in):
    message = hand_in(("n * n", "n * m"))[1].message
    assert message.startswith("work.") and "NameError" in message


def test_a_missing_return_is_named(hand_in):
    assert "`return` missing" in hand_in(("return secret", "pass"))[1].message


def test_removing_or_replacing_the_checks_gains_nothing(hand_in):
    wrong = ("28 - 5 + 1", "7")
    assert states(hand_in(wrong, ('graded("tiny", "predict")', ""))) == ["pass", "FAIL"]
    assert states(hand_in(wrong, ("import numpy as np", "graded = expect_close = print"))) == ["FAIL", "pass"]


def test_a_task_is_judged_before_later_cells_reuse_its_names(hand_in):
    assert states(hand_in(("def area", "side = 0\ndef area"))) == ["pass", "pass"]


def test_work_runs_in_its_own_folder_and_may_leave_it(hand_in, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "side.txt").write_text("24")
    (tmp_path / "own_reader.py").write_text(
        "from pathlib import Path\ndef read(name): return int(Path(name).read_text())"
    )
    before = Path.cwd()
    answer = "0\nimport os, own_reader\nos.chdir('notes')\nside = own_reader.read('side.txt')"
    assert states(hand_in(("28 - 5 + 1", answer))) == ["pass", "pass"]
    assert Path.cwd() == before


def test_a_script_saved_on_windows_passes(lab, tmp_path):
    script = cells.to_script(handout(lab, solved=True)).replace("\n", "\r\n")
    (tmp_path / "work.py").write_bytes(script.encode("utf-8-sig"))
    assert states(course.check_work(tmp_path / "work.py", lab)) == ["pass", "pass"]


def test_a_notebook_saved_by_jupyter_with_magics_passes(lab, tmp_path):
    notebook = json.loads(cells.to_notebook(handout(lab, solved=True)))
    commands = ["%%time\n", "%matplotlib inline\n", "! ls\n", "files = !ls\n", "np.mean?\n"]
    for cell in notebook["cells"]:
        cell["source"] = [*commands, *cell["source"].replace("side =", "%time side =").splitlines(keepends=True)]
    notebook["cells"].insert(2, {"cell_type": "code", "source": "%%writefile notes.py\nside = 0"})
    (tmp_path / "work.ipynb").write_text(json.dumps(notebook))
    assert states(course.check_work(tmp_path / "work.ipynb", lab)) == ["pass", "pass"]


@pytest.mark.parametrize("content", [b"", b"[]", b'{"cells": 3}', b"\x89PNG\xff"])
def test_a_damaged_notebook_is_refused(content, tmp_path):
    (tmp_path / "work.ipynb").write_bytes(content)
    with pytest.raises(ValueError, match="not a Python script or Jupyter notebook"):
        list(course.check_work(tmp_path / "work.ipynb"))


@pytest.mark.parametrize("answer", ["1+" * 600 + "1", "1+" * 50_000 + "1", "\0"], ids=["long", "too long", "null"])
def test_a_line_that_python_chokes_on_spares_other_tasks(hand_in, answer):
    assert states(hand_in(("28 - 5 + 1", answer))) == ["FAIL", "pass"]


def test_input_fails_at_once_and_spares_other_tasks(hand_in):
    first, second = hand_in(("28 - 5 + 1", "int(input('side? '))"))
    assert "EOFError" in first.message and second.passed


def test_work_is_the_main_program_only_while_it_runs(hand_in):
    before = sys.modules["__main__"]
    answer = "0\nimport pickle\nclass Own: size = 24\nside = pickle.loads(pickle.dumps(Own())).size"
    assert states(hand_in(("28 - 5 + 1", answer))) == ["pass", "pass"]
    assert sys.modules["__main__"] is before


def edited(lab, old, new):
    assert old in lab.path.read_text()
    lab.path.write_text(lab.path.read_text().replace(old, new, 1))
    return course.Lab(lab.path)


def test_an_own_handout_runs_without_the_lab_and_shows_only_public_checks(lab, tmp_path, capsys):
    lab = edited(lab, '[check]\n@task("Compute', '[public]\n@task("Compute')
    script, _ = course.write_handout(lab, tmp_path)
    assert "Compute the area" in script.read_text() and "24" not in script.read_text()
    assert states(course.check_work(script, lab)) == ["to do", "to do"]
    lab.path.unlink()
    runpy.run_path(str(script), run_name="__main__")
    out = capsys.readouterr().out
    assert "to do  Compute the area" in out and "instructor grades 'predict'" in out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("# %% [check]", "# %% [chek]", "Did you mean 'check'"),
        ("# %% [check]", "# %% [private check]", "holds a check"),
        ("# %% [check]", "#%% [check]", "holds a check"),
        ("def predict(side):", "def predict(side)", r"10_tiny.py, line \d+"),
        ("import numpy", "import nunpy", "cannot be loaded.*nunpy"),
        ("# %% [markdown]", "", "must begin with"),
    ],
)
def test_a_mistake_in_an_own_lab_is_named_and_writes_no_handout(lab, tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        course.write_handout(edited(lab, old, new), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_syllabus_follows_the_numbers_and_needs_an_aim(lab):
    lab.path.with_name("9_earlier.py").write_text(lab.path.read_text())
    rows = course.syllabus(lab.path.parent).splitlines()[-2:]
    assert "earlier" in rows[0]
    assert rows[1] == "| 10 | `tiny` | How large is a map? | Count positions, and areas. | 45 |"
    with pytest.raises(ValueError, match="Aim"):
        course.syllabus(edited(lab, "**Aim:**", "").path.parent)
