import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deeplearn import ops
from deeplearn.ops.update import CLIPPING, RULES
from tests.ops.support import assert_agrees, dtypes, generators, layouts, normal, run, shapes


@pytest.mark.parametrize("name", RULES)
@settings(max_examples=10)
@given(rng=generators, shape=shapes, dtype=dtypes, layout=layouts, rates=st.integers(1, 4), first=st.integers(0, 5))
def test_three_fast_steps_equal_the_plain_ones(device, name, rng, shape, dtype, layout, rates, first):
    def train(w, dw, b, rate, steps):
        w, b = w.copy(), b.copy()
        slots = [ops.Slot(w, dw, 0 * w, 0 * w, 0.5, 0.1, 0.3), ops.Slot(b, b + 1, 0 * b, 0 * b)]
        for taken in range(3):
            ops.update(slots, ops.Rule(name, 0.9, 0.99, 1e-3), rate, steps + taken)
        return w, b, slots[0].m, slots[0].s

    arrays = normal(rng, shape, dtype), normal(rng, shape, dtype, layout), normal(rng, [3], dtype)
    assert_agrees(device, dtype, train, *arrays, rng.uniform(0.05, 0.2, rates).astype(dtype), np.array([first]))


def test_adams_first_step_is_the_rate_whatever_the_gradient(device):
    def step(w, dw, rate, steps):
        ops.update([ops.Slot(w, dw, 0 * w, 0 * w)], ops.Rule("adam", 0.9, 0.999, 1e-12), rate, steps)
        return w

    [w] = run(device, step, np.zeros(2), np.array([1e-3, -50]), np.array([0.1]), np.zeros(1, np.int64))
    assert w == pytest.approx([-0.1, 0.1])


def test_adamw_decays_a_weight_whatever_its_gradient(device):
    def step(w, dw, rate, steps):
        slot = ops.Slot(w, dw, 0 * w, 0 * w, rate_factor=2, weight_decay=0.5)
        ops.update([slot], ops.Rule("adamw", 0.9, 0.999, 1), rate, steps)
        return w

    [w] = run(device, step, np.full(2, 10.0), np.array([0, 3.0]), np.array([0.1]), np.zeros(1, np.int64))
    assert w == pytest.approx([9, 9 - 0.2 * 3 / (3 + 1)])


def test_a_table_of_rates_is_read_round_and_round(device):
    def step(w, rates, steps):
        ops.update([ops.Slot(w, w + 1)], ops.Rule("sgd"), rates[::2], steps)
        return w

    changes = [-run(device, step, np.zeros(1), np.arange(6.0), np.array([taken]))[0].item() for taken in range(5)]
    assert changes == [0, 2, 4, 0, 2]


@pytest.mark.parametrize(("rates", "steps"), [(2, None), (0, np.zeros(1, np.int64))])
def test_a_table_of_rates_needs_entries_and_a_step_count(rates, steps):
    with pytest.raises(ValueError, match="rate"):
        ops.update([ops.Slot(np.zeros(2), np.zeros(2))], ops.Rule("sgd"), np.ones(rates), steps)


def clip(method, threshold):
    return lambda w, dw, b, db: [
        s.dw for s in ops.clip_gradients([ops.Slot(w, dw, l2=0.5), ops.Slot(b, db)], method, threshold)
    ]


@pytest.mark.parametrize("method", CLIPPING)
@settings(max_examples=10)
@given(rng=generators, shape=shapes, dtype=dtypes)
def test_fast_clipping_equals_plain(device, method, rng, shape, dtype):
    assert_agrees(device, dtype, clip(method, 1.5), *(normal(rng, size, dtype) for size in (shape, shape, [2], [2])))


@pytest.mark.parametrize(
    ("method", "expected"),
    [("l2norm", [0.6, 0.8, 1]), ("global-l2norm", [3 / 13, 4 / 13, 12 / 13]), ("absolute-value", [1, 1, 1])],
)
def test_the_penalty_is_added_before_clipping(device, method, expected):
    gradients = run(device, clip(method, 1), np.array([2.0, 0]), np.array([2.0, 4]), np.zeros(1), np.array([12.0]))
    assert np.concatenate(gradients) == pytest.approx(expected)


def test_weights_that_cannot_change_in_place_are_refused():
    with pytest.raises(ValueError, match="C-ordered and writable"):
        ops.update([ops.Slot(np.zeros((3, 2)).T, np.zeros((2, 3)))], ops.Rule("sgd"), np.ones(1))
