import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops


@given(st.integers(1, 12), st.integers(1, 150), st.sampled_from([np.float32, np.float64]))
def test_the_loss_has_the_slope_p_minus_t_on_every_device(device, classes, count, dtype):
    rng = np.random.default_rng(count)
    z, direction = rng.normal(size=(2, classes, count))
    t = rng.dirichlet(np.ones(classes), count).T
    with ops.using("numpy"):
        slope = (
            ops.soft_cross_entropy(z + 1e-6 * direction, t) - ops.soft_cross_entropy(z - 1e-6 * direction, t)
        ) / 2e-6
        np.testing.assert_allclose(slope, ((ops.softmax(z) - t) * direction).sum() / count, atol=1e-7)
        plain = ops.soft_cross_entropy(z, t)
    with ops.using(device):
        loss = ops.to_numpy(ops.soft_cross_entropy(ops.to_device(z.astype(dtype)), ops.to_device(t.astype(dtype))))
    np.testing.assert_allclose(loss, plain, atol=100 * np.finfo(dtype).eps)
