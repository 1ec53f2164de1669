"""Attention, a block of queries at a time, so that only the weights of that block ever exist.

A part takes one head of a group of sequences, and fetches their matrices Q, K and V (see heads.py). A block's scores
are kept as S^T, with a row for each key and a lane for each query, so softmax never adds across the lanes of a vector.
Keys that no query of a block can see are left out of its products.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from deeplearn.ops.cpu.heads import TILE_REGISTERS, TILE_ROWS, Matrices, fetch, multiply, put_back, transpose_rows
from deeplearn.ops.cpu.kernel import Pointer, Workspace, kernel, optional, part_count, share
from deeplearn.ops.cpu.native import given, inner, shifted
from deeplearn.ops.cpu.vector import VECTOR_BYTES, exp, full, half_mask_of, lanes, load, register_mask_of, store, where
from deeplearn.ops.dispatch.memory import empty

GROUP_BYTES = 2**18  # of Q, K or V for a group of sequences, unless one sequence alone has more
FEWEST_TASKS = 4
NEGLIGIBLE = -60.0  # e to a lower power counts as 0, which keeps slow subnormal numbers out of the products


class _Sizes(NamedTuple):
    heads: int
    group: int  # sequences that are fetched together
    groups: int
    block: int  # queries
    spans: int  # that the queries are cut into, when there would be too few tasks otherwise
    causal: int


def _plan(q: np.ndarray, k: np.ndarray, heads: int, causal: bool, backward: bool) -> tuple[tuple, dict[str, Any]]:
    """Return the last arguments of a kernel, and the options of its launch."""
    (E, Tq, N), Tk, L = q.shape, k.shape[1], VECTOR_BYTES // q.itemsize
    D, heads = E // int(heads), int(heads)
    row, block = _padded(D, L), L if Tq <= L else max(TILE_REGISTERS * L, TILE_ROWS)
    # The extra register keeps the matrices out of each other's sets in the cache.
    of_q, of_k = (Matrices(D, T, N, row, _padded(T, TILE_ROWS) * row + L) for T in (Tq, Tk))
    group = min(N, L)
    while group > 1 and (
        group * max(Tq, Tk) * row * q.itemsize > GROUP_BYTES or heads * math.ceil(N / group) < FEWEST_TASKS
    ):
        group = math.ceil(group / 2)
    groups = math.ceil(N / group)
    spans = 1 if backward or heads * groups >= FEWEST_TASKS else min(FEWEST_TASKS, math.ceil(Tq / block))
    room = 2 * group * of_q.size + 2 * (group + 1) * of_k.size + block * (row + 2 * (Tk + TILE_ROWS))
    work = (2.5 if backward else 1) * heads * N * (_padded(Tq, block) * Tk * (row + 10) + 8 * row * (Tq + Tk)) / L
    tasks = heads * groups * spans
    sizes = _Sizes(heads, group, groups, block, spans, int(causal))
    arguments = Workspace.of(room, q.dtype), sizes, of_q, of_k
    return arguments, {"work": work, "parts": min(part_count(work), tasks)}


def _padded(count: int, unit: int) -> int:
    return count + -count % unit


@inner
def _visible(masks: tuple, n: int, queries: int, Tk: int, causal: int) -> int:
    """Return how many keys the first `queries` queries of sequence n see between them."""
    lengths, earlier = masks
    keys = min(int(lengths[n]), Tk) if given(lengths) else Tk
    if causal:
        keys = min(keys, queries + (earlier[n] if given(earlier) else 0))
    return max(keys, 0)


@inner
def _most_visible(masks: tuple, first: int, sequences: int, queries: int, Tk: int, causal: int) -> int:
    most = 0
    for n in range(first, first + sequences):
        most = max(most, _visible(masks, n, queries, Tk, causal))
    return most


@inner
def _weights(Q: Pointer, K: Pointer, spare: Pointer, W: Pointer, block: tuple, m: Matrices, s: _Sizes) -> int:
    """Write W^T for the block of queries that starts at Q, and return its rows: the keys that any of them see."""
    masks, n, top, queries = block
    keys = _visible(masks, n, top + queries, m.T, s.causal)
    transpose_rows(Q, queries, m.row, spare, s.block)
    multiply((K, m.row, np.int64(1)), spare, W, keys, m.D, s.block, np.int64(0))
    earlier = masks[1][n] if given(masks[1]) else 0
    for j in range(max(earlier + top + 1, 0), keys if s.causal else 0):
        for i in range(0, min(j - earlier - top, s.block), lanes(W)):  # the queries that come before key j
            before = min(j - earlier - top - i, lanes(W))
            store(W, j * s.block + i, -math.inf, register_mask_of((1 << before) - 1, W))
    if s.block > lanes(W):
        for i in range(0, s.block, TILE_REGISTERS * lanes(W)):
            _softmax(shifted(W, i), keys, s.block, 1 / math.sqrt(m.D), half_mask_of(-1, W))
    else:
        _softmax(W, keys, s.block, 1 / math.sqrt(m.D), register_mask_of(-1, W))
    return keys


@inner
def _softmax(W: Pointer, keys: int, width: int, scale: float, mask: Any) -> None:
    largest, added = full(-math.inf, W, mask), full(0, W, mask)
    for j in range(keys):
        score = load(W, j * width, mask)
        largest = where(score > largest, score, largest)
    largest = where(largest == -math.inf, 0, largest)
    for j in range(keys):
        power = (load(W, j * width, mask) - largest) * scale
        e = where(power < NEGLIGIBLE, 0, exp(power))
        store(W, j * width, e, mask)
        added += e
    factor = 1 / where(added < 1, 1, added)
    for j in range(keys):
        store(W, j * width, load(W, j * width, mask) * factor, mask)


def attention(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    heads: int,
    lengths: np.ndarray | None,
    causal: bool,
    earlier: np.ndarray | None,
) -> np.ndarray:
    y, (arguments, options) = empty(q.shape, q.dtype), _plan(q, k, heads, causal, backward=False)
    _attention(q, k, v, optional(lengths, np.int32), optional(earlier, np.int32), y, *arguments, **options)
    return y


@kernel
def _attention(
    part: int,
    parts: int,
    q: Pointer,
    k: Pointer,
    v: Pointer,
    lengths: Pointer,
    earlier: Pointer,
    y: Pointer,
    room: Pointer,
    s: _Sizes,
    of_q: Matrices,
    of_k: Matrices,
) -> None:
    masks, row, one, no = (lengths, earlier), of_q.row, np.int64(1), np.int64(0)
    Ks = shifted(room, s.group * of_q.size)
    Vs = shifted(Ks, s.group * of_k.size)
    spare = shifted(Vs, s.group * of_k.size)
    W = shifted(spare, s.block * row)
    first_task, end_task = share(part, parts, s.spans * s.heads * s.groups)
    for task in range(first_task, end_task):
        head, first = task // s.spans // s.groups, task // s.spans % s.groups * s.group
        start, stop = share(task % s.spans, s.spans, (of_q.T + s.block - 1) // s.block)
        start, stop, sequences = start * s.block, min(stop * s.block, of_q.T), min(s.group, of_q.N - first)
        q_at, k_at = (head * of_q.D * of_q.T + start) * of_q.N + first, head * of_k.D * of_k.T * of_k.N + first
        needed = _most_visible(masks, first, sequences, stop, of_k.T, s.causal)
        fetch(shifted(q, q_at), room, of_q, sequences, stop - start)
        fetch(shifted(k, k_at), Ks, of_k, sequences, needed)
        fetch(shifted(v, k_at), Vs, of_k, sequences, needed)
        for n in range(sequences):
            K, V = shifted(Ks, n * of_k.size), shifted(Vs, n * of_k.size)
            for top in range(start, stop, s.block):
                Q, queries = shifted(room, n * of_q.size + (top - start) * row), min(s.block, stop - top)
                keys = _weights(Q, K, spare, W, (masks, first + n, top, queries), of_k, s)
                multiply((W, one, s.block), V, Q, queries, keys, row, no)  # Y = W V takes the place of Q
        put_back(shifted(y, q_at), room, of_q, sequences, stop - start)


def attention_backward(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    dy: np.ndarray,
    heads: int,
    lengths: np.ndarray | None,
    causal: bool,
    earlier: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    dq, dk, dv = empty(q.shape, q.dtype), empty(k.shape, q.dtype), empty(k.shape, q.dtype)
    arguments, options = _plan(q, k, heads, causal, backward=True)
    _backward(q, k, v, dy, optional(lengths, np.int32), optional(earlier, np.int32), dq, dk, dv, *arguments, **options)
    return dq, dk, dv


def self_attention_backward(
    qkv: np.ndarray, dy: np.ndarray, heads: int, lengths: np.ndarray | None, causal: bool
) -> np.ndarray:
    dqkv, masks = empty(qkv.shape, qkv.dtype), (optional(lengths, np.int32), optional(None, np.int32))
    arguments, options = _plan(dy, dy, heads, causal, backward=True)
    _backward(*np.split(qkv, 3), dy, *masks, *np.split(dqkv, 3), *arguments, **options)
    return dqkv


@kernel
def _backward(
    part: int,
    parts: int,
    q: Pointer,
    k: Pointer,
    v: Pointer,
    dy: Pointer,
    lengths: Pointer,
    earlier: Pointer,
    dq: Pointer,
    dk: Pointer,
    dv: Pointer,
    room: Pointer,
    s: _Sizes,
    of_q: Matrices,
    of_k: Matrices,
) -> None:
    """dQ takes the place of Q. A sequence's dK and dV take the places of the K and V of the sequence before it."""
    masks, row, one, no = (lengths, earlier), of_q.row, np.int64(1), np.int64(0)
    dYs = shifted(room, s.group * of_q.size)
    dKs = shifted(dYs, s.group * of_q.size)
    dVs = shifted(dKs, (s.group + 1) * of_k.size)
    spare = shifted(dVs, (s.group + 1) * of_k.size)
    W = shifted(spare, s.block * row)
    dS = shifted(W, s.block * (of_k.T + TILE_ROWS))
    first_task, end_task = share(part, parts, s.heads * s.groups)
    for task in range(first_task, end_task):
        head, first = task // s.groups, task % s.groups * s.group
        q_at, k_at = head * of_q.D * of_q.T * of_q.N + first, head * of_k.D * of_k.T * of_k.N + first
        sequences = min(s.group, of_q.N - first)
        needed = _most_visible(masks, first, sequences, of_q.T, of_k.T, s.causal)
        fetch(shifted(q, q_at), room, of_q, sequences, of_q.T)
        fetch(shifted(dy, q_at), dYs, of_q, sequences, of_q.T)
        fetch(shifted(k, k_at), shifted(dKs, of_k.size), of_k, sequences, needed)
        fetch(shifted(v, k_at), shifted(dVs, of_k.size), of_k, sequences, needed)
        for n in range(sequences):
            dK, dV = shifted(dKs, n * of_k.size), shifted(dVs, n * of_k.size)
            K, V = shifted(dK, of_k.size), shifted(dV, of_k.size)
            _clear(dK, of_k.size)
            _clear(dV, of_k.size)
            for top in range(0, of_q.T, s.block):
                Q, dY = shifted(room, n * of_q.size + top * row), shifted(dYs, n * of_q.size + top * row)
                queries = min(s.block, of_q.T - top)
                keys = _weights(Q, K, spare, W, (masks, first + n, top, queries), of_k, s)
                transpose_rows(dY, queries, row, spare, s.block)
                multiply((V, row, one), spare, dS, keys, of_k.D, s.block, no)  # dW^T = V dY^T
                _softmax_backward(W, dS, keys, s.block, 1 / math.sqrt(of_k.D))
                multiply((W, s.block, one), dY, dV, keys, queries, row, one)
                multiply((dS, s.block, one), Q, dK, keys, queries, row, one)
                multiply((dS, one, s.block), K, Q, queries, keys, row, no)
        put_back(shifted(dq, q_at), room, of_q, sequences, of_q.T)
        put_back(shifted(dk, k_at), dKs, of_k, sequences, of_k.T)
        put_back(shifted(dv, k_at), dVs, of_k, sequences, of_k.T)


@inner
def _softmax_backward(W: Pointer, dS: Pointer, keys: int, width: int, scale: float) -> None:
    """Turn dW^T into scale dS^T, in place. The rest of the last tile is cleared, since it is added to dK and dV."""
    mask = register_mask_of(-1, W)
    for i in range(0, width, lanes(W)):
        mean = full(0, W, mask)
        for j in range(keys):
            mean += load(W, j * width + i, mask) * load(dS, j * width + i, mask)
        for j in range(keys):
            at = j * width + i
            store(dS, at, scale * load(W, at, mask) * (load(dS, at, mask) - mean), mask)
    _clear(shifted(W, keys * width), -keys % TILE_ROWS * width)
    _clear(shifted(dS, keys * width), -keys % TILE_ROWS * width)


@inner
def _clear(x: Pointer, count: int) -> None:
    for i in range(count):
        x[i] = 0


def write_steps(cache: np.ndarray, x: np.ndarray, earlier: np.ndarray) -> None:
    if not cache.flags.aligned:
        raise ValueError("write_steps: the cache's numbers are not aligned in memory.")
    _write_steps(cache, x, earlier, *x.shape, cache.shape[1], work=4 * x.size, changes=[cache])


@kernel
def _write_steps(
    part: int, parts: int, cache: Pointer, x: Pointer, earlier: Pointer, E: int, T: int, N: int, Tk: int
) -> None:
    top, bottom = share(part, parts, E)
    for e in range(top, bottom):
        for t in range(T):
            for n in range(N):
                if 0 <= earlier[n] + t < Tk:
                    cache[(e * Tk + earlier[n] + t) * N + n] = x[(e * T + t) * N + n]
