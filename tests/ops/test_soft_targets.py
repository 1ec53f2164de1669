import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes

scores = shapes.filter(lambda shape: len(shape) > 1)
smoothings = st.sampled_from([0, 0.1, 0.9])


def probabilities(rng, shape, dtype=np.float64):
    p = rng.uniform(0.1, 1, shape)
    return (p / p.sum(axis=0)).astype(dtype)


@given(generators, scores, dtypes, layouts, st.booleans(), smoothings)
def test_fast_equals_plain(device, rng, shape, dtype, layout, weighted, smoothing):
    z, p, t = normal(rng, shape, dtype, layout), probabilities(rng, shape, dtype), probabilities(rng, shape, dtype)
    weights = rng.random(shape[0]).astype(dtype) if weighted else None
    [hard] = assert_agrees(device, dtype, ops.one_hot, rng.integers(-1, shape[0], shape[1:], np.int32), shape[0], dtype)
    for targets in (t, hard):
        assert_agrees(device, dtype, ops.soft_target_loss_from_logits, z, targets, weights, smoothing)
        assert_agrees(device, dtype, ops.soft_target_loss, p, targets, weights, smoothing)


@given(generators, st.integers(1, 5), st.integers(1, 5), smoothings)
def test_gradients_match_finite_differences(rng, K, N, smoothing):
    z, p = normal(rng, (K, 2, N)), probabilities(rng, (K, 2, N))
    rest = probabilities(rng, (K, 2, N)), rng.random(K), smoothing
    with ops.using("numpy"):
        for loss, y in (ops.soft_target_loss, p), (ops.soft_target_loss_from_logits, z):
            assert_gradient(loss(y, *rest)[2], lambda y, loss=loss: loss(y, *rest)[0], y, np.ones((1, 2, N)), rng)


@given(generators, st.integers(2, 5), st.integers(1, 5))
def test_one_hot_targets_give_what_their_labels_give(rng, K, N):
    z, labels, weights = normal(rng, (K, N)), rng.integers(K, size=N, dtype=np.int32), rng.random(K)
    with ops.using("numpy"):
        losses, correct, dz = ops.soft_target_loss_from_logits(z, ops.one_hot(labels, K, z.dtype), weights)
        loss, accuracy, mean_dz = ops.softmax_cross_entropy(z, labels, weights)
    assert (losses.mean(), correct.mean()) == pytest.approx((loss, accuracy))
    np.testing.assert_allclose(dz / N, mean_dz, atol=1e-12)


def test_a_column_of_zeros_has_no_loss_and_no_gradient_even_with_smoothing(device):
    losses, _, dz = run(
        device, ops.soft_target_loss_from_logits, np.float32([[1], [2]]), np.zeros((2, 1), "f"), None, 0.5
    )
    assert not losses.any() and not dz.any()


def test_a_probability_too_small_to_hold_still_has_its_loss_and_gradient(device):
    z, t = np.float32([[0], [4000]]), np.float32([[0.75], [0.25]])
    losses, correct, dz = run(device, ops.soft_target_loss_from_logits, z, t, None, 0)
    assert (losses.item(), correct.item()) == (3000, 0) and dz.ravel() == pytest.approx([-0.75, 0.75])


def test_a_nan_score_makes_the_loss_nan(device):
    for loss in (ops.soft_target_loss, ops.soft_target_loss_from_logits):
        assert np.isnan(run(device, loss, np.float32([[0.5], [np.nan]]), np.float32([[1], [0]]), None, 0)[0])
