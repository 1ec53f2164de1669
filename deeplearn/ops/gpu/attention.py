"""Attention by the kernels in attention.cu."""

import math
from typing import Any

from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.elementwise import contiguous
from deeplearn.ops.gpu.kernel import Kernels, empty
from deeplearn.ops.gpu.sizes import ceil_div

THREADS = 64  # few, since a thread holds several vectors of a head in its registers


def attention(
    q: Array, k: Array, v: Array, heads: int, lengths: Array | None, causal: bool, earlier: Array | None
) -> Array:
    y = empty(q.shape, q.dtype)
    _run("attention", list(map(contiguous, (q, k, v, lengths, earlier))), [y], heads, causal)
    return y


def attention_backward(
    q: Array, k: Array, v: Array, dy: Array, heads: int, lengths: Array | None, causal: bool, earlier: Array | None
) -> tuple[Array, Array, Array]:
    dq, dk, dv = (empty(x.shape, x.dtype) for x in (q, k, v))
    _backward([q, k, v, dy, lengths, earlier], [dq, dk, dv], heads, causal)
    return dq, dk, dv


def self_attention_backward(qkv: Array, dy: Array, heads: int, lengths: Array | None, causal: bool) -> Array:
    dqkv, E = empty(qkv.shape, qkv.dtype), len(dy)
    inputs, results = ([x[:E], x[E : 2 * E], x[2 * E :]] for x in (qkv, dqkv))
    _backward([*inputs, dy, lengths, None], results, heads, causal)
    return dqkv


def write_steps(cache: Array, x: Array, earlier: Array) -> None:
    (E, T, N), reads = x.shape, (contiguous(x), contiguous(earlier))
    kernels = Kernels("attention.cu", x.dtype, D=1, THREADS=THREADS)
    kernels.launch("write_steps", ceil_div(x.size, THREADS), THREADS, reads, (cache,), (E, T, cache.shape[1], N))


def _backward(inputs: list[Any], results: list[Array], heads: int, causal: bool) -> None:
    reads, (dq, dk, dv) = list(map(contiguous, inputs)), results
    notes = empty((3, int(heads), *dq.shape[1:]), dq.dtype)
    _run("query_gradients", reads, [dq, notes], heads, causal)
    _run("key_gradients", [*reads, notes], [dk, dv], heads, causal)


def _run(name: str, reads: list[Any], writes: list[Array], heads: int, causal: bool) -> None:
    """Start a thread for each head, step and sequence of the first result."""
    (E, Tq, N), Tk = reads[0].shape, reads[1].shape[1]
    D = E // int(heads)
    kernels = Kernels("attention.cu", reads[0].dtype, D=D, THREADS=THREADS)
    numbers = int(heads), Tq, Tk, N, int(bool(causal)), 1 / math.sqrt(D)
    kernels.launch(name, ceil_div(writes[0].size // D, THREADS), THREADS, reads, writes, numbers)
