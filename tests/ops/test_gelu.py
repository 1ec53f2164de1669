import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes


@given(generators, shapes, dtypes, layouts, st.booleans(), st.sampled_from([1, 5]))
def test_fast_equals_plain(device, rng, shape, dtype, layout, exact, spread):
    x, dy = normal(rng, shape, dtype, layout), normal(rng, shape, dtype, layout)
    x *= spread
    assert_agrees(device, dtype, ops.gelu, x, exact)
    assert_agrees(device, dtype, ops.gelu_backward, x, dy, exact)


@given(generators, st.booleans())
def test_gradients_match_finite_differences(rng, exact):
    x, dy = 3 * normal(rng, (4, 5)), normal(rng, (4, 5))
    with ops.using("numpy"):
        assert_gradient(ops.gelu_backward(x, dy, exact), lambda x: ops.gelu(x, exact), x, dy, rng)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_exact_form_is_right_to_rounding_and_the_tanh_form_is_near_it(device, dtype):
    x = np.linspace(-12, 12, 4001, dtype=dtype)
    expected = [value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()]
    tolerance = 16 * np.finfo(dtype).eps
    np.testing.assert_allclose(run(device, ops.gelu, x, True)[0], expected, tolerance, tolerance)
    np.testing.assert_allclose(run(device, ops.gelu, x, False)[0], expected, 0, 0.0005)


@pytest.mark.parametrize("exact", [False, True])
def test_far_from_zero_it_is_relu_and_nan_stays_nan(device, exact):
    x = np.float32([-1e30, 1e30, np.nan])
    np.testing.assert_allclose(run(device, ops.gelu, x, exact)[0], np.maximum(x, 0))
    np.testing.assert_allclose(run(device, ops.gelu_backward, x, np.ones_like(x), exact)[0], [0, 1, np.nan], atol=1e-9)
