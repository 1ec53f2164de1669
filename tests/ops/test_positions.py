import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, batch_sizes, dtypes, generators, layouts, normal

sizes = st.integers(1, 20)


@given(generators, sizes, sizes, batch_sizes, sizes, dtypes, layouts)
def test_fast_equals_plain(device, rng, E, T, N, P, dtype, layout):
    x, table = normal(rng, (E, T, N), dtype, layout), normal(rng, (E, P), dtype, layout)
    assert_agrees(device, dtype, ops.add_positions, x, table)
    assert_agrees(device, dtype, ops.add_positions, x, table, rng.integers(-2, P, size=N).astype(np.int32))
    assert_agrees(device, dtype, ops.add_positions_backward, x, table)


@given(generators, sizes, sizes, sizes, sizes)
def test_gradients_match_finite_differences(rng, E, T, N, P):
    x, dy, table = normal(rng, (E, T, N)), normal(rng, (E, T, N)), normal(rng, (E, P))
    with ops.using("numpy"):
        assert_gradient(ops.add_positions_backward(dy, table), lambda w: ops.add_positions(x, w), table, dy, rng)
