import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops

small, seeds = st.integers(1, 4), st.integers(0, 2**16)


def run(device, operation, *arguments):
    with ops.using(device):
        result = operation(*(ops.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments))
        return [ops.to_numpy(part, copy=True) for part in (result if isinstance(result, tuple) else [result])]


def assert_slope(f, x, gradient, rng):
    """The gradient predicts the change of f along a random direction."""
    step = 1e-6 * rng.normal(size=x.shape)
    assert (f(x + step) - f(x - step)) / 2 == pytest.approx((gradient * step).sum(), rel=1e-4, abs=1e-12)


@given(small, small, small, small, seeds)
def test_group_norm_has_the_gradients_of_finite_differences(device, groups, members, width, N, seed):
    rng = np.random.default_rng(seed)
    x, dy = rng.normal(size=(2, groups * members, 2, width, N))
    gamma, beta = rng.normal(size=(2, len(x)))

    def loss(x=x, gamma=gamma, beta=beta):
        return (run("numpy", ops.group_norm, x, gamma, beta, groups, 0.01)[0] * dy).sum()

    dx, dgamma, dbeta = run(device, ops.group_norm_backward, x, dy, gamma, groups, 0.01)
    assert (run(device, ops.group_norm, x, gamma, beta, groups, 0.01)[0] * dy).sum() == pytest.approx(loss())
    assert_slope(loss, x, dx, rng)
    assert_slope(lambda gamma: loss(gamma=gamma), gamma, dgamma, rng)
    assert_slope(lambda beta: loss(beta=beta), beta, dbeta, rng)


def test_group_norm_refuses_groups_that_do_not_divide_the_channels():
    with pytest.raises(ValueError, match="equal groups"):
        ops.group_norm(np.ones((3, 2)), np.ones(3), np.ones(3), 2, 0.1)


@given(st.integers(1, 7), st.integers(1, 9), small, seeds)
def test_cross_channel_norm_is_its_formula_and_has_its_gradient(device, C, n, N, seed):
    rng = np.random.default_rng(seed)
    x, dy = rng.normal(size=(2, C, 2, N))

    def formula(x):
        squares = [(x[max(0, c - (n - 1) // 2) : c + n // 2 + 1] ** 2).sum(axis=0) for c in range(C)]
        return x / (2 + 0.7 / n * np.array(squares)) ** 0.75

    np.testing.assert_allclose(run(device, ops.cross_channel_norm, x, n, 0.7, 0.75, 2)[0], formula(x))
    [dx] = run(device, ops.cross_channel_norm_backward, x, dy, n, 0.7, 0.75, 2)
    assert_slope(lambda x: (formula(x) * dy).sum(), x, dx, rng)


@given(st.integers(2, 5), small, seeds)
def test_cross_entropy_after_softmax_equals_the_two_fused(device, K, N, seed):
    rng = np.random.default_rng(seed)
    z, weights, labels = rng.normal(size=(K, N)), rng.random(K), rng.integers(-1, K, N).astype(np.int32)
    [p] = run("numpy", ops.softmax, z)
    loss, right, dp = run(device, ops.cross_entropy, p, labels, weights)
    fused = run("numpy", ops.softmax_cross_entropy, z, labels, weights)
    for mine, theirs in zip([loss, right, *run("numpy", ops.softmax_backward, p, dp)], fused, strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-12)
    assert_slope(lambda p: run("numpy", ops.cross_entropy, p, labels, weights)[0], p, dp, rng)
