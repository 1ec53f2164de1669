import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes


@given(generators, shapes, dtypes, layouts, st.sampled_from([1, 30]))
def test_fast_equals_plain(device, rng, shape, dtype, layout, spread):
    z, t = normal(rng, shape, dtype, layout), normal(rng, shape, dtype, layout)
    z *= spread
    assert_agrees(device, dtype, ops.absolute_error, z, t)
    t[...] = np.clip(t, 0, 1)  # both hard and soft targets
    assert_agrees(device, dtype, ops.binary_cross_entropy_from_logits, z, t)
    assert_agrees(device, dtype, ops.binary_cross_entropy, rng.uniform(0.001, 0.999, shape).astype(dtype), t)


@given(generators, st.integers(1, 5), st.integers(1, 5))
def test_gradients_match_finite_differences(rng, K, N):
    z, p, t = normal(rng, (K, N)), rng.uniform(0.05, 0.95, (K, N)), rng.random((K, N))
    with ops.using("numpy"):
        for loss, y in (
            (ops.absolute_error, z),
            (ops.binary_cross_entropy, p),
            (ops.binary_cross_entropy_from_logits, z),
        ):
            assert_gradient(loss(y, t)[-1], lambda y, loss=loss: loss(y, t)[0], y, np.ones((K, N)), rng)


@given(generators)
def test_the_loss_from_logits_is_that_of_their_sigmoid(rng):
    z, t = 3 * normal(rng, (4, 5)), rng.random((4, 5))
    with ops.using("numpy"):
        p = ops.activate(z, "sigmoid")
        losses, correct, dp = ops.binary_cross_entropy(p, t)
        expected = losses, correct, ops.activate_backward(p, dp, "sigmoid")
        np.testing.assert_allclose(ops.binary_cross_entropy_from_logits(z, t), expected, atol=1e-9)


def test_a_saturated_sigmoid_keeps_its_loss_and_gradient(device):
    z, t = np.float32([5000, -5000, 5000, -20]), np.float32([0, 1, 1, 0])
    losses, correct, dz = run(device, ops.binary_cross_entropy_from_logits, z, t)
    assert losses == pytest.approx([5000, 5000, 0, np.exp(-20)], rel=1e-5, abs=1e-30)
    assert correct.tolist() == [0, 0, 1, 1] and dz == pytest.approx([1, -1, 0, 0], abs=1e-8)


def test_probabilities_of_0_and_1_give_finite_results(device):
    losses, _, dp = run(device, ops.binary_cross_entropy, np.float32([0, 1, 0, 1]), np.float32([0, 1, 1, 0]))
    assert losses == pytest.approx([0, 0, np.log(1e30), np.log(1e30)]) and np.isfinite(dp).all()


def test_the_absolute_error_has_no_slope_at_its_kink(device):
    assert run(device, ops.absolute_error, np.float32([1, 2, 3]), np.float32([2, 2, 2]))[1].tolist() == [-1, 0, 1]


@pytest.mark.parametrize("loss", [ops.absolute_error, ops.binary_cross_entropy, ops.binary_cross_entropy_from_logits])
def test_a_nan_input_makes_the_loss_nan(device, loss):
    assert np.isnan(run(device, loss, np.float32([np.nan]), np.float32([1]))[0]).all()
