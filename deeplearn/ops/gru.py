"""The gated recurrent unit, and backpropagation through time. Source: Cho and others (2014), with the reset gate
applied after the product with R, as MATLAB and PyTorch do.

At step t, with h' the state that the step before left, and z = W x:

    a = z + b           q = R h'           three blocks of H rows each: reset gate, update gate, candidate
    r = sigmoid(a_r + q_r)      u = sigmoid(a_u + q_u)      g = tanh(a_g + r q_g)
    h = (1 - u) g + u h'

Backward visits the steps in the opposite order. dh arrives from the step after, and dy from the next layer:

    dh += dy
    da_g = dh (1 - u) (1 - g^2)      da_u = dh (h' - g) u (1 - u)      da_r = da_g q_g r (1 - r)
    dq = [da_r, da_u, da_g r]
    dh' = dh u + R^T dq        dz = da        db = sum of da

The products that need no loop over time (z, dW and dx from dz, and dR from dq) are left to the layer. For the layout,
see recurrence.py.
"""

import numpy as np

from deeplearn.ops.dispatch import Array, operation
from deeplearn.ops.recurrence import check_weights, copy_or_zeros, sigmoid, visits, zeros


@operation(
    lambda z, R, *_: check_weights("gru", R, 3), z="T N D 3H", R="D 3H H", b="D 3H", lengths="int32: N", h0="N D H"
)
def gru(
    z: Array, R: Array, b: Array, lengths: Array, h0: Array | None = None
) -> tuple[Array, Array, Array, Array, Array]:
    """For every step: h, h', the gates [r, u, g] and q_g. Then the final h, which is (N, D, H).

    With no weights, every gate is half open and the candidate is 0, so the state halves at each step:

    >>> z, R, b = np.zeros((3, 1, 1, 3)), np.zeros((1, 3, 1)), np.zeros((1, 3))
    >>> gru(z, R, b, np.array([3], np.int32), h0=np.ones((1, 1, 1)))[0].ravel()
    array([0.5  , 0.25 , 0.125])
    """
    (T, N, D, _), H = z.shape, R.shape[2]
    hs, hs_before, gates, qs = zeros(z, T, N, D, H), zeros(z, T, N, D, H), zeros(z, *z.shape), zeros(z, T, N, D, H)
    h_now = copy_or_zeros(h0, z, N, D, H)
    for d, t, real in visits(lengths, T, D):
        a_r, a_u, a_g = np.split(z[t, :, d] + b[d], 3, axis=1)  # each (N, H)
        q_r, q_u, q_g = np.split(h_now[:, d] @ R[d].T, 3, axis=1)
        r, u = sigmoid(a_r + q_r), sigmoid(a_u + q_u)
        g = np.tanh(a_g + r * q_g)
        h = (1 - u) * g + u * h_now[:, d]

        for kept, value in ((hs, h), (hs_before, h_now[:, d]), (gates, np.hstack([r, u, g])), (qs, q_g)):
            kept[t, :, d] = np.where(real, value, 0)
        h_now[:, d] = np.where(real, h, h_now[:, d])
    return hs, hs_before, gates, qs, h_now


@operation(
    lambda gates, qs, hs_before, R, *_: check_weights("gru_backward", R, 3),
    gates="T N D 3H",
    qs="T N D H",
    hs_before="T N D H",
    R="D 3H H",
    lengths="int32: N",
    dy="T N D H",
    dh_last="N D H",
)
def gru_backward(
    gates: Array, qs: Array, hs_before: Array, R: Array, lengths: Array, dy: Array | None, dh_last: Array | None
) -> tuple[Array, Array, Array]:
    """dz and dq (T, N, D, 3H) and db (D, 3H), from the gradients of every step's h and of the final h, or None."""
    dz, dq, _ = through_time(gates, qs, hs_before, R, lengths, dy, dh_last)
    return dz, dq, dz.sum(axis=(0, 1))


def through_time(
    gates: Array, qs: Array, hs_before: Array, R: Array, lengths: Array, dy: Array | None, dh_last: Array | None
) -> tuple[Array, Array, Array]:
    """dz, dq and dh at every step. A trace shows dh too."""
    T, N, D, H = qs.shape
    dz, dqs, dhs = zeros(qs, *gates.shape), zeros(qs, *gates.shape), zeros(qs, *qs.shape)
    dh_now = copy_or_zeros(dh_last, qs, N, D, H)
    for d, t, real in visits(lengths, T, D, backward=True):
        r, u, g = np.split(gates[t, :, d], 3, axis=1)

        dh = dh_now[:, d] if dy is None else dh_now[:, d] + dy[t, :, d]
        da_g = dh * (1 - u) * (1 - g**2)
        da_u = dh * (hs_before[t, :, d] - g) * u * (1 - u)
        da_r = da_g * qs[t, :, d] * r * (1 - r)
        dq = np.hstack([da_r, da_u, da_g * r])

        for kept, value in ((dz, np.hstack([da_r, da_u, da_g])), (dqs, dq), (dhs, dh)):
            kept[t, :, d] = np.where(real, value, 0)
        dh_now[:, d] = np.where(real, dh * u + dq @ R[d], dh_now[:, d])
    return dz, dqs, dhs
