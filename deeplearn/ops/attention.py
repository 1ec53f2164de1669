"""Multi-head scaled dot-product attention, for Tq queries and Tk keys and values of E numbers each.

Head h owns the D = E / heads rows from h D on. For one head of one sequence, with a row of Q, K and V for each step:

    S = Q K^T / sqrt(D)        the scores, (Tq, Tk)
    W = softmax of each row of S        the weights
    Y = W V

    dV = W^T dY        dW = dY V^T        dS = W * (dW - the sum of W * dW along the row)
    dQ = dS K / sqrt(D)        dK = dS^T Q / sqrt(D)

A masked score is minus infinity, so its weight is 0. A query whose keys are all masked gives 0. There are two masks:

    padding    sequence n has lengths[n] real keys, and the rest are masked
    causal     query i sees only the keys j <= earlier[n] + i

`earlier` counts the steps that came before the first query, whose keys lie in a key-value cache. None means 0.
The backward pass computes W again, so nothing of the size Tq x Tk has to be kept.

Source: Vaswani et al. (2017), "Attention Is All You Need", section 3.2.
"""

import math

import numpy as np

from deeplearn import checks
from deeplearn.ops.dispatch import Array, operation

_AXES = {"q": "E Tq N", "k": "E Tk N", "lengths": "int32: N", "earlier": "int32: N"}


def _check_heads(width: int, heads: int) -> None:
    checks.whole_number("heads", heads)
    if width % heads:
        raise ValueError(f"{heads} heads cannot share a width of {width} equally. Choose a number that divides it.")


@operation(lambda q, k, heads, *masks: _check_heads(len(q), heads), **_AXES)
def attention_scores(
    q: Array, k: Array, heads: int, lengths: Array | None = None, causal: bool = False, earlier: Array | None = None
) -> Array:
    """Return S as (heads, Tq, Tk, N), with minus infinity where a key is masked."""
    Q, K = _split_heads(q, heads), _split_heads(_without_padding(k, lengths), heads)
    S = Q @ K.swapaxes(2, 3) / math.sqrt(len(q) // heads)  # (heads, N, Tq, Tk)
    i, j = np.arange(q.shape[1], like=q)[:, None], np.arange(k.shape[1], like=q)
    if lengths is not None:
        S = np.where(j < lengths[:, None, None], S, -np.inf)
    if causal:
        S = np.where(j <= (i if earlier is None else earlier[:, None, None] + i), S, -np.inf)
    return S.transpose(0, 2, 3, 1)


@operation(lambda q, k, heads, *masks: _check_heads(len(q), heads), **_AXES)
def attention_weights(
    q: Array, k: Array, heads: int, lengths: Array | None = None, causal: bool = False, earlier: Array | None = None
) -> Array:
    """Return W as (heads, Tq, Tk, N).

    >>> ones = np.ones((1, 2, 1))
    >>> attention_weights(ones, ones, heads=1, causal=True)[0, :, :, 0]
    array([[1. , 0. ],
           [0.5, 0.5]])
    """
    S = attention_scores(q, k, heads, lengths, causal, earlier)
    largest = S.max(axis=2, keepdims=True)
    e = np.exp(S - np.where(largest == -np.inf, 0, largest))
    return e / np.maximum(e.sum(axis=2, keepdims=True), 1)  # a sum is below 1 only if all the keys are masked


@operation(lambda q, k, v, heads, *masks: _check_heads(len(q), heads), v="E Tk N", **_AXES)
def attention(
    q: Array,
    k: Array,
    v: Array,
    heads: int,
    lengths: Array | None = None,
    causal: bool = False,
    earlier: Array | None = None,
) -> Array:
    """
    >>> ones, v = np.ones((1, 2, 1)), np.array([[[10.0], [20.0]]])
    >>> attention(ones, ones, v, heads=1, causal=True).ravel()
    array([10., 15.])
    """
    W = attention_weights(q, k, heads, lengths, causal, earlier).transpose(0, 3, 1, 2)  # (heads, N, Tq, Tk)
    V = _split_heads(_without_padding(v, lengths), heads)
    return _join_heads(W @ V)  # (E, Tq, N)


@operation(lambda q, k, v, dy, heads, *masks: _check_heads(len(q), heads), v="E Tk N", dy="E Tq N", **_AXES)
def attention_backward(
    q: Array,
    k: Array,
    v: Array,
    dy: Array,
    heads: int,
    lengths: Array | None = None,
    causal: bool = False,
    earlier: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Return dq, dk and dv."""
    W = attention_weights(q, k, heads, lengths, causal, earlier).transpose(0, 3, 1, 2)  # (heads, N, Tq, Tk)
    k, v = _without_padding(k, lengths), _without_padding(v, lengths)
    Q, K, V, dY = (_split_heads(x, heads) for x in (q, k, v, dy))
    dV = W.swapaxes(2, 3) @ dY
    dW = dY @ V.swapaxes(2, 3)
    dS = W * (dW - (W * dW).sum(axis=3, keepdims=True))
    dQ = dS @ K / math.sqrt(len(q) // heads)
    dK = dS.swapaxes(2, 3) @ Q / math.sqrt(len(q) // heads)
    return _join_heads(dQ), _join_heads(dK), _join_heads(dV)


def _check_stacked(qkv: Array, dy: Array, heads: int, lengths: Array | None, causal: bool) -> None:
    if len(qkv) != 3 * len(dy):
        raise ValueError(f"qkv must have three times the {len(dy)} rows of dy, but it has {len(qkv)}.")
    _check_heads(len(dy), heads)


@operation(_check_stacked, qkv="R T N", dy="E T N", lengths="int32: N")
def self_attention_backward(
    qkv: Array, dy: Array, heads: int, lengths: Array | None = None, causal: bool = False
) -> Array:
    """`attention_backward` for q, k and v stacked as (3 E, T, N) by one projection. It stacks its result too."""
    q, k, v = np.split(qkv, 3)
    return np.concatenate(attention_backward(q, k, v, dy, heads, lengths, causal))


def _check_cache(cache: Array, x: Array, earlier: Array) -> None:
    if not cache.flags.c_contiguous or not getattr(cache.flags, "writeable", True):
        raise ValueError("write_steps: the cache must be a writable array in C order. Copy it with ops.copy.")


@operation(_check_cache, cache="E Tk N", x="E T N", earlier="int32: N")
def write_steps(cache: Array, x: Array, earlier: Array) -> None:
    """Put new keys or values into a key-value cache, in place, after the earlier[n] steps that sequence n has there.

    Steps that fall outside the cache are left out.
    """
    places = earlier + np.arange(x.shape[1], like=earlier)[:, None]  # (T, N)
    t, n = np.nonzero((places >= 0) & (places < cache.shape[1]))
    cache[:, places[t, n], n] = x[:, t, n]


def _without_padding(x: Array, lengths: Array | None) -> Array:
    """Set the padding to 0, since a huge number there could overflow before its weight of 0 removes it."""
    return x if lengths is None else np.where(np.arange(x.shape[1], like=x)[:, None] < lengths, x, 0)


def _split_heads(x: Array, heads: int) -> Array:
    return x.reshape(heads, -1, *x.shape[1:]).transpose(0, 3, 2, 1).copy()  # (heads, N, T, D)


def _join_heads(X: Array) -> Array:
    _, N, T, _ = X.shape
    return X.transpose(0, 3, 2, 1).copy().reshape(-1, T, N)  # (E, T, N)
