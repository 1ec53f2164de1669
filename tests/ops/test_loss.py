import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes

scores = shapes.filter(lambda shape: len(shape) > 1)


def draw_labels(rng, shape):
    return rng.integers(-1, shape[0], shape[1:], np.int32)  # -1 marks padding


@given(generators, scores, dtypes, layouts, st.booleans())
def test_fast_equals_plain(device, rng, shape, dtype, layout, weighted):
    z, other = normal(rng, shape, dtype, layout), normal(rng, shape, dtype, layout)
    [p] = assert_agrees(device, dtype, ops.softmax, z)
    assert_agrees(device, dtype, ops.softmax_backward, p, other)
    weights = rng.random(shape[0]).astype(dtype) if weighted else None
    assert_agrees(device, dtype, ops.softmax_cross_entropy, z, draw_labels(rng, shape), weights)
    assert_agrees(device, dtype, ops.squared_error, z, other, shape[-1])


@given(generators, st.integers(1, 5), st.integers(1, 5))
def test_gradients_match_finite_differences(rng, K, N):
    z, dp, labels, weights = normal(rng, (K, 2, N)), normal(rng, (K, 2, N)), draw_labels(rng, (K, 2, N)), rng.random(K)
    with ops.using("numpy"):
        assert_gradient(ops.softmax_backward(ops.softmax(z), dp), ops.softmax, z, dp, rng)
        dz = ops.softmax_cross_entropy(z, labels, weights)[2]
        assert_gradient(dz, lambda z: ops.softmax_cross_entropy(z, labels, weights)[0], z, 1, rng)
        assert_gradient(ops.squared_error(z, dp, N)[1] / N, lambda z: ops.squared_error(z, dp, N)[0], z, 1, rng)


def test_a_probability_too_small_to_hold_still_has_its_loss_and_gradient(device):
    loss, right, dz = run(
        device, ops.softmax_cross_entropy, np.array([[0], [5000]], np.float32), np.zeros(1, np.int32), None
    )
    assert (loss, right) == (5000, 0)
    assert dz.ravel() == pytest.approx([-1, 1])


def test_a_nan_score_makes_the_loss_nan(device):
    z = np.array([[0], [np.nan], [1]], np.float32)
    assert np.isnan(run(device, ops.softmax_cross_entropy, z, np.zeros(1, np.int32), None)[0])


@given(generators, st.sampled_from([64, 65, 1000, 50257]), dtypes, st.sampled_from([-1000, 0, 1000]))
def test_softmax_of_one_long_column_equals_plain(device, rng, classes, dtype, shift):
    [p] = assert_agrees(device, dtype, ops.softmax, 5 * normal(rng, (classes, 1), dtype) + shift)
    np.testing.assert_allclose(p.sum(dtype=np.float64), 1, rtol=1e-5)
