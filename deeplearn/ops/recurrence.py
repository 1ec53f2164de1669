"""What the RNN, LSTM and GRU share: the layout of their arrays, and the handling of directions and padding.

Within a recurrence the time steps come first and the H hidden units last: (T, N, D, H). D is the number of directions.
It is 2 in a bidirectional layer, where a second cell with its own weights reads each sequence from its end.
Sequence n has lengths[n] real steps, then padding. Every result that has a value for each step is 0 over the padding.
"""

import numpy as np

from deeplearn.ops.dispatch import Array


def reorder(x: Array, lengths: Array) -> Array:
    """Return x with each sequence reversed in the second direction, and with zeros over the padding.

    After this, one loop from t = 0 serves both directions. A second call restores the order.

    >>> x = np.array([[1, 1], [2, 2], [9, 9]]).reshape(3, 1, 2, 1)
    >>> reorder(x, lengths=np.array([2]))[:, 0, :, 0].T
    array([[1, 2, 0],
           [2, 1, 0]])
    """
    T, N, D, _ = x.shape
    t, n = np.arange(T, like=lengths)[:, None], np.arange(N, like=lengths)
    is_real = t < lengths  # (T, N)
    reordered = x.copy()
    if D == 2:
        mirrored_t = np.where(is_real, np.minimum(lengths, T) - 1 - t, t)
        reordered[:, :, 1] = x[mirrored_t, n, 1]
    return np.where(is_real[:, :, None, None], reordered, 0)


def initial_state(state: Array | None, x: Array, H: int) -> Array:
    """Return the given state, or zeros of shape (N, D, H) to suit x (T, N, D, ...)."""
    return np.zeros_like(x, shape=(*x.shape[1:3], H), order="C") if state is None else state


def final_state(states: list[Array], lengths: Array) -> Array:
    """Return each sequence's state after its last real step. `states` starts with the initial state."""
    n = np.arange(len(lengths), like=lengths)
    return np.stack(states)[np.clip(lengths, 0, len(states) - 1), n]


def output_gradient(dy: Array | None, dh_last: Array | None, like: Array, lengths: Array) -> Array:
    """Return the next layer's gradient for each step's h, reordered. dh_last is added at the last real step."""
    dy = np.zeros_like(like) if dy is None else reorder(dy, lengths)
    if dh_last is None:
        return dy
    T = len(dy)
    is_last = np.arange(T, like=lengths)[:, None] == np.minimum(lengths, T) - 1  # (T, N)
    return dy + np.where(is_last[:, :, None, None], dh_last, 0)


def initial_gradient(d: Array, d_last: Array | None, lengths: Array) -> Array:
    """Return d, which has come back through all the steps. A sequence without steps passes d_last straight back."""
    return d if d_last is None else np.where(lengths[:, None, None] > 0, d, d_last)


def matvec(R: Array, h: Array) -> Array:
    """Return the product R h for each sequence and direction. (D, rows, H) and (N, D, H) -> (N, D, rows)."""
    return (R @ h.transpose(1, 2, 0)).transpose(2, 0, 1)


def sigmoid(x: Array) -> Array:
    """Return 1 / (1 + e^-x), computed in a form that cannot overflow."""
    return (1 + np.tanh(x / 2)) / 2


def check_weights(name: str, R: Array, blocks: int) -> None:
    D, rows, H = R.shape
    if D > 2 or rows != blocks * H:
        raise ValueError(f"{name}: R must have the shape (1 or 2 directions, {blocks} H, H), but it has {R.shape}.")
