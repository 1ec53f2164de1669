"""The labs' checks can fail: on each slip that they list, and on the mistakes that their texts warn of."""

import ast
import inspect
import runpy

import pytest

import deeplearn as dl
from deeplearn import course, ops
from deeplearn.course import cells
from deeplearn.course.expectations import slips_under_test
from deeplearn.course.handout import handout

LABS = {lab.name: lab for lab in course.labs()}


def is_quick(statement):
    """Whether a statement only imports, defines, or computes with NumPy, and so loads and trains nothing."""
    if isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef):
        return True
    called = [ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return isinstance(statement, ast.Assign) and all(name.startswith("np.") for name in called)


def quick_variables(script):
    """The variables that the quick statements of a solved handout make."""
    variables = {"__name__": "solution"}
    for statement in filter(is_quick, ast.parse(script).body):
        try:
            exec(compile(ast.Module([statement], []), "solution", "exec"), variables)
        except NameError:
            continue  # it needs the result of a slow statement
    return variables


def solution(lab):
    return cells.to_script(handout(lab, solved=True))


def tasks_with_slips(lab):
    return {name: task for name, task in lab.tasks.items() if "slips" in inspect.getsource(task.function)}


def can_judge(task, variables):
    return set(inspect.signature(task.function).parameters) <= set(variables)


@pytest.fixture(autouse=True)
def extras():
    pytest.importorskip("sklearn")


@pytest.mark.parametrize("lab", LABS.values(), ids=LABS)
def test_each_slip_fails_in_the_tasks_that_need_no_data(lab):
    variables = quick_variables(solution(lab))
    tasks = [task for task in tasks_with_slips(lab).values() if can_judge(task, variables)]
    with slips_under_test(), ops.using("numpy"):
        verdicts = [task.judge(variables) for task in tasks]
    assert [str(verdict) for verdict in verdicts if not verdict.passed] == []


@pytest.mark.slow
@pytest.mark.parametrize("lab", LABS.values(), ids=LABS)
def test_each_slip_fails_in_the_other_tasks(lab, tmp_path):
    """This runs a solution only as far as the last such task."""
    script = solution(lab)
    variables = quick_variables(script)
    waiting = {name for name, task in tasks_with_slips(lab).items() if not can_judge(task, variables)}
    if waiting and "models.pretrained(" in script:
        try:
            dl.models.pretrained("resnet18")
        except (OSError, ImportError):
            pytest.skip("needs ResNet-18 from the Hugging Face hub")
    work = tmp_path / "work.py"
    work.write_text(script, encoding="utf-8")
    verdicts = course.check_work(work, lab)
    with slips_under_test():
        while waiting:
            verdict = next(verdicts)
            assert verdict.passed, verdict
            waiting.discard(verdict.task)
        verdicts.close()


# Each is a lab, a task, a part of the solution, the mistake that replaces it, and a part of the message.
MISTAKES = [
    ("cnn_by_hand", "last_stage", 'order="F"', 'order="C"', "row by row"),
    ("cnn_by_hand", "whole_network", "outputs(features(maps)", "outputs(maps.ravel()", "not right"),
    ("cnn_by_hand", "whole_network", "if turn else", "if turn and layer is cnn.layers[1] else", "both layers"),
    ("convolution", "forward", "    return y\n", '    return dl.convn(x, k, "valid")\n', "in place of convn"),
    ("convolution", "backward_to_image", "columns] += r", "columns] = r", "do not overwrite"),
    (
        "max_pooling",
        "backward",
        "d * (winner == number)",
        "d * (winner == number if a.std() else scale**-2)",
        "just one",
    ),
    ("epochs", "measure", "if error < goal", "if error <= goal", "not below"),
    ("own_layer", "backward", "dy).sum(axis=1)", "dy).mean(axis=1)", "WRONG"),
    ("own_layer", "backward", "dx = np.where", "dx = dy\n        dx[:] = np.where", "changed dy"),
    ("own_layer", "forward", "return np.where", "x *= np.where(x > 0, 1, self.a[:, None]); return x, x #", "changed x"),
    ("pretraining", "learning_rule", "v2 @ W.T)", "v2 @ W.T) > u_h", "stays a probability"),
    ("pretrained_features", "simplest", "means, axis=2)", "means, ord=1, axis=2)", "Euclidean"),
    ("forecasting", "feedback", "    net, y = net.predict", "    _, y = net.predict", "Go on with"),
]


@pytest.mark.parametrize(("name", "task", "right", "wrong", "message"), MISTAKES)
def test_a_mistake_that_a_lab_warns_of_fails(name, task, right, wrong, message):
    script, judge = solution(LABS[name]), LABS[name].tasks[task].judge
    assert script.count(right) == 1
    with ops.using("numpy"):
        assert judge(quick_variables(script)).passed
        verdict = judge(quick_variables(script.replace(right, wrong)))
    assert verdict.state == "FAIL" and message in verdict.message, verdict


@pytest.mark.parametrize(
    ("slips", "twin"),
    [('{"Round it.": 24.001}', "the right answer"), ('{"Count.": 23, "Round it.": 23}', "the slip 'Count.'")],
)
def test_a_slip_that_cannot_be_told_apart_fails_the_solution_but_no_student(lab, slips, twin, tmp_path, capsys):
    source = lab.path.read_text().replace('{"Count the first position too.": 23}', slips)
    lab.path.write_text(source.replace("[check]", "[public]"))
    runpy.run_path(str(lab.path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.startswith("FAIL") and f"cannot tell the slip 'Round it.' from {twin}" in printed

    lab, work = course.Lab(lab.path), tmp_path / "work.py"
    work.write_text(solution(lab))
    runpy.run_path(str(work), run_name="__main__")
    assert "FAIL" not in capsys.readouterr().out
    assert all(verdict.passed for verdict in course.check_work(work, lab))
