import numpy as np
import pytest
from hypothesis import given, settings

from deeplearn import ops
from deeplearn.ops.update import CLIPPING, RULES
from tests.ops.support import assert_agrees, dtypes, generators, layouts, normal, run, shapes


@pytest.mark.parametrize("name", RULES)
@settings(max_examples=10)
@given(rng=generators, shape=shapes, dtype=dtypes, layout=layouts)
def test_three_fast_steps_equal_the_plain_ones(device, name, rng, shape, dtype, layout):
    def train(w, dw, b, rate, steps):
        w, b = w.copy(), b.copy()
        slots = [ops.Slot(w, dw, 0 * w, 0 * w, 0.5, 0.1), ops.Slot(b, b + 1, 0 * b, 0 * b)]
        for taken in range(3):
            ops.update(slots, ops.Rule(name, 0.9, 0.99, 1e-3), rate, steps + taken)
        return w, b, slots[0].m, slots[0].s

    arrays = normal(rng, shape, dtype), normal(rng, shape, dtype, layout), normal(rng, [3], dtype)
    assert_agrees(device, dtype, train, *arrays, np.array([0.1], dtype), np.zeros(1, np.int64))


def test_adams_first_step_is_the_rate_whatever_the_gradient(device):
    def step(w, dw, rate, steps):
        ops.update([ops.Slot(w, dw, 0 * w, 0 * w)], ops.Rule("adam", 0.9, 0.999, 1e-12), rate, steps)
        return w

    [w] = run(device, step, np.zeros(2), np.array([1e-3, -50]), np.array([0.1]), np.zeros(1, np.int64))
    assert w == pytest.approx([-0.1, 0.1])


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
