"""Long short-term memory (LSTM), and backpropagation through time. Source: Gers, Schmidhuber and Cummins (2000).

At step t, with h' and c' the hidden state and the cell state of the previous step, and z = W x:

    a = z + R h' + b                  four blocks of H rows: input gate, forget gate, candidate, output gate
    i = sigmoid a_i     f = sigmoid a_f     g = tanh a_g     o = sigmoid a_o
    c = f c' + i g
    h = o tanh c

Backward visits the steps in the opposite order. dh and dc arrive from the next step, and dy from the next layer:

    dh += dy
    dc += dh o (1 - tanh^2 c)
    da = [dc g i (1 - i),   dc c' f (1 - f),   dc i (1 - g^2),   dh tanh c  o (1 - o)]
    dh' = R^T da        dc' = dc f        dz = da        db = sum of da

The cell state's gradient is only ever multiplied by f, so it lasts as long as the forget gate stays open. The products
that need no loop over time (z, and dW, dR and dx from dz) are left to the layer. For the layout, see recurrence.py.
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
    sigmoid,
)


@operation(
    lambda z, R, *_: check_weights("lstm", R, 4),
    z="T N D 4H",
    R="D 4H H",
    b="D 4H",
    lengths="int32: N",
    h0="N D H",
    c0="N D H",
)
def lstm(
    z: Array, R: Array, b: Array, lengths: Array, h0: Array | None = None, c0: Array | None = None
) -> tuple[Array, ...]:
    """Return h, h', the gates [i, f, g, o] and c at every step, and then the final h and c, which are (N, D, H).

    With no weights, every gate is half open and the candidate is 0, so the cell state halves at each step:

    >>> z, R, b = np.zeros((3, 1, 1, 4)), np.zeros((1, 4, 1)), np.zeros((1, 4))
    >>> lstm(z, R, b, np.array([3], np.int32), c0=np.ones((1, 1, 1)))[3].ravel()
    array([0.5  , 0.25 , 0.125])
    """
    H = R.shape[2]
    h, c = initial_state(h0, z, H), initial_state(c0, z, H)
    hs, cs, gates = [h], [c], []
    for z_t in reorder(z, lengths):
        a = z_t + matvec(R, h) + b  # (N, D, 4H)
        a_i, a_f, a_g, a_o = np.split(a, 4, axis=-1)
        i = sigmoid(a_i)  # input gate
        f = sigmoid(a_f)  # forget gate
        g = np.tanh(a_g)  # candidate
        o = sigmoid(a_o)  # output gate
        c = f * c + i * g
        h = o * np.tanh(c)

        hs.append(h)
        cs.append(c)
        gates.append(np.concatenate([i, f, g, o], axis=-1))
    by_step = [reorder(np.stack(steps), lengths) for steps in (hs[1:], hs[:-1], gates, cs[1:])]
    return *by_step, final_state(hs, lengths), final_state(cs, lengths)


@operation(
    lambda gates, cs, R, *_: check_weights("lstm_backward", R, 4),
    gates="T N D 4H",
    cs="T N D H",
    R="D 4H H",
    lengths="int32: N",
    c0="N D H",
    dy="T N D H",
    dh_last="N D H",
    dc_last="N D H",
)
def lstm_backward(
    gates: Array,
    cs: Array,
    R: Array,
    lengths: Array,
    c0: Array | None,
    dy: Array | None,
    dh_last: Array | None,
    dc_last: Array | None = None,
) -> tuple[Array, ...]:
    """Return dz (T, N, D, 4H), db (D, 4H), and dh0 and dc0, the gradients with respect to the initial states.

    dy is the gradient of every step's h. dh_last and dc_last are those of the final h and c.
    """
    dz, _, _, dh0, dc0 = through_time(gates, cs, R, lengths, c0, dy, dh_last, dc_last)
    return dz, dz.sum(axis=(0, 1)), dh0, dc0


def through_time(
    gates: Array,
    cs: Array,
    R: Array,
    lengths: Array,
    c0: Array | None,
    dy: Array | None,
    dh_last: Array | None,
    dc_last: Array | None = None,
) -> list[Array]:
    """Backpropagate through time. Return dz, dh and dc at every step, then dh0 and dc0. None stands for zeros."""
    T, _, _, H = cs.shape
    gates, cs = reorder(gates, lengths), reorder(cs, lengths)
    dy = output_gradient(dy, dh_last, cs, lengths)
    dc_out = output_gradient(None, dc_last, cs, lengths)  # 0 unless another layer reads the final c
    dz, dhs, dcs = np.zeros_like(gates), np.zeros_like(cs), np.zeros_like(cs)
    dh = dc = np.zeros_like(cs[0])
    for t in reversed(range(T)):
        i, f, g, o = np.split(gates[t], 4, axis=-1)
        c_before = cs[t - 1] if t > 0 else initial_state(c0, cs, H)
        tanh_c = np.tanh(cs[t])

        dh = dh + dy[t]
        dc = dc + dc_out[t] + dh * o * (1 - tanh_c**2)
        da_i = dc * g * i * (1 - i)
        da_f = dc * c_before * f * (1 - f)
        da_g = dc * i * (1 - g**2)
        da_o = dh * tanh_c * o * (1 - o)
        da = np.concatenate([da_i, da_f, da_g, da_o], axis=-1)  # (N, D, 4H)
        dz[t], dhs[t], dcs[t] = da, dh, dc

        dh = matvec(R.swapaxes(1, 2), da)  # dh' = R^T da
        dc = dc * f  # dc'
    by_step = [reorder(steps, lengths) for steps in (dz, dhs, dcs)]
    return [*by_step, initial_gradient(dh, dh_last, lengths), initial_gradient(dc, dc_last, lengths)]
