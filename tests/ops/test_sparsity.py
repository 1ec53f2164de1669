import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops


@given(st.lists(st.floats(0.01, 0.99), min_size=1, max_size=40), st.floats(0, 0.9))
def test_the_slope_is_that_of_the_divergence_and_always_finite(device, means, target):
    def penalty(p):
        return -3 * (target * np.log(p) + (1 - target) * np.log(1 - p))

    p = np.array(means)
    with ops.using(device):
        slope = ops.to_numpy(ops.sparsity_slope(ops.to_device(p), target, 3))
        at_the_ends = ops.to_numpy(ops.sparsity_slope(ops.to_device(np.array([0, 1], np.float32)), target, 3))
    np.testing.assert_allclose(slope, (penalty(p + 1e-7) - penalty(p - 1e-7)) / 2e-7, rtol=1e-6, atol=1e-6)
    assert np.isfinite(at_the_ends).all()
