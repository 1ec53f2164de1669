"""What the LSTM and the GRU share: the layout of their arrays, and the order in which they visit the steps.

Within a recurrence the steps come first and the H hidden units last: (T, N, D, H). D is 1, or 2 when a second cell,
with weights of its own, reads each sequence from its end. Sequence n has lengths[n] real steps, then padding.
Over padding a cell keeps its state, and every array that has a value for each step holds 0.
"""

from collections.abc import Iterator

import numpy as np

from deeplearn.ops.dispatch import Array


def visits(lengths: Array, T: int, D: int, backward: bool = False) -> Iterator[tuple[int, int, Array]]:
    """Each (direction d, step t, which sequences are real at t), in the order of the forward or the backward pass."""
    for d in range(D):
        from_the_end = backward if d == 0 else not backward
        for t in reversed(range(T)) if from_the_end else range(T):
            yield d, t, (t < lengths)[:, None]  # (N, 1)


def zeros(like: Array, *shape: int) -> Array:
    return np.zeros_like(like, shape=shape, order="C")


def copy_or_zeros(state: Array | None, like: Array, *shape: int) -> Array:
    """A copy of a state or of its gradient, to be changed step by step. None stands for zeros."""
    return zeros(like, *shape) if state is None else state.copy()


def sigmoid(x: Array) -> Array:
    """1 / (1 + e^-x), in a form that cannot overflow."""
    return (1 + np.tanh(x / 2)) / 2


def check_weights(name: str, R: Array, blocks: int) -> None:
    D, rows, H = R.shape
    if D > 2 or rows != blocks * H:
        raise ValueError(f"{name}: R must have the shape (1 or 2 directions, {blocks} H, H), but it has {R.shape}.")
