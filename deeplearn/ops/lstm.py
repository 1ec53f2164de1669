"""Long short-term memory, and backpropagation through time. Source: Gers, Schmidhuber and Cummins (2000).

At step t, with h' and c' the hidden state and the cell state that the step before left, and z = W x:

    a = z + R h' + b                  four blocks of H rows: input gate, forget gate, candidate, output gate
    i = sigmoid a_i     f = sigmoid a_f     g = tanh a_g     o = sigmoid a_o
    c = f c' + i g
    h = o tanh c

Backward visits the steps in the opposite order. dh and dc arrive from the step after, and dy from the next layer:

    dh += dy
    dc += dh o (1 - tanh^2 c)
    da = [dc g i (1 - i),   dc c' f (1 - f),   dc i (1 - g^2),   dh tanh c  o (1 - o)]
    dh' = R^T da        dc' = dc f        dz = da        db = sum of da

The cell state's gradient is only ever multiplied by f, so it lasts as long as the forget gate stays open. The products
that need no loop over time (z, and dW, dR and dx from dz) are left to the layer. For the layout, see recurrence.py.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation
from deeplearn.ops.recurrence import check_weights, copy_or_zeros, sigmoid, visits, zeros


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
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """For every step: h, h', the gates [i, f, g, o] and c. Then the final h and c, which are (N, D, H).

    With no weights, every gate is half open and the candidate is 0, so the cell state halves at each step:

    >>> z, R, b = np.zeros((3, 1, 1, 4)), np.zeros((1, 4, 1)), np.zeros((1, 4))
    >>> lstm(z, R, b, np.array([3], np.int32), c0=np.ones((1, 1, 1)))[3].ravel()
    array([0.5  , 0.25 , 0.125])
    """
    (T, N, D, _), H = z.shape, R.shape[2]
    hs, hs_before, gates, cs = zeros(z, T, N, D, H), zeros(z, T, N, D, H), zeros(z, *z.shape), zeros(z, T, N, D, H)
    h_now, c_now = copy_or_zeros(h0, z, N, D, H), copy_or_zeros(c0, z, N, D, H)
    for d, t, real in visits(lengths, T, D):
        a_i, a_f, a_g, a_o = np.split(z[t, :, d] + h_now[:, d] @ R[d].T + b[d], 4, axis=1)  # each (N, H)
        i, f, g, o = sigmoid(a_i), sigmoid(a_f), np.tanh(a_g), sigmoid(a_o)
        c = f * c_now[:, d] + i * g
        h = o * np.tanh(c)

        for kept, value in ((hs, h), (hs_before, h_now[:, d]), (gates, np.hstack([i, f, g, o])), (cs, c)):
            kept[t, :, d] = np.where(real, value, 0)
        h_now[:, d], c_now[:, d] = np.where(real, h, h_now[:, d]), np.where(real, c, c_now[:, d])
    return hs, hs_before, gates, cs, h_now, c_now


@operation(
    lambda gates, cs, R, *_: check_weights("lstm_backward", R, 4),
    gates="T N D 4H",
    cs="T N D H",
    R="D 4H H",
    lengths="int32: N",
    c0="N D H",
    dy="T N D H",
    dh_last="N D H",
)
def lstm_backward(
    gates: Array, cs: Array, R: Array, lengths: Array, c0: Array | None, dy: Array | None, dh_last: Array | None
) -> tuple[Array, Array]:
    """dz (T, N, D, 4H) and db (D, 4H), from the gradients of every step's h and of the final h. Either may be None."""
    dz, _, _ = through_time(gates, cs, R, lengths, c0, dy, dh_last)
    return dz, dz.sum(axis=(0, 1))


def through_time(
    gates: Array, cs: Array, R: Array, lengths: Array, c0: Array | None, dy: Array | None, dh_last: Array | None
) -> tuple[Array, Array, Array]:
    """dz, dh and dc at every step. A trace shows all three."""
    T, N, D, H = cs.shape
    dz, dhs, dcs = zeros(cs, *gates.shape), zeros(cs, *cs.shape), zeros(cs, *cs.shape)
    dh_now, dc_now = copy_or_zeros(dh_last, cs, N, D, H), zeros(cs, N, D, H)  # what arrives from the step after
    c_first = copy_or_zeros(c0, cs, N, D, H)
    for d, t, real in visits(lengths, T, D, backward=True):
        before = t + 1 if d else t - 1  # the step that this direction visited just before t
        is_first = ((before < 0) | (before >= lengths))[:, None] | (before == T)  # (N, 1): t began the sequence
        c_before = np.where(is_first, c_first[:, d], cs[before % T, :, d])
        i, f, g, o = np.split(gates[t, :, d], 4, axis=1)
        tanh_c = np.tanh(cs[t, :, d])

        dh = dh_now[:, d] if dy is None else dh_now[:, d] + dy[t, :, d]
        dc = dc_now[:, d] + dh * o * (1 - tanh_c**2)
        da_i = dc * g * i * (1 - i)
        da_f = dc * c_before * f * (1 - f)
        da_g = dc * i * (1 - g**2)
        da_o = dh * tanh_c * o * (1 - o)
        da = np.hstack([da_i, da_f, da_g, da_o])  # (N, 4H)

        for kept, value in ((dz, da), (dhs, dh), (dcs, dc)):
            kept[t, :, d] = np.where(real, value, 0)
        dh_now[:, d] = np.where(real, da @ R[d], dh_now[:, d])  # dh'
        dc_now[:, d] = np.where(real, dc * f, dc_now[:, d])  # dc'
    return dz, dhs, dcs
