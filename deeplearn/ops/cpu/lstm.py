"""The LSTM, with its loop over time inside the kernel. recurrence.py says how the work is divided."""

import numpy as np

from deeplearn.ops.cpu.activation import sigmoid, tanh
from deeplearn.ops.cpu.kernel import Pointer, kernel, optional
from deeplearn.ops.cpu.native import given, scratch
from deeplearn.ops.cpu.recurrence import (
    Plan,
    add_at,
    clear_row,
    clear_sums,
    copy_row,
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
from deeplearn.ops.cpu.streaming import prefetch_ahead
from deeplearn.ops.cpu.vector import COLUMNS, first, full, lanes, load, store
from deeplearn.ops.dispatch.memory import empty


def lstm(
    z: np.ndarray, R: np.ndarray, b: np.ndarray, lengths: np.ndarray, h0: np.ndarray | None, c0: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    p, dtype = Plan.of(z, R), z.dtype
    each_step, final = (p.T, p.N, p.D, p.H), (p.N, p.D, p.H)
    results = tuple(empty(shape, dtype) for shape in (each_step, each_step, z.shape, each_step, final, final))
    inputs = z, forward_weights(R, p), b, lengths, optional(h0, dtype), optional(c0, dtype)
    _forward(*inputs, *results, p.workspace(1, dtype), p.workspace(4, dtype), p, **p.launch())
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
    c0: Pointer,
    hs: Pointer,
    hs_before: Pointer,
    gates: Pointer,
    cs: Pointer,
    h_last: Pointer,
    c_now: Pointer,
    h_space: Pointer,
    q_space: Pointer,
    p: Plan,
) -> None:
    H, d, sequences = p.H, part % p.D, scratch(0)
    count = longest_first(part, p, lengths, sequences)
    h_now, q = own_rows(h_space, part, p, 1), own_rows(q_space, part, p, 4)
    gather_states(h_now, h0, sequences, count, d, p)
    for row in range(count):
        state, _ = places(0, sequences[row], d, p)
        copy_row(c_now, state, c0, state, H)

    for visit in range(p.T):
        t = step_of(visit, p, d == 1)
        real = count_active(t, lengths, sequences, count)
        recurrent_sums(h_now, real, R, d, p, q, t)
        for row in range(count):
            state, step = places(t, sequences[row], d, p)
            if row >= real:
                for kept in (hs, hs_before, cs):
                    clear_row(kept, step, H)
                clear_row(gates, 4 * step, 4 * H)
                continue
            for j in range(0, H, COLUMNS * lanes(z)):
                mask = first(H - j, z)
                for block in range(4):
                    k = block * H + j
                    if p.large:
                        prefetch_ahead(z, 4 * step + k)
                        prefetch_ahead(gates, 4 * step + k)
                    a = load(z, 4 * step + k, mask) + load(q, 4 * row * H + k, mask) + load(b, 4 * d * H + k, mask)
                    store(gates, 4 * step + k, tanh(a) if block == 2 else sigmoid(a), mask)
            for j in range(0, H, COLUMNS * lanes(z)):
                mask, at = first(H - j, z), 4 * step + j
                i, f, g = load(gates, at, mask), load(gates, at + H, mask), load(gates, at + 2 * H, mask)
                c = f * load(c_now, state + j, mask) + i * g
                h = load(gates, at + 3 * H, mask) * tanh(c)
                if p.large:
                    prefetch_ahead(hs_before, step + j)
                    prefetch_ahead(hs, step + j)
                    prefetch_ahead(cs, step + j)
                store(hs_before, step + j, load(h_now, row * H + j, mask), mask)
                store(hs, step + j, h, mask)
                store(cs, step + j, c, mask)
                store(h_now, row * H + j, h, mask)
                store(c_now, state + j, c, mask)

    scatter_states(h_last, h_now, sequences, count, d, p)


def lstm_backward(
    gates: np.ndarray,
    cs: np.ndarray,
    R: np.ndarray,
    lengths: np.ndarray,
    c0: np.ndarray | None,
    dy: np.ndarray | None,
    dh_last: np.ndarray | None,
    dc_last: np.ndarray | None,
) -> tuple[np.ndarray, ...]:
    p, dtype = Plan.of(gates, R), gates.dtype
    dz, db = empty(gates.shape, dtype), empty(gates.shape[1:], dtype)
    dh0, dc0 = empty(cs.shape[1:], dtype), empty(cs.shape[1:], dtype)
    inputs = gates, cs, panels(R), lengths, *(optional(array, dtype) for array in (c0, dy, dh_last, dc_last))
    _backward(*inputs, dz, db, dh0, dc0, *(p.workspace(blocks, dtype) for blocks in (1, 1, 4)), p, **p.launch())
    return dz, sum_over_sequences(db), dh0, dc0


@kernel
def _backward(
    part: int,
    parts: int,
    gates: Pointer,
    cs: Pointer,
    R: Pointer,
    lengths: Pointer,
    c0: Pointer,
    dy: Pointer,
    dh_last: Pointer,
    dc_last: Pointer,
    dz: Pointer,
    db: Pointer,
    dh0: Pointer,
    dc0: Pointer,
    dh_space: Pointer,
    dc_space: Pointer,
    da_space: Pointer,
    p: Plan,
) -> None:
    H, d, sequences = p.H, part % p.D, scratch(0)
    count = longest_first(part, p, lengths, sequences)
    dh_now, dc_now, da = own_rows(dh_space, part, p, 1), own_rows(dc_space, part, p, 1), own_rows(da_space, part, p, 4)
    gather_states(dh_now, dh_last, sequences, count, d, p)
    gather_states(dc_now, dc_last, sequences, count, d, p)
    clear_sums(db, sequences, count, d, p)

    for visit in range(p.T):
        t = step_of(visit, p, d == 0)
        real, before = count_active(t, lengths, sequences, count), t + 1 if d else t - 1
        for row in range(count):
            state, step = places(t, sequences[row], d, p)
            if row >= real:
                clear_row(dz, 4 * step, 4 * H)
                continue
            is_first = not 0 <= before < min(lengths[sequences[row]], p.T)
            earlier, place = (c0, state) if is_first else (cs, before * p.N * p.D * H + state)
            for j in range(0, H, COLUMNS * lanes(dz)):
                mask, at = first(H - j, dz), 4 * step + j
                i, f = load(gates, at, mask), load(gates, at + H, mask)
                g, o = load(gates, at + 2 * H, mask), load(gates, at + 3 * H, mask)
                c_before = load(earlier, place + j, mask) if given(earlier) else full(0, dz, mask)
                tanh_c, dh = tanh(load(cs, step + j, mask)), flush_to_zero(load(dh_now, row * H + j, mask))
                if given(dy):
                    dh += load(dy, step + j, mask)
                dc = load(dc_now, row * H + j, mask) + dh * o * (1 - tanh_c * tanh_c)
                store(dc_now, row * H + j, flush_to_zero(dc * f), mask)
                at = 4 * row * H + j
                store(da, at, dc * g * i * (1 - i), mask)
                store(da, at + H, dc * c_before * f * (1 - f), mask)
                store(da, at + 2 * H, dc * i * (1 - g * g), mask)
                store(da, at + 3 * H, dh * tanh_c * o * (1 - o), mask)
            for k in range(0, 4 * H, COLUMNS * lanes(dz)):
                mask = first(4 * H - k, dz)
                value = load(da, 4 * row * H + k, mask)
                store(dz, 4 * step + k, value, mask)
                add_at(db, 4 * state + k, value, mask)
        product(da, real, 4 * H, R, d, H, dh_now, t, p)

    scatter_states(dh0, dh_now, sequences, count, d, p)
    scatter_states(dc0, dc_now, sequences, count, d, p)
