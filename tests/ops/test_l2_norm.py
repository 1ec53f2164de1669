import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes

epsilons = st.sampled_from([1e-12, 1.5])  # many vectors are shorter than the second


@given(generators, shapes, dtypes, layouts, epsilons)
def test_fast_l2_norm_equals_plain(device, rng, shape, dtype, layout, epsilon):
    x, dy = normal(rng, shape, dtype, layout), normal(rng, shape, dtype, layout)
    x[0] += np.sign(x[0]) / 10  # dividing by a tiny norm would magnify the rounding errors
    assert_agrees(device, dtype, ops.l2_norm, x, epsilon)
    assert_agrees(device, dtype, ops.l2_norm_backward, x, dy, epsilon)


@given(generators, st.integers(2, 6), epsilons)
def test_the_gradient_matches_finite_differences(rng, C, epsilon):
    x, dy = normal(rng, (C, 3, 4)), normal(rng, (C, 3, 4))
    with ops.using("numpy"):
        assert_gradient(ops.l2_norm_backward(x, dy, epsilon), lambda x: ops.l2_norm(x, epsilon), x, dy, rng)


@given(generators, st.floats(1e-3, 1e3))
def test_the_result_has_length_one_at_any_scale(device, rng, factor):
    x = normal(rng, (5, 7))
    [y] = run(device, ops.l2_norm, factor * x, 1e-12)
    np.testing.assert_allclose(y, x / np.linalg.norm(x, axis=0), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_stay_zeros_and_nan_stays_in_its_sample(device, dtype):
    x = np.array([[0, np.nan, 3], [0, 1, 4]], dtype)
    np.testing.assert_allclose(run(device, ops.l2_norm, x, 1e-12)[0], [[0, np.nan, 0.6], [0, np.nan, 0.8]], rtol=1e-6)
    [dx] = run(device, ops.l2_norm_backward, x, np.zeros_like(x), 1e-12)
    np.testing.assert_array_equal(dx, [[0, np.nan, 0]] * 2)
