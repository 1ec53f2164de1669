"""The plain RNN, with its loop over time inside the kernel. recurrence.py says how the work is divided."""

import numpy as np

from deeplearn.ops.cpu.activation import tanh
from deeplearn.ops.cpu.kernel import Pointer, kernel, optional
from deeplearn.ops.cpu.native import given, scratch
from deeplearn.ops.cpu.recurrence import (
    Plan,
    add_at,
    clear_row,
    clear_sums,
    count_active,
    flush_to_zero,
    forward_weights,
    gather_states,
    longest_first,
    own_rows,
    panels,
    places,
    product,
    recurrent_sums,
    scatter_states,
    step_of,
    sum_over_sequences,
)
from deeplearn.ops.cpu.vector import COLUMNS, first, lanes, load, store
from deeplearn.ops.dispatch.memory import empty


def rnn(
    z: np.ndarray, R: np.ndarray, b: np.ndarray, lengths: np.ndarray, h0: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    p, dtype = Plan.of(z, R), z.dtype
    results = tuple(empty(shape, dtype) for shape in (z.shape, z.shape, z.shape[1:]))
    inputs = z, forward_weights(R, p), b, lengths, optional(h0, dtype)
    _forward(*inputs, *results, p.workspace(1, dtype), p.workspace(1, dtype), p, **p.launch())
    return results


@kernel
def _forward(
    part: int,
    parts: int,
    z: Pointer,
    R: Pointer,
    b: Pointer,
    lengths: Pointer,
    h0: Pointer,
    hs: Pointer,
    hs_before: Pointer,
    h_last: Pointer,
    h_space: Pointer,
    q_space: Pointer,
    p: Plan,
) -> None:
    H, d, sequences = p.H, part % p.D, scratch(0)
    count = longest_first(part, p, lengths, sequences)
    h_now, q = own_rows(h_space, part, p, 1), own_rows(q_space, part, p, 1)
    gather_states(h_now, h0, sequences, count, d, p)

    for visit in range(p.T):
        t = step_of(visit, p, d == 1)
        real = count_active(t, lengths, sequences, count)
        recurrent_sums(h_now, real, R, d, p, q, t)
        for row in range(count):
            _, step = places(t, sequences[row], d, p)
            if row >= real:
                clear_row(hs, step, H)
                clear_row(hs_before, step, H)
                continue
            for j in range(0, H, COLUMNS * lanes(z)):
                mask = first(H - j, z)
                h = tanh(load(z, step + j, mask) + load(b, d * H + j, mask) + load(q, row * H + j, mask))
                store(hs_before, step + j, load(h_now, row * H + j, mask), mask)
                store(hs, step + j, h, mask)
                store(h_now, row * H + j, h, mask)

    scatter_states(h_last, h_now, sequences, count, d, p)


def rnn_backward(
    hs: np.ndarray, R: np.ndarray, lengths: np.ndarray, dy: np.ndarray | None, dh_last: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    p, dtype = Plan.of(hs, R), hs.dtype
    dz, db, dh0 = empty(hs.shape, dtype), empty(hs.shape[1:], dtype), empty(hs.shape[1:], dtype)
    inputs = hs, panels(R), lengths, optional(dy, dtype), optional(dh_last, dtype)
    _backward(*inputs, dz, db, dh0, p.workspace(1, dtype), p.workspace(1, dtype), p, **p.launch())
    return dz, sum_over_sequences(db), dh0


@kernel
def _backward(
    part: int,
    parts: int,
    hs: Pointer,
    R: Pointer,
    lengths: Pointer,
    dy: Pointer,
    dh_last: Pointer,
    dz: Pointer,
    db: Pointer,
    dh0: Pointer,
    dh_space: Pointer,
    da_space: Pointer,
    p: Plan,
) -> None:
    H, d, sequences = p.H, part % p.D, scratch(0)
    count = longest_first(part, p, lengths, sequences)
    dh_now, da_now = own_rows(dh_space, part, p, 1), own_rows(da_space, part, p, 1)
    gather_states(dh_now, dh_last, sequences, count, d, p)
    clear_sums(db, sequences, count, d, p)

    for visit in range(p.T):
        t = step_of(visit, p, d == 0)
        real = count_active(t, lengths, sequences, count)
        for row in range(count):
            state, step = places(t, sequences[row], d, p)
            if row >= real:
                clear_row(dz, step, H)
                continue
            for j in range(0, H, COLUMNS * lanes(dz)):
                mask = first(H - j, dz)
                h, dh = load(hs, step + j, mask), flush_to_zero(load(dh_now, row * H + j, mask))
                if given(dy):
                    dh += load(dy, step + j, mask)
                da = dh * (1 - h * h)
                store(dz, step + j, da, mask)
                store(da_now, row * H + j, da, mask)
                add_at(db, state + j, da, mask)
        product(da_now, real, H, R, d, H, dh_now, t, p)

    scatter_states(dh0, dh_now, sequences, count, d, p)
