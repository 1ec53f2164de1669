"""The plain recurrent network (RNN), and backpropagation through time. Source: Elman (1990), with tanh.

At step t, with h' the hidden state of the previous step, and z = W x:

    a = z + b + R h'        h = tanh(a)

Backward visits the steps in the opposite order. dh arrives from the next step, and dy from the next layer:

    dh += dy        da = dh (1 - h^2)        dh' = R^T da        dz = da        db = sum of da

Each step back multiplies the gradient by 1 - h^2 and by R^T, so over many steps it vanishes or explodes.
The dh' of the first step is dh0, the gradient with respect to the initial state.
The products that need no loop over time (z, and dW, dR and dx from dz) are left to the layer. For the layout, see
recurrence.py.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation
from deeplearn.ops.recurrence import (
    check_weights,
    final_state,
    initial_gradient,
    initial_state,
    matvec,
    output_gradient,
    reorder,
)


@operation(lambda z, R, *_: check_weights("rnn", R, 1), z="T N D H", R="D H H", b="D H", lengths="int32: N", h0="N D H")
def rnn(z: Array, R: Array, b: Array, lengths: Array, h0: Array | None = None) -> tuple[Array, ...]:
    """Return h and h' at every step, and then the final h, which is (N, D, H).

    With no input and R = 1, each step takes the tanh of the state:

    >>> z, R, b = np.zeros((3, 1, 1, 1)), np.ones((1, 1, 1)), np.zeros((1, 1))
    >>> rnn(z, R, b, np.array([3], np.int32), h0=np.ones((1, 1, 1)))[0].ravel().round(3)
    array([0.762, 0.642, 0.566])
    """
    h = initial_state(h0, z, R.shape[2])
    hs = [h]
    for z_t in reorder(z, lengths):
        a = z_t + b + matvec(R, h)  # (N, D, H)
        h = np.tanh(a)
        hs.append(h)
    by_step = [reorder(np.stack(steps), lengths) for steps in (hs[1:], hs[:-1])]
    return *by_step, final_state(hs, lengths)


@operation(
    lambda hs, R, *_: check_weights("rnn_backward", R, 1),
    hs="T N D H",
    R="D H H",
    lengths="int32: N",
    dy="T N D H",
    dh_last="N D H",
)
def rnn_backward(hs: Array, R: Array, lengths: Array, dy: Array | None, dh_last: Array | None) -> tuple[Array, ...]:
    """Return dz (T, N, D, H), db (D, H) and dh0. dy is the gradient of every step's h, and dh_last of the final h."""
    dz, _, dh0 = through_time(hs, R, lengths, dy, dh_last)
    return dz, dz.sum(axis=(0, 1)), dh0


def through_time(hs: Array, R: Array, lengths: Array, dy: Array | None, dh_last: Array | None) -> list[Array]:
    """Backpropagate through time. Return dz and dh at every step, and dh0. dy or dh_last may be None, for zeros."""
    hs = reorder(hs, lengths)
    dy = output_gradient(dy, dh_last, hs, lengths)
    dz, dhs = np.zeros_like(hs), np.zeros_like(hs)
    dh = np.zeros_like(hs[0])
    for t in reversed(range(len(hs))):
        dh = dh + dy[t]
        da = dh * (1 - hs[t] ** 2)
        dz[t], dhs[t] = da, dh

        dh = matvec(R.swapaxes(1, 2), da)  # dh' = R^T da
    return [reorder(dz, lengths), reorder(dhs, lengths), initial_gradient(dh, dh_last, lengths)]
