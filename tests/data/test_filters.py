import time
import tracemalloc

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl

sides = st.integers(1, 5)


@given(sides, sides, sides, sides)
def test_conv2_is_its_sum_and_imfilter_is_conv2_with_the_kernel_turned(H, W, h, w):
    rng = np.random.default_rng(0)
    a, kernel = rng.random((H, W)), rng.random((h, w))
    full = np.zeros((H + h - 1, W + w - 1))
    for u, v in np.ndindex(h, w):
        full[u : u + H, v : v + W] += kernel[u, v] * a
    np.testing.assert_allclose(dl.conv2(a, kernel), full)
    np.testing.assert_allclose(dl.imfilter(a, kernel[::-1, ::-1]), dl.conv2(a, kernel, "same"))
    np.testing.assert_allclose(dl.conv2(np.pad(a, [(h - 1,), (w - 1,)]), kernel, "valid"), full)


@given(sides, sides, sides, sides)
def test_swapping_the_arguments_keeps_the_full_result_and_same_keeps_the_size_of_the_first(H, W, h, w):
    rng = np.random.default_rng(0)
    a, b = rng.random((H, W)), rng.random((h, w))
    for convolve in dl.conv2, dl.convn:
        full = convolve(a, b)
        np.testing.assert_allclose(convolve(b, a), full)
        np.testing.assert_allclose(convolve(a, b, "same"), full[h // 2 :, w // 2 :][:H, :W])
        np.testing.assert_allclose(convolve(b, a, "same"), full[H // 2 :, W // 2 :][:h, :w])


@pytest.mark.parametrize("convolve", [dl.conv2, dl.convn])
@pytest.mark.parametrize(
    "first, second, shape",
    [
        ((3, 3), (400, 400), "full"),
        ((3, 3), (400, 400), "same"),
        ((2000, 1), (1, 2000), "full"),
        ((400, 400), (398, 398), "valid"),
    ],
)
def test_no_time_goes_into_products_with_padding(convolve, first, second, shape):
    """Each case needs a few million products, and billions if the second array slides over a padded first one."""
    start = time.thread_time()
    convolve(np.ones(first), np.ones(second), shape)
    assert time.thread_time() - start < 1


def test_imfilter_needs_little_memory_for_a_large_kernel():
    tracemalloc.start()
    try:
        result = dl.imfilter(np.ones((31, 31)), np.ones((300, 300)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (result == 31 * 31).all() and peak < 20e6


@pytest.mark.parametrize("boundary, mode", [(0, "constant"), ("replicate", "nearest"), ("circular", "wrap")])
@given(sides, sides, sides, sides)
def test_imfilter_agrees_with_scipy(boundary, mode, H, W, h, w):
    rng = np.random.default_rng(0)
    image, kernel = rng.random((H, W, 2)), rng.random((h, w))
    wanted = scipy.ndimage.correlate(image, kernel[:, :, None], mode=mode, origin=[h % 2 - 1, w % 2 - 1, 0])
    np.testing.assert_allclose(dl.imfilter(image, kernel, boundary), wanted)


def test_imfilter_keeps_tiny_weights():
    assert dl.imfilter([[1e20]], [[1e-20]]) == pytest.approx(1)


def test_same_keeps_the_later_middle_for_an_even_kernel():
    assert dl.conv2([1, 2, 3], [1, 1], "same").tolist() == [[3, 5, 3]]


def test_imfilter_rounds_and_saturates_each_channel():
    image = np.array([[[1, 100, 200]]], np.uint8)
    assert dl.imfilter(image, [[2.5]]).tolist() == [[[3, 250, 255]]]
    assert dl.imfilter(image.astype(np.float32), [[-1]]).dtype == np.float32


@pytest.mark.parametrize(
    "boundary, expected", [(9, [9, 9, 1]), ("replicate", [1, 1, 1]), ("symmetric", [2, 1, 1]), ("circular", [2, 3, 1])]
)
def test_imfilter_boundaries(boundary, expected):
    assert dl.imfilter([[1, 2, 3]], [1, 0, 0, 0, 0], boundary).tolist() == [expected]


def test_mat2gray_stretches_clips_and_survives_flat_input():
    assert dl.mat2gray(np.array([0, 10, 20, 200], np.uint8), (10, 30)).tolist() == [0, 0, 0.5, 1]
    assert dl.mat2gray([5, 5]).tolist() == [1, 1] and dl.mat2gray([0.25]).tolist() == [0.25]
    np.testing.assert_array_equal(dl.mat2gray([1, np.nan, 3]), [0, np.nan, 1])


def test_wrong_shapes_are_explained():
    with pytest.raises(ValueError, match="larger than"):
        dl.conv2(np.ones((2, 2)), np.ones((3, 3)), "valid")
    with pytest.raises(ValueError, match="one channel"):
        dl.conv2(np.ones((4, 4, 3)), [[1]])
