import numpy as np
import pytest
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
