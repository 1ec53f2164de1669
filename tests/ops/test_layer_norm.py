import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes


@given(generators, shapes, dtypes, layouts)
def test_fast_equals_plain(device, rng, shape, dtype, layout):
    x, dy, scale, offset = (normal(rng, size, dtype, layout) for size in (shape, shape, shape[:1], shape[:1]))
    assert_agrees(device, dtype, ops.layer_norm, x, scale, offset, 0.1)
    assert_agrees(device, dtype, ops.layer_norm_backward, x, dy, scale, 0.1)


@given(generators, st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_gradients_match_finite_differences(rng, shape):
    x, dy, scale, offset = (normal(rng, size) for size in (shape, shape, shape[:1], shape[:1]))
    with ops.using("numpy"):
        dx, dscale, doffset = ops.layer_norm_backward(x, dy, scale, 0.01)
        assert_gradient(dx, lambda x: ops.layer_norm(x, scale, offset, 0.01), x, dy, rng)
        assert_gradient(dscale, lambda scale: ops.layer_norm(x, scale, offset, 0.01), scale, dy, rng)
        assert_gradient(doffset, lambda offset: ops.layer_norm(x, scale, offset, 0.01), offset, dy, rng)


def test_each_column_is_standardised_even_if_its_mean_is_large(device):
    x = 1000 + normal(np.random.default_rng(0), (50, 7, 3), np.float32)
    [y] = run(device, ops.layer_norm, x, np.ones(50, np.float32), np.zeros(50, np.float32), 0)
    np.testing.assert_allclose(y.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(y.std(axis=0), 1, atol=1e-3)
