"""The plain RNN by the kernels in rnn.cu."""

from deeplearn import ops
from deeplearn.ops.dispatch.devices import Array
from deeplearn.ops.gpu.recurrence import sum_over_sequences, through_time, unless_too_wide


@unless_too_wide(ops.rnn)
def rnn(z: Array, R: Array, b: Array, lengths: Array, h0: Array | None) -> tuple[Array, ...]:
    return tuple(through_time("rnn", R, (z, R.swapaxes(1, 2), b, lengths, h0), (z.shape, z.shape, z.shape[1:])))


@unless_too_wide(ops.rnn_backward)
def rnn_backward(hs: Array, R: Array, lengths: Array, dy: Array | None, dh_last: Array | None) -> tuple[Array, ...]:
    shapes = hs.shape, hs.shape[1:], hs.shape[1:]
    dz, db, dh0 = through_time("rnn_backward", R, (hs, R, lengths, dy, dh_last), shapes)
    return dz, sum_over_sequences(db), dh0
