"""A replayed step gives what its Python gives, and a step that cannot be replayed is not."""

import gc
import sys

import numpy as np
import pytest

from deeplearn import ops
from deeplearn.ops.dispatch import watching


@pytest.fixture
def as_library_code(monkeypatch):
    """The steps in this file stand for the library's own, to test the safeguards that those have."""
    is_trusted = watching.is_trusted
    monkeypatch.setattr(watching, "is_trusted", lambda file, module: file == __file__ or is_trusted(file, module))


def weights_after(device, make_step, replayed):
    """The weights after ten steps, how often the step's Python ran, and the replay's status."""
    calls = 0
    with ops.using(device):
        w, rate = ops.to_device(np.linspace(-1, 1, 3000)), ops.to_device(np.array([0.1]))
        step, replay = make_step(w, rate), ops.Replay()
        for count in (1, 2, 7):
            for _ in replay.steps(count) if replayed else range(count):
                step()
                calls += 1
            rate *= 0.5
        return ops.to_numpy(w), calls, replay.status()


def descend(w, dw, rate):
    ops.update([ops.Slot(w, dw)], ops.Rule("sgd"), rate)


def by_the_rules(w, rate):
    return lambda: descend(w, ops.activate(ops.multiply(w, w), "tanh"), rate)


def test_a_replay_equals_the_python_and_sees_a_new_rate(device, as_library_code):
    found, calls, status = weights_after(device, by_the_rules, True)
    np.testing.assert_array_equal(found, weights_after(device, by_the_rules, False)[0])
    assert calls == {"numpy": 10, "cpu": 3, "gpu": 4}[device]
    assert ('device="numpy"' if device == "numpy" else "were replayed") in status


def test_a_loop_that_a_user_wrote_runs_every_time(device):
    _, calls, status = weights_after(device, by_the_rules, True)
    assert calls == 10 and (device == "numpy" or "weights_after in test_replay.py" in status)


def with_numpy_arithmetic(w, rate):
    return lambda: descend(w, np.tanh(w), rate)


def with_numpy_in_place(w, rate):
    def step():
        dw = ops.multiply(w, w)
        dw += 1
        descend(w, dw, rate)

    return step


def with_a_changing_number(w, rate):
    factors = iter(range(1, 100))
    return lambda: descend(w, ops.combine(w, 1 / next(factors)), rate)


def with_a_look_at_values(w, rate):
    return lambda: descend(w, ops.combine(w, 1 if ops.to_numpy(w)[-1] > 0.75 else -1), rate)


def with_a_loop_of_its_own(w, rate):
    def step():
        for _ in ops.Replay().steps(5):
            descend(w, ops.multiply(w, w), rate)

    return step


@pytest.mark.parametrize(
    "make_step",
    [with_numpy_arithmetic, with_numpy_in_place, with_a_changing_number, with_a_look_at_values, with_a_loop_of_its_own],
)
def test_library_code_that_breaks_the_rules_keeps_running_as_python(device, make_step, as_library_code):
    found, calls, status = weights_after(device, make_step, True)
    np.testing.assert_array_equal(found, weights_after(device, make_step, False)[0])
    assert calls >= 10 and "not replayed, because" in status


def test_numpy_arithmetic_is_noticed_even_if_the_first_inputs_are_alike(as_library_code):
    x, y = np.ones(5), np.zeros(5)
    with ops.using("cpu"):
        replay = ops.Replay()
        for x[:], times in (1, 4), (7, 1):
            for _ in replay.steps(times):
                ops.assign(y, x + 1)
    assert (y == 8).all()


def test_an_error_in_a_watched_step_leaves_python_as_it_was():
    hooks = sys.gettrace(), sys.getprofile()
    with ops.using("cpu"), pytest.raises(ZeroDivisionError):
        for left, _ in zip((1, 0), ops.Replay().steps(5), strict=False):
            1 / left
    assert gc.isenabled() and (sys.gettrace(), sys.getprofile()) == hooks and not watching.is_watching()


def test_a_result_is_never_overwritten_while_a_view_of_it_lives():
    with ops.using("cpu"):
        view = ops.combine(np.ones(100), 1)[10:20].reshape(2, 5).T
        for _ in range(3):
            ops.combine(np.ones(100), 9)
    assert (view == 1).all()
