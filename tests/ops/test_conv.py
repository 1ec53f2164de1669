import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import (
    assert_agrees,
    assert_gradient,
    batch_sizes,
    dtypes,
    generators,
    layouts,
    normal,
    run,
    windows,
)


def draw_case(rng, window, H, W, N, groups, c, f, dtype=np.float64, layout="C"):
    x, w = normal(rng, (groups * c, H, W, N), dtype, layout), normal(rng, (*window.size, c, groups * f), dtype, layout)
    return (
        x,
        w,
        normal(rng, [groups * f], dtype, layout),
        normal(rng, (groups * f, *window.output_size(H, W), N), dtype, layout),
    )


def assert_all_agree(device, dtype, window, x, w, b, dy):
    assert_agrees(device, dtype, ops.conv, x, w, b, window)
    assert_agrees(device, dtype, ops.conv_backward_input, dy, w, x.shape, window)
    assert_agrees(device, dtype, ops.conv_backward_weights, x, dy, w, window, 0.5)


@given(generators, windows(), batch_sizes, st.integers(1, 3), st.integers(1, 7), st.integers(1, 14), dtypes, layouts)
def test_fast_equals_plain(device, rng, fit, N, groups, c, f, dtype, layout):
    assert_all_agree(device, dtype, fit[0], *draw_case(rng, *fit, N, groups, c, f, dtype, layout))


@pytest.mark.parametrize(
    ("window", "side", "N", "c", "f"),
    [
        (ops.Window((5, 5)), 28, 50, 1, 6),
        (ops.Window((3, 3), padding=(1, 1, 1, 1)), 7, 32, 70, 110),  # more channels and filters than go at a time
        (ops.Window((1, 3), padding=(0, 0, 1, 1)), 7, 32, 70, 110),  # the same, where Winograd's method cannot help
        (ops.Window((7, 7), (2, 2), (2, 3, 2, 3)), 32, 9, 3, 32),
        (ops.Window((14, 14), padding=(1, 0, 2, 0)), 16, 5, 2, 3),  # more taps than go at a time
        (ops.Window((1, 1), (2, 2)), 9, 64, 32, 16),
        (ops.Window((3, 2), (2, 1), (1, 0, 2, 1), (1, 2)), 6, 2, 40, 70),  # few positions, many filters
    ],
)
def test_fast_equals_plain_on_large_shapes(device, window, side, N, c, f):
    assert_all_agree(
        device, np.float32, window, *draw_case(np.random.default_rng(0), window, side, side, N, 1, c, f, np.float32)
    )


@settings(max_examples=15)
@given(generators, windows(), st.integers(1, 3), st.integers(1, 40), st.integers(48, 140), dtypes)
def test_small_maps_with_many_filters_equal_plain(device, rng, fit, N, c, f, dtype):
    assert_all_agree(device, dtype, fit[0], *draw_case(rng, *fit, N, 1, c, f, dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_run_length_reaches_outside_its_arrays(dtype):
    rng, window = np.random.default_rng(0), ops.Window((2, 2), padding=(0, 1, 1, 0))
    for length in range(1, 70):
        assert_all_agree("cpu", dtype, window, *draw_case(rng, window, 2, length, 1, 1, 2, 3, dtype))


@given(generators, windows(), st.integers(1, 3), st.integers(1, 2), st.integers(1, 3), st.integers(1, 3))
def test_gradients_match_finite_differences(rng, fit, N, groups, c, f):
    window, (x, w, b, dy) = fit[0], draw_case(rng, *fit, N, groups, c, f)
    with ops.using("numpy"):
        dw, db = ops.conv_backward_weights(x, dy, w, window)
        assert_gradient(
            ops.conv_backward_input(dy, w, x.shape, window), lambda x: ops.conv(x, w, b, window), x, dy, rng
        )
        assert_gradient(dw, lambda w: ops.conv(x, w, b, window), w, dy, rng)
        assert_gradient(db, lambda b: ops.conv(x, w, b, window), b, dy, rng)


def test_it_is_a_correlation(device):
    x, w, _, _ = draw_case(np.random.default_rng(0), ops.Window((3, 2)), 6, 5, 1, 1, 1, 1)
    [y] = run(device, ops.conv, x, w, None, ops.Window((3, 2)))
    np.testing.assert_allclose(y[0, :, :, 0], scipy.signal.correlate2d(x[0, :, :, 0], w[:, :, 0, 0], "valid"))


@given(generators, windows())
def test_col2im_is_the_adjoint_of_im2col(rng, fit):
    window, H, W = fit
    x = normal(rng, (2, H, W, 3))
    patches = normal(rng, ops.im2col(x, window).shape)
    assert np.sum(patches * ops.im2col(x, window)) == pytest.approx(np.sum(ops.col2im(patches, x.shape, window) * x))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x, w, win: ops.conv(x[0], w, None, win), ValueError, "C, H, W, N"),
        (lambda x, w, win: ops.conv(x[:1], w, None, win), ValueError, "do not suit"),
        (lambda x, w, win: ops.conv(x[:, :2], w, None, win), ValueError, "does not fit"),
        (lambda x, w, win: ops.conv(x[..., :0], w, None, win), ValueError, "shape"),
        (lambda x, w, win: ops.conv(x, w, np.zeros(3), win), ValueError, "b must have"),
        (lambda x, w, win: ops.conv(x, w.astype(np.float32), None, win), TypeError, "float64"),
        (lambda x, w, win: ops.conv(x.astype(int), w, None, win), TypeError, "float32 or float64"),
        (lambda x, w, win: ops.conv(x.tolist(), w, None, win), TypeError, "list"),
        (lambda x, w, win: ops.conv(x, None, None, win), TypeError, "NoneType"),
        (lambda x, w, win: ops.conv_backward_input(np.zeros((4, 5, 5, 1)), w, x.shape, win), ValueError, "dy must"),
        (lambda x, w, win: ops.conv_backward_weights(x, np.zeros((4, 5, 5, 1)), w, win), ValueError, "dy must"),
    ],
)
def test_a_wrong_array_never_reaches_a_kernel(call, error, words):
    with pytest.raises(error, match=words):
        call(np.zeros((2, 5, 5, 1)), np.zeros((3, 3, 2, 4)), ops.Window((3, 3)))
