"""A replayed step gives what its Python gives, and a step that cannot be replayed is not."""

import numpy as np
import pytest

from deeplearn import ops


def weights_after(device, make_step, replay, times=(1, 2, 5)):
    """The weights after some steps, and how often the step's Python ran."""
    calls = []
    with ops.using(device):
        w, rate = ops.to_device(np.linspace(-1, 1, 3000)), ops.to_device(np.array([0.1]))
        step = make_step(w, rate)
        repeat = ops.captured(lambda: calls.append(step()), replay=replay)
        for count in times:
            repeat(count)
            rate *= 0.5
        return ops.to_numpy(w), len(calls)


def descend(w, dw, rate):
    ops.update([ops.Slot(w, dw)], ops.Rule("sgd"), rate)


def by_the_rules(w, rate):
    return lambda: descend(w, ops.activate(ops.multiply(w, w), "tanh"), rate)


def test_a_replay_equals_the_python_and_sees_a_new_rate(device):
    (replayed, calls), (expected, _) = (
        weights_after(device, by_the_rules, True),
        weights_after(device, by_the_rules, False),
    )
    np.testing.assert_array_equal(replayed, expected)
    assert calls == 8 if device == "numpy" else calls <= 3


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


def with_a_kept_result(w, rate):
    kept = [w.copy()]

    def step():
        kept[0] = ops.add(kept[0], w)
        descend(w, kept[0], rate)

    return step


@pytest.mark.parametrize(
    "make_step", [with_numpy_arithmetic, with_numpy_in_place, with_a_changing_number, with_a_kept_result]
)
def test_a_step_that_breaks_the_rules_keeps_running_as_python(device, make_step):
    (found, calls), (expected, _) = weights_after(device, make_step, True), weights_after(device, make_step, False)
    np.testing.assert_array_equal(found, expected)
    assert calls >= 8


def test_numpy_arithmetic_is_noticed_even_if_the_first_inputs_are_alike():
    x, y = np.ones(5), np.zeros(5)
    with ops.using("cpu"):
        repeat = ops.captured(lambda: ops.assign(y, x + 1))
        repeat(3)
        x[:] = 7
        repeat(1)
    assert (y == 8).all()


def test_a_result_is_never_overwritten_while_a_view_of_it_lives():
    with ops.using("cpu"):
        view = ops.combine(np.ones(100), 1)[10:20].reshape(2, 5).T
        for _ in range(3):
            ops.combine(np.ones(100), 9)
    assert (view == 1).all()
