import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes


@given(generators, shapes, dtypes, layouts, st.booleans(), st.booleans())
def test_fast_equals_plain(device, rng, shape, dtype, layout, relu, fixed):
    x, dy = normal(rng, shape, dtype, layout), normal(rng, shape, dtype, layout)
    gamma, beta = normal(rng, shape[:1], dtype), normal(rng, shape[:1], dtype)
    mean, var = assert_agrees(device, dtype, ops.moments, x)
    assert_agrees(device, dtype, ops.batch_norm, x, mean, var, gamma, beta, 0.01, relu)
    assert_agrees(device, dtype, ops.batch_norm_backward, x, dy, mean, var, gamma, beta, 0.01, relu, fixed)


@given(generators, st.booleans(), st.booleans())
def test_gradients_match_finite_differences(rng, relu, fixed):
    x, dy, gamma, beta = normal(rng, (3, 2, 4)), normal(rng, (3, 2, 4)), normal(rng, [3]), normal(rng, [3])
    with ops.using("numpy"):
        statistics = ops.moments(x)

        def forward(x=x, gamma=gamma, beta=beta):
            return ops.batch_norm(x, *(statistics if fixed else ops.moments(x)), gamma, beta, 1e-5, relu)

        dx, dgamma, dbeta = ops.batch_norm_backward(x, dy, *statistics, gamma, beta, 1e-5, relu, fixed)
        assert_gradient(dx, forward, x, dy, rng)
        assert_gradient(dgamma, lambda gamma: forward(gamma=gamma), gamma, dy, rng)
        assert_gradient(dbeta, lambda beta: forward(beta=beta), beta, dy, rng)


def test_a_large_mean_does_not_swamp_the_variance(device):
    x = (1e4 + np.random.default_rng(0).standard_normal((2, 100_000))).astype(np.float32)
    np.testing.assert_allclose(run(device, ops.moments, x)[1], x.astype(float).var(axis=1), rtol=1e-4)
