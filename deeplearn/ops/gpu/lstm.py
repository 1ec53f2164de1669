"""The LSTM by the kernels in lstm.cu."""

from deeplearn import ops
from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.recurrence import sum_over_sequences, through_time, unless_too_wide


@unless_too_wide(ops.lstm)
def lstm(z: Array, R: Array, b: Array, lengths: Array, h0: Array | None, c0: Array | None) -> tuple[Array, ...]:
    each = (*z.shape[:3], R.shape[2])  # (T, N, D, H)
    shapes = each, each, z.shape, each, each[1:], each[1:]
    return tuple(through_time("lstm", R, (z, R.swapaxes(1, 2), b, lengths, h0, c0), shapes))


@unless_too_wide(ops.lstm_backward)
def lstm_backward(
    gates: Array,
    cs: Array,
    R: Array,
    lengths: Array,
    c0: Array | None,
    dy: Array | None,
    dh_last: Array | None,
    dc_last: Array | None,
) -> tuple[Array, ...]:
    shapes = gates.shape, gates.shape[1:], cs.shape[1:], cs.shape[1:]
    dz, db, dh0, dc0 = through_time("lstm_backward", R, (gates, cs, R, lengths, c0, dy, dh_last, dc_last), shapes)
    return dz, sum_over_sequences(db), dh0, dc0
