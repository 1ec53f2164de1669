import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal

lengths = st.sampled_from([1, 2, 5, 8, 9, 17, 64, 100, 333])
LARGE_LAYERS = [(512, (1, 1)), (128, (9, 96)), (500, (9, 32)), (32, (512, 2100)), (350, (840, 900))]  # width, samples


@settings(max_examples=80)
@given(generators, lengths, lengths, lengths, dtypes, layouts, layouts, st.booleans())
def test_fast_equals_plain(device, rng, inputs, outputs, N, dtype, layout, w_layout, biased):
    x, w = normal(rng, (inputs, N), dtype, layout), normal(rng, (outputs, inputs), dtype, w_layout)
    dy = normal(rng, (outputs, N), dtype, layout)
    assert_agrees(device, dtype, ops.dense, x, w, normal(rng, [outputs], dtype, layout) if biased else None)
    assert_agrees(device, dtype, ops.dense_backward_input, dy, w)
    assert_agrees(device, dtype, ops.dense_backward_weights, x, dy, 0.25 if biased else 1)


@settings(max_examples=25)
@given(generators, st.sampled_from(LARGE_LAYERS), st.tuples(*[st.integers(0, 70)] * 2), dtypes, layouts, st.booleans())
def test_fast_equals_plain_for_large_layers(device, rng, layer, extra, dtype, layout, biased):
    least, (fewest, most) = layer
    inputs, outputs, N = least + extra[0], least + extra[1], int(rng.integers(fewest, most + 1))
    x, dy = normal(rng, (inputs, N), dtype, layout), normal(rng, (outputs, N), dtype, layout)
    w = normal(rng, (outputs, inputs + 1), dtype)[:, 1:]
    assert_agrees(device, dtype, ops.dense, x, w, normal(rng, [outputs], dtype) if biased else None)
    assert_agrees(device, dtype, ops.dense_backward_input, dy, w)
    assert_agrees(device, dtype, ops.dense_backward_weights, x, dy, 0.25 if biased else 1)


def test_a_bias_may_be_a_column_of_the_weights(device):
    rng = np.random.default_rng(0)
    assert_agrees(
        device, np.float64, lambda x, W: ops.dense(x, W[:, 1:], W[:, 0]), normal(rng, (30, 20)), normal(rng, (7, 31))
    )


@given(generators, st.integers(1, 5), st.integers(1, 5), st.integers(1, 5))
def test_gradients_match_finite_differences(rng, inputs, outputs, N):
    x, w, b, dy = (normal(rng, shape) for shape in [(inputs, N), (outputs, inputs), [outputs], (outputs, N)])
    with ops.using("numpy"):
        dw, db = ops.dense_backward_weights(x, dy)
        assert_gradient(ops.dense_backward_input(dy, w), lambda x: ops.dense(x, w, b), x, dy, rng)
        assert_gradient(dw, lambda w: ops.dense(x, w, b), w, dy, rng)
        assert_gradient(db, lambda b: ops.dense(x, w, b), b, dy, rng)
