import numpy as np
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, dtypes, generators, run, shapes


def draw(device, seed, number, step, shape, dtype=np.float64):
    return run(device, lambda step: ops.uniform(*ops.Noise.of(seed, number, step), shape, dtype), np.array([step]))[0]


@given(st.integers(0, 2**40), st.integers(0, 9), st.integers(0, 2**31), shapes, dtypes)
def test_every_back_end_draws_the_same_numbers(device, seed, number, step, shape, dtype):
    np.testing.assert_array_equal(
        draw(device, seed, number, step, shape, dtype), draw("numpy", seed, number, step, shape, dtype)
    )


def test_numbers_are_uniform_and_unrelated_across_seeds_draws_steps_and_places():
    streams = [draw("cpu", *name, (50_000,)) for name in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 2)]]
    assert all(u.min() >= 0 and u.max() < 1 and scipy.stats.kstest(u, "uniform").pvalue > 1e-3 for u in streams)
    correlations = np.corrcoef([*streams, np.roll(streams[0], 1)]) - np.eye(6)
    assert abs(correlations).max() < 4.5 / np.sqrt(50_000)


@given(generators, shapes, dtypes)
def test_masks_equal_the_plain_ones(device, rng, shape, dtype):
    x, u = rng.random(shape, dtype), rng.random(shape, dtype)
    assert_agrees(device, dtype, ops.exceeds, x, u)
    assert_agrees(device, dtype, ops.keep_mask, u, 0.3, 1 / 0.7)
