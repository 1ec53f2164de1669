import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes

each_kind = pytest.mark.parametrize("kind", ops.ACTIVATIONS)


@each_kind
@settings(max_examples=8)
@given(rng=generators, shape=shapes, dtype=dtypes, layout=layouts)
def test_fast_equals_plain(device, kind, rng, shape, dtype, layout):
    [y] = assert_agrees(device, dtype, ops.activate, normal(rng, shape, dtype, layout), kind, 0.3)
    assert_agrees(device, dtype, ops.activate_backward, y, normal(rng, shape, dtype, layout), kind, 0.3)


@each_kind
@settings(max_examples=8)
@given(rng=generators, alpha=st.floats(0, 2))
def test_gradients_match_finite_differences(kind, rng, alpha):
    x, dy = normal(rng, (4, 5)), normal(rng, (4, 5))
    with ops.using("numpy"):
        dx = ops.activate_backward(ops.activate(x, kind, alpha), dy, kind, alpha)
        assert_gradient(dx, lambda x: ops.activate(x, kind, alpha), x, dy, rng)


@pytest.mark.parametrize("kind", ["sigmoid", "tanh", "elu"])
@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 80), (np.float64, 700)])
def test_the_exponential_is_within_four_roundings(device, kind, dtype, limit):
    tiny = np.geomspace(1e-20, 1, 1000)
    x = np.concatenate([np.linspace(-limit, limit, 100_001), np.linspace(-3, 3, 100_001), tiny, -tiny]).astype(dtype)
    wide = x.astype(np.longdouble)
    exact = {"sigmoid": 1 / (1 + np.exp(-wide)), "tanh": np.tanh(wide), "elu": np.where(x > 0, wide, np.expm1(wide))}[
        kind
    ]
    [y] = run(device, ops.activate, x, kind, 1)
    assert (abs(y - exact) <= 4 * np.finfo(dtype).eps * abs(exact)).all()


@each_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_stays_nan_and_huge_values_saturate(device, kind, dtype):
    x = np.array([np.nan, -1e30, 1e30, 0], dtype)
    [y], [expected] = run(device, ops.activate, x, kind, 0.5), run("numpy", ops.activate, x, kind, 0.5)
    assert np.isnan(y[0])
    np.testing.assert_allclose(y[1:], expected[1:], rtol=1e-6, atol=1e-37)


def test_the_slope_at_the_kink_is_the_left_one(device):
    assert run(device, ops.activate_backward, np.zeros(1), np.ones(1), "leaky_relu", 0.25)[0].item() == 0.25


@given(generators, shapes, dtypes, layouts)
def test_fast_silu_equals_plain(device, rng, shape, dtype, layout):
    x, dy = normal(rng, shape, dtype, layout), normal(rng, shape, dtype, layout)
    x *= 4
    assert_agrees(device, dtype, ops.silu, x)
    assert_agrees(device, dtype, ops.silu_backward, x, dy)


@given(generators)
def test_the_gradient_of_silu_matches_finite_differences(rng):
    x, dy = 3 * normal(rng, (4, 5)), normal(rng, (4, 5))
    with ops.using("numpy"):
        assert_gradient(ops.silu_backward(x, dy), ops.silu, x, dy, rng)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_far_from_zero_silu_is_relu(device, dtype):
    x = np.array([np.nan, -1e38, -1e30, -200, 200, 1e30], dtype)
    np.testing.assert_allclose(run(device, ops.silu, x)[0], np.maximum(x, 0), rtol=1e-6, atol=1e-30)
    np.testing.assert_allclose(run(device, ops.silu_backward, x, np.ones_like(x))[0], np.heaviside(x, 0), atol=1e-30)
