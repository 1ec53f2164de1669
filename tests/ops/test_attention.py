import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deeplearn import ops
from tests.ops.support import (
    assert_agrees,
    assert_close,
    assert_gradient,
    batch_sizes,
    dtypes,
    generators,
    layouts,
    normal,
    run,
    traced_memory,
)

heads = st.integers(1, 5)
head_widths = st.sampled_from([1, 3, 8, 16, 17, 40])
steps = st.sampled_from([1, 2, 7, 8, 16, 17, 33, 70])
few = st.integers(1, 4)


def counts(rng, N, most, given=True):
    return rng.integers(most + 1, size=N).astype(np.int32) if given else None


@settings(max_examples=80)
@given(generators, heads, head_widths, steps, steps, batch_sizes, dtypes, layouts, st.tuples(*[st.booleans()] * 3))
def test_fast_equals_plain(device, rng, heads, D, Tq, Tk, N, dtype, layout, options):
    q, dy, k, v = (normal(rng, (heads * D, T, N), dtype, layout) for T in (Tq, Tq, Tk, Tk))
    masks = counts(rng, N, Tk, options[0]), options[1], counts(rng, N, Tk, options[2])
    assert_agrees(device, dtype, ops.attention, q, k, v, heads, *masks)
    assert_agrees(device, dtype, ops.attention_backward, q, k, v, dy, heads, *masks)


@given(generators, heads, head_widths, steps, batch_sizes, dtypes, layouts, st.booleans(), st.booleans())
def test_fast_equals_plain_for_stacked_projections(device, rng, heads, D, T, N, dtype, layout, ragged, causal):
    qkv, dy = normal(rng, (3 * heads * D, T, N), dtype, layout), normal(rng, (heads * D, T, N), dtype, layout)
    assert_agrees(device, dtype, ops.self_attention_backward, qkv, dy, heads, counts(rng, N, T, ragged), causal)


@pytest.mark.parametrize(("heads", "D", "T", "N"), [(1, 24, 300, 1), (4, 64, 150, 9)])
def test_fast_equals_plain_on_long_sequences(device, heads, D, T, N):
    rng = np.random.default_rng(0)
    q, k, v, dy = (normal(rng, (heads * D, T, N), np.float32) for _ in range(4))
    assert_agrees(device, np.float32, ops.attention, q, k, v, heads, None, True)
    assert_agrees(device, np.float32, ops.attention_backward, q, k, v, dy, heads, None, True)


@given(generators, few, few, few, few, few, st.booleans())
def test_gradients_match_finite_differences(rng, heads, D, Tq, Tk, N, causal):
    q, dy, k, v = (normal(rng, (heads * D, T, N)) for T in (Tq, Tq, Tk, Tk))
    rest = heads, counts(rng, N, Tk), causal, counts(rng, N, Tk)
    with ops.using("numpy"):
        dq, dk, dv = ops.attention_backward(q, k, v, dy, *rest)
        assert_gradient(dq, lambda q: ops.attention(q, k, v, *rest), q, dy, rng)
        assert_gradient(dk, lambda k: ops.attention(q, k, v, *rest), k, dy, rng)
        assert_gradient(dv, lambda v: ops.attention(q, k, v, *rest), v, dy, rng)


@given(generators, few, few, steps, steps, few, st.booleans())
def test_each_head_is_the_softmax_of_its_own_scaled_dot_products(rng, heads, D, Tq, Tk, N, causal):
    q, k, v = (normal(rng, (heads * D, T, N)) for T in (Tq, Tk, Tk))
    h, i, n = rng.integers([heads, Tq, N])
    rows, seen = slice(h * D, (h + 1) * D), min(i + 1, Tk) if causal else Tk
    e = np.exp(q[rows, i, n] @ k[rows, :seen, n] / np.sqrt(D))
    [W], [y] = (
        run("numpy", ops.attention_weights, q, k, heads, None, causal),
        run("numpy", ops.attention, q, k, v, heads, None, causal),
    )
    assert_close(W[h, i, :, n], np.pad(e / e.sum(), (0, Tk - seen)), np.float64)
    assert_close(y[rows, i, n], v[rows, :seen, n] @ e / e.sum(), np.float64)


@given(generators, heads, steps, steps, batch_sizes, dtypes, st.booleans())
def test_padded_keys_change_nothing(device, rng, heads, Tq, Tk, N, dtype, causal):
    q, dy, k, v = (normal(rng, (3 * heads, T, N), dtype) for T in (Tq, Tq, Tk, Tk))
    lengths = counts(rng, N, Tk)
    padding = np.arange(Tk)[:, None] >= lengths

    def results(k, v):
        [y] = run(device, ops.attention, q, k, v, heads, lengths, causal)
        return y, *run(device, ops.attention_backward, q, k, v, dy, heads, lengths, causal)

    y, _, dk, dv = expected = results(k, v)
    huge = np.finfo(dtype).max
    for found, wanted in zip(results(np.where(padding, huge, k), np.where(padding, -huge, v)), expected, strict=True):
        assert np.array_equal(found, wanted)
    assert not dk[:, padding].any() and not dv[:, padding].any() and not y[:, :, lengths == 0].any()


def test_large_scores_do_not_overflow(device):
    q, k, v = np.float32([[[1e15]]]), np.float32([[[1e15], [-1e15], [1e15]]]), np.float32([[[1], [10], [3]]])
    assert run(device, ops.attention, q, k, v, 1)[0].item() == 2


@given(generators, heads, steps, few, few, dtypes)
def test_decoding_with_a_cache_equals_the_whole_sequence(device, rng, heads, T, N, at_a_time, dtype):
    q, k, v = (normal(rng, (2 * heads, T, N), dtype) for _ in range(3))
    [whole] = run("numpy", ops.attention, q, k, v, heads, None, True)
    with ops.using(device):
        keys, values = (ops.to_device(np.zeros((2 * heads, T + 3, N), dtype)) for _ in range(2))
        for t in range(0, T, at_a_time):
            earlier = ops.to_device(np.full(N, t, np.int32))
            new_q, new_k, new_v = (ops.to_device(x[:, t : t + at_a_time]) for x in (q, k, v))
            ops.write_steps(keys, new_k, earlier)
            ops.write_steps(values, new_v, earlier)
            y = ops.attention(new_q, keys, values, heads, None, True, earlier)
            assert_close(ops.to_numpy(y), whole[:, t : t + at_a_time], dtype)


def test_each_sequence_is_written_at_its_own_place_and_within_the_cache(device):
    with ops.using(device):
        cache, x = ops.to_device(np.zeros((1, 3, 3))), ops.to_device(np.array([[[1.0] * 3, [2.0] * 3]]))
        ops.write_steps(cache, x, ops.to_device(np.int32([1, 2, -1])))
        assert ops.to_numpy(cache)[0].T.tolist() == [[0, 1, 2], [0, 0, 1], [2, 0, 0]]


def test_memory_grows_linearly_with_the_length():
    def peak(T):
        x = np.ones((16, T, 1), np.float32)
        with ops.using("cpu"), traced_memory():
            ops.attention(x, x, x, 2, None, True)
            return tracemalloc.get_traced_memory()[1]

    peak(8)  # compile first
    assert peak(8192) < 5 * peak(2048)


def test_bad_arguments_are_refused():
    x = np.ones((6, 2, 1))
    with pytest.raises(ValueError, match="4 heads cannot share a width of 6"):
        ops.attention(x, x, x, 4)
    with pytest.raises(ValueError, match=r"must have the shape \(E, Tk, N\), but v is \(6, 1, 1\)"):
        ops.attention(x, x, x[:, :1], 2)
    with pytest.raises(ValueError, match="three times the 6 rows"):
        ops.self_attention_backward(x, x, 2)
    with pytest.raises(ValueError, match="writable array in C order"):
        ops.write_steps(x[::2], x[:3], np.int32([0]))
