import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from deeplearn import ops
from tests.ops.support import assert_agrees, batch_sizes, dtypes, generators, layouts, normal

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


positions = st.sampled_from([(), (1,), (3,), (5, 7)])


@given(generators, small, small, positions, batch_sizes, dtypes, layouts)
def test_fast_group_norm_equals_plain(device, rng, groups, members, positions, N, dtype, layout):
    x, dy = (normal(rng, (groups * members, *positions, N), dtype, layout) for _ in range(2))
    gamma, beta = (normal(rng, x.shape[:1], dtype, layout) for _ in range(2))
    assert_agrees(device, dtype, ops.group_norm, x, gamma, beta, groups, 0.1)
    assert_agrees(device, dtype, ops.group_norm_backward, x, dy, gamma, groups, 0.1)


@given(generators, st.integers(1, 9), st.integers(1, 12), st.sampled_from([0.75, 0.5, 0]), batch_sizes, dtypes, layouts)
def test_fast_cross_channel_norm_equals_plain(device, rng, C, n, beta, N, dtype, layout):
    x, dy = (normal(rng, (C, 3, N), dtype, layout) for _ in range(2))
    assert_agrees(device, dtype, ops.cross_channel_norm, x, n, 0.7, beta, 2)
    assert_agrees(device, dtype, ops.cross_channel_norm_backward, x, dy, n, 0.7, beta, 2)


@given(generators, st.integers(2, 5), positions, batch_sizes, dtypes, st.booleans())
def test_fast_cross_entropy_equals_plain(device, rng, K, positions, N, dtype, weighted):
    p = rng.random((K, *positions, N)).round(1).astype(dtype)  # with ties and zeros
    labels = rng.integers(-1, K + 1, p.shape[1:]).astype(np.int32)
    assert_agrees(device, dtype, ops.cross_entropy, p, labels, rng.random(K).astype(dtype) if weighted else None)


class UnfusedSoftmax(L.Softmax):
    """A subclass is not fused with the loss, so the step uses `cross_entropy`."""


@pytest.mark.parametrize("norm", [L.GroupNorm(2), L.CrossChannelNorm(3, alpha=0.5)])
def test_a_step_with_these_operations_is_replayed_and_trains_as_the_definitions_do(norm):
    x = np.random.default_rng(0).normal(size=(80, 3, 3, 1))
    head = [L.FullyConnected(2), UnfusedSoftmax(), L.Classification()]
    net = dl.Network([L.ImageInput((3, 3, 1)), L.Conv2d(2, 4), norm, *head], seed=0)
    options = {"batch_size": 8, "epochs": 2, "seed": 0, "verbose": False}
    plain, fast = (dl.train(net, x, x[:, 0, 0, 0] > 0, device=device, **options) for device in ("numpy", "cpu"))
    assert dl.replay_status() == "The steps were replayed."
    np.testing.assert_allclose(fast.history.loss, plain.history.loss, rtol=1e-3)
