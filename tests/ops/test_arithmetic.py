import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import assert_agrees, assert_gradient, dtypes, generators, layouts, normal, run, shapes


@given(generators, shapes, dtypes, layouts, layouts)
def test_fast_equals_plain(device, rng, shape, dtype, layout, other_layout):
    a, b = normal(rng, shape, dtype, layout), normal(rng, shape, dtype, other_layout)
    assert_agrees(device, dtype, ops.combine, a, 0.3, b, -2)
    assert_agrees(device, dtype, ops.combine, a, 0.3)
    assert_agrees(device, dtype, ops.multiply, a, b)
    assert_agrees(device, dtype, ops.row_sums, a, 0.5)
    assert_agrees(device, dtype, lambda a, b: ops.concatenate(a, (b[:1], b)), a, b)


def test_the_named_special_cases_compute_what_they_say(device):
    def special_cases(a, b):
        return (
            ops.subtract(a, b),
            ops.scale(a, 3),
            ops.add_scaled(a, 3, b),
            ops.moving_average(a, b, 0.1),
            ops.row_means(a),
        )

    a, b = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
    wanted = a - b, 3 * a, a + 3 * b, 0.9 * a + 0.1 * b, a.mean(axis=(1, 2))
    for result, expected in zip(run(device, special_cases, a, b), wanted, strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-12)


@settings(max_examples=60)
@given(generators, shapes, dtypes, layouts, st.data())
def test_any_view_is_copied(device, rng, shape, dtype, layout, data):
    x, axes = normal(rng, shape, dtype, layout), data.draw(st.permutations(range(len(shape))))
    [y] = run(device, lambda x: ops.copy(x.transpose(axes)), x)
    np.testing.assert_array_equal(y, x.transpose(axes))
    assert y.flags.c_contiguous


@given(generators, shapes, dtypes, st.integers(1, 3), st.booleans())
def test_assigning_to_a_view_changes_only_that_view(device, rng, shape, dtype, step, broadcast):
    def write(whole, source):
        target = whole[..., ::step]
        ops.assign(
            target, np.broadcast_to(source[:1, ...], source.shape)[..., ::step] if broadcast else source[..., ::step]
        )
        return whole

    whole, source = normal(rng, shape, dtype), normal(rng, shape, dtype, "F")
    np.testing.assert_array_equal(run(device, write, whole.copy(), source), run("numpy", write, whole.copy(), source))


def test_numbers_at_misaligned_addresses_are_read_correctly():
    records = np.zeros(20, [("flag", np.uint8), ("value", np.float32)])
    records["value"] = np.arange(20)
    np.testing.assert_array_equal(ops.combine(records["value"], 2), 2 * np.arange(20))


def test_single_numbers_are_arrays_too():
    assert ops.add(np.float32(2), np.array(3, np.float32)) == 5


@given(generators, st.integers(1, 40), st.integers(1, 17), st.integers(1, 5), st.integers(1, 5), dtypes)
def test_every_few_columns_of_few_samples_can_be_assigned(device, rng, columns, N, to_step, of_step, dtype):
    def write(whole, source):
        ops.assign(whole[:, :, 1::to_step][:, :, :columns], source[:, :, ::of_step])
        return whole

    whole, source = (
        normal(rng, (2, 3, columns * to_step + 1, N), dtype),
        normal(rng, (2, 3, columns * of_step, N), dtype),
    )
    np.testing.assert_array_equal(run(device, write, whole.copy(), source), run("numpy", write, whole.copy(), source))


@given(generators, shapes, dtypes, layouts, st.integers(0, 3), st.integers(0, 3))
def test_padding_channels_is_the_adjoint_of_slicing(device, rng, shape, dtype, layout, before, after):
    dy = normal(rng, shape, dtype, layout)
    [dx] = assert_agrees(device, dtype, ops.pad_channels, dy, before, after)
    assert_gradient(dx, lambda x: x[before : len(x) - after], normal(rng, dx.shape), dy, rng)
