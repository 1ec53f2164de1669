import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from tests.toolbox.recorded import assert_same, recording

FILE = recording("util")


def numbers(name):
    return FILE[name].ravel().tolist()


CALLS = {
    "sigm": lambda: dl.sigm(FILE["act_x"]),
    "tanh_opt": lambda: dl.tanh_opt(FILE["act_x"]),
    "softmax": lambda: dl.softmax(3 * FILE["act_x"]),  # the original hides a factor of 3
    "zscore": lambda: dl.zscore(FILE["zscore_x"])[0],
    "normalize": lambda: dl.normalize(FILE["normalize_x"], FILE["zscore_mu"], FILE["zscore_sigma"]),
    "whiten": lambda: dl.whiten(FILE["whiten_x"], *numbers("whiten_fudge")),
    "expand2": lambda: dl.expand(FILE["expand2_x"], numbers("expand2_s")),
    "expand3": lambda: dl.expand(FILE["expand3_x"], numbers("expand3_s")),
    "flipall": lambda: dl.flipall(FILE["flipall_x"]),
    "fliplrf": lambda: dl.fliplrf(FILE["flip_x"]),
    "flipudf": lambda: dl.flipudf(FILE["flip_x"]),
    "im2patches": lambda: dl.im2patches(FILE["im2patches_x"], *numbers("im2patches_size")),
    "allcomb": lambda: dl.allcomb(*FILE["allcomb_x"]),
    "visualize": lambda: dl.visualize(FILE["visualize_x"]),
    "visualize_rect": lambda: dl.visualize(
        FILE["visualize_rect_x"], numbers("visualize_rect_mm"), *numbers("visualize_rect_s")
    ),
}


@pytest.mark.parametrize("name", [name.removesuffix("_out") for name in FILE if name.endswith("_out")])
def test_each_utility_matches_the_original(name):
    assert_same(CALLS[name](), FILE[f"{name}_out"])


def test_a_constant_column_gets_a_sigma_of_one():
    _, mu, sigma = dl.zscore(FILE["zscore_x"])
    assert_same(mu, FILE["zscore_mu"])
    assert_same(sigma, np.where(np.arange(5) == 1, 1, FILE["zscore_sigma"]))
    assert dl.zscore(np.full((7, 1), 0.1, np.float32))[2] == 1


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3)), min_size=1, max_size=3))
def test_convn_is_the_convolution_of_matlab(axes):
    rng = np.random.default_rng(0)
    a, k = rng.random([side + spare for side, spare in axes]), rng.random([side for side, _ in axes])
    full = scipy.signal.convolve(a, k)
    np.testing.assert_allclose(dl.convn(a, k), full)
    np.testing.assert_allclose(dl.convn(a, k, "valid"), scipy.signal.convolve(a, k, "valid"))
    middle = tuple(slice(side // 2, side // 2 + length) for side, length in zip(k.shape, a.shape, strict=True))
    np.testing.assert_allclose(dl.convn(a, k, "same"), full[middle])


def test_convn_takes_a_batch_and_refuses_swapped_arguments():
    a, k = np.random.default_rng(0).random((6, 6, 4)), np.arange(9.0).reshape(3, 3)
    np.testing.assert_allclose(dl.convn(a, k, "valid")[:, :, 2], dl.convn(a[:, :, 2], k, "valid"))
    with pytest.raises(ValueError, match="image first"):
        dl.convn(k, a, "valid")


@given(*[st.integers(1, 3)] * 4)
def test_patches_go_back_into_their_image(m, n, down, across):
    image = np.arange(m * n * down * across).reshape(m * down, n * across)
    np.testing.assert_array_equal(dl.patches2im(dl.im2patches(image, m, n), m, n, image.shape), image)


def test_sigmrnd_flips_coins_and_softmax_does_not_overflow():
    assert dl.sigmrnd(np.full(10_000, np.log(3)), seed=0).mean() == pytest.approx(0.75, abs=0.02)
    np.testing.assert_array_equal(dl.softmax([[1000, 1000]]), [[0.5, 0.5]])
