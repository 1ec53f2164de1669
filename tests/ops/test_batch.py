import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, batch_sizes, dtypes, generators, layouts, normal, run

sample_shapes = st.sampled_from([(), (1,), (10,), (28, 28), (5, 7, 3), (300,)])


def rows_from(order, start, size):
    return ops.Rows.of(order)._replace(start=ops.to_device(np.array([start])), size=size)


def draw_data(rng, shape, stored, layout):
    data = normal(rng, shape, np.float32 if stored == np.float32 else np.float64, layout)
    return (abs(data) * 50).astype(stored) if stored in (np.uint8, np.int32) else data


@pytest.mark.parametrize("stored", [np.uint8, np.float32, np.float64])
@given(rng=generators, shape=sample_shapes, N=batch_sizes, dtype=dtypes, layout=layouts, data=st.data())
def test_take_equals_plain(device, stored, rng, shape, N, dtype, layout, data):
    order, axes = rng.integers(0, 20, N + 3), data.draw(st.permutations(range(1, 1 + len(shape))))
    samples = draw_data(rng, (20, *shape), stored, layout)
    assert_agrees(device, dtype, lambda x: ops.take(x.transpose(0, *axes), rows_from(order, 2, N), dtype), samples)


def test_a_large_batch_of_a_table_is_gathered_correctly(device):
    rng = np.random.default_rng(0)
    order = rng.integers(0, 50, 777)
    assert_agrees(device, np.float32, lambda x: ops.take(x, ops.Rows.of(order), np.float32), normal(rng, (50, 201)))


def test_labels_stay_whole_numbers(device):
    [labels] = run(
        device, lambda x: ops.take(x, ops.Rows.of([2, 0] * 400), np.int32), np.array([2**31 - 1, 5, -1], np.int32)
    )
    assert labels.dtype == np.int32 and labels.tolist() == [-1, 2**31 - 1] * 400


def test_a_kernel_stays_within_the_data_whatever_the_order_holds():
    data = normal(np.random.default_rng(0), (3, 40))
    assert np.isfinite(ops.take(data, rows_from([10**9, -5, 1], 2, 3), np.float64)).all()
    assert np.isfinite(ops.take(data, rows_from([10**9, -5, 1], 0, 3), np.float64)).all()


def test_a_tally_fills_the_next_line_and_moves_the_clock(device):
    def tally(log, clock, values):
        ops.tally(log, clock, [values[0, ...], values[1, ...]], 50)
        return log, clock

    log, clock = run(device, tally, np.zeros((3, 2)), np.array([7, 100, 1]), np.array([0.5, 0.25], np.float32))
    assert (log.tolist(), clock.tolist()) == ([[0, 0], [0.5, 0.25], [0, 0]], [8, 150, 2])


def draw_maps(rng, N, dtype):
    return (np.eye(2, 3)[:, :, None] + rng.uniform(-1, 1, (2, 3, N)) * [[0.5], [0.5], [4]]).astype(dtype)


@pytest.mark.parametrize("stored", [np.uint8, np.float32])
@given(rng=generators, C=st.integers(1, 4), H=st.integers(1, 12), W=st.integers(1, 12), N=batch_sizes, dtype=dtypes)
def test_warp_equals_plain(device, stored, rng, C, H, W, N, dtype):
    order, data = rng.integers(0, 5, N), draw_data(rng, (5, H, W, C), stored, "C")

    def warp(data, maps, fill):
        return ops.warp(data.transpose(0, 3, 1, 2), ops.Rows.of(order), maps, fill)

    assert_agrees(device, dtype, warp, data, draw_maps(rng, N, dtype), rng.random(C, dtype))


def test_warp_is_bilinear_interpolation(device):
    rng = np.random.default_rng(0)
    image, maps = rng.random((9, 11)), draw_maps(rng, 1, np.float64)
    [warped] = run(
        device,
        lambda x, maps, fill: ops.warp(x, ops.Rows.of([0]), maps, fill),
        image[None, None],
        maps,
        np.array([0.5]),
    )
    expected = scipy.ndimage.affine_transform(image, maps[:, :, 0], order=1, mode="grid-constant", cval=0.5)
    np.testing.assert_allclose(warped[0, :, :, 0], expected)
