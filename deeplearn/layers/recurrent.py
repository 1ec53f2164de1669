"""Recurrent layers. The loops over time, forward and backward, are written out in ops/lstm.py and ops/gru.py.

The layer does the products that need no loop, for all steps at once. W is `input_weights` and R `recurrent_weights`:

    z = W x        dx = W^T dz        dW = sum over steps of dz x^T        dR = sum over steps of dq h'^T

where dq is the gradient of R h', which for an LSTM is dz. Weights have a block of H rows for each gate.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import arithmetic
from deeplearn.layers.context import Context
from deeplearn.layers.initializers import check_initializer, first_weights
from deeplearn.layers.layer import Arrays, Checks, Layer, Shape
from deeplearn.layers.sequence_input import lengths_of, require_sequence
from deeplearn.ops import Array
from deeplearn.ops.gru import through_time as gru_through_time
from deeplearn.ops.lstm import through_time as lstm_through_time


class Recurrent(Layer):
    """`output` is h at every step, a "sequence", or only the "last" h: the one at each sequence's true end."""

    gate_names: tuple[str, ...]
    directions = 1
    input_weights: Array
    recurrent_weights: Array
    bias: Array
    hidden_state: Array | None = None  # (H, N), as left by predict_and_update_state. None is zeros.
    checked: ClassVar[Checks] = {
        "units": checks.whole_number,
        "output": lambda name, value: checks.one_of(name, value, ("sequence", "last")),
        "initializer": check_initializer,
        "recurrent_initializer": check_initializer,
    }

    @checks.suggests_options
    def __init__(
        self,
        units: int,
        *,
        output: str = "sequence",
        initializer: str = "glorot",
        recurrent_initializer: str = "orthogonal",
        learn_rate_factor: float | dict[str, float] = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.units, self.output, self.learn_rate_factor = units, output, learn_rate_factor
        self.initializer, self.recurrent_initializer = initializer, recurrent_initializer

    def setup(self, input_shapes: Sequence[Shape], rng: np.random.Generator) -> Arrays:
        require_sequence(input_shapes[0])
        F, H, rows = input_shapes[0][0], self.units, len(self.gate_names) * self.units

        def drawn(kind: str, inputs: int) -> np.ndarray:
            return np.vstack([first_weights(kind, (rows, inputs), inputs, rows, rng) for _ in range(self.directions)])

        bias = np.repeat(
            [gate == "forget" for gate in self.gate_names] * self.directions, H
        )  # 1 for the forget gate, else 0
        W, R = drawn(self.initializer, F), drawn(self.recurrent_initializer, H)
        return {"input_weights": W, "recurrent_weights": R, "bias": bias}

    def forward(self, x: Array, ctx: Context) -> tuple[Array, dict[str, Any]]:
        (F, T, N), D, H = x.shape, self.directions, self.units
        W, R, b = self.input_weights, self.recurrent_weights.reshape(D, -1, H), self.bias.reshape(D, -1)
        rows = ops.reshape(x, (F, T * N)).T  # (T N, F): x at each step of each sequence
        z = ops.reshape(ops.matmul(rows, W.T), (T, N, D, -1))  # z = W x
        saved = {"rows": rows, "R": R, "lengths": lengths_of(x, ctx)}
        h_last = self._forward_through_time(z, b, saved, ctx)  # (N, D, H)
        ctx.write(self, hidden_state=h_last[:, 0].T)
        saved["wanted"] = ctx.wanted
        if self.output == "last":
            return h_last.reshape(N, D * H).T, saved  # (D H, N)
        return saved["hs"].reshape(T, N, D * H).transpose(2, 0, 1), saved  # (D H, T, N)

    def backward(self, saved: dict[str, Any], dy: Array) -> tuple[Array, Arrays]:
        T, N, D, H = saved["hs"].shape
        dz, dq, db = self._backward_through_time(saved, *self._hidden_gradients(dy))
        dz, dq = dz.reshape(T * N, -1), dq.reshape(T * N, D, -1)  # a row for each step of each sequence
        x, h_before = saved["rows"], saved["hs_before"].reshape(T * N, D, H)
        dx, gradients = None, {}
        if saved["wanted"].parameters:  # a product over the rows is the sum over the steps
            dR = [ops.matmul(h_before[:, d].T, dq[:, d]).T for d in range(D)]  # dR = sum of dq h'^T
            gradients["recurrent_weights"] = ops.concatenate(dR[0], tuple(dR[1:]))
            gradients["input_weights"] = ops.copy(ops.matmul(x.T, dz).T)  # dW = sum of dz x^T
            gradients["bias"] = db.reshape(-1)
        if saved["wanted"].dx:
            dx = ops.reshape(ops.matmul(dz, self.input_weights).T, (-1, T, N))  # dx = W^T dz
        return dx, gradients

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        features = self.directions * self.units
        return (features,) if self.output == "last" else (features, input_shapes[0][1])

    def summary(self) -> str:
        return f"{self.units} units{' each way' if self.directions == 2 else ''}, {self.output}"

    def by_step(self, saved: dict[str, Any], dy: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """For a trace: the gates and states, and with dy their gradients, each (N, T, directions * H)."""
        gates = np.split(saved["gates"], len(self.gate_names), axis=-1)
        values = dict(zip(self.gate_names, gates, strict=True)) | {"hidden": saved["hs"]}
        values |= {"cell": saved["cs"]} if "cs" in saved else {}
        if dy is not None:
            dz, states = self._gradients_by_step(saved, *self._hidden_gradients(dy))
            values |= states | {f"d_{n}": d for n, d in zip(self.gate_names, np.split(dz, len(gates), -1), strict=True)}
        return {name: value.reshape(*value.shape[:2], -1).swapaxes(0, 1) for name, value in values.items()}

    def _hidden_gradients(self, dy: Array) -> tuple[Array | None, Array | None]:
        """Return the gradients with respect to every step's h and to the final h. One is dy, and the other None."""
        dy = ops.reshape(dy.T if dy.ndim == 2 else dy.transpose(1, 2, 0), (*dy.shape[1:], self.directions, self.units))
        return (None, dy) if self.output == "last" else (dy, None)

    def _first_state(self, ctx: Context, name: str, N: int) -> Array | None:
        """(N, D, H), or None for zeros. Only the forward direction carries its state over."""
        state = ctx.carried(self, name)
        if state is None:
            return None
        if np.shape(state) not in ((self.units, 1), (self.units, N)):
            raise ValueError(
                f"The {name} of {self.name!r} has the shape {np.shape(state)}, but for {N} sequences it must be "
                f"({self.units}, {N}) or ({self.units}, 1). Go on with as many sequences, or use net.reset_state()."
            )
        state = np.broadcast_to(state, (self.units, N))
        if self.directions == 2:
            state = ops.concatenate(state, (ops.combine(state, 0),))
        return ops.reshape(state.T, (N, self.directions, self.units))

    def _forward_through_time(self, z: Array, b: Array, saved: dict[str, Any], ctx: Context) -> Array:
        """Run the cell over time, add what backward needs to `saved`, and return the final h."""
        raise NotImplementedError

    def _backward_through_time(self, saved: dict[str, Any], *dh: Array | None) -> tuple[Array, Array, Array]:
        """Backpropagate through time, and return dz, dq and db."""
        raise NotImplementedError

    def _gradients_by_step(self, saved: dict[str, Any], *dh: Array | None) -> tuple[Array, Arrays]:
        """Return dz, and the gradients with respect to the states by name."""
        raise NotImplementedError


class LSTM(Recurrent):
    """c = forget c' + input candidate        h = output tanh c

    `input_weights` is (4H, F), `recurrent_weights` (4H, H) and `bias` (4H,), in the order of `gate_names`.
    """

    gate_names = ("input", "forget", "candidate", "output")
    explain = arithmetic.lstm
    carries = ("hidden_state", "cell_state")
    cell_state: Array | None = None

    def _forward_through_time(self, z: Array, b: Array, saved: dict[str, Any], ctx: Context) -> Array:
        h0, c0 = (self._first_state(ctx, name, z.shape[1]) for name in ("hidden_state", "cell_state"))
        hs, hs_before, gates, cs, h_last, c_last = ops.lstm(z, saved["R"], b, saved["lengths"], h0, c0)
        saved.update(hs=hs, hs_before=hs_before, gates=gates, cs=cs, c0=c0)
        ctx.write(self, cell_state=c_last[:, 0].T)
        return h_last

    def _backward_through_time(self, saved: dict[str, Any], *dh: Array | None) -> tuple[Array, Array, Array]:
        dz, db = ops.lstm_backward(*self._backward_inputs(saved), *dh)
        return dz, dz, db

    def _gradients_by_step(self, saved: dict[str, Any], *dh: Array | None) -> tuple[Array, Arrays]:
        dz, dhs, dcs = lstm_through_time(*self._backward_inputs(saved), *dh)
        return dz, {"d_hidden": dhs, "d_cell": dcs}

    @staticmethod
    def _backward_inputs(saved: dict[str, Any]) -> list[Array]:
        return [saved[name] for name in ("gates", "cs", "R", "lengths", "c0")]


class BiLSTM(LSTM):
    """Two LSTMs, of which the second reads each sequence from its end. Their weights and outputs are stacked, in order.

    "last" is each one's final h, so both halves have seen the whole sequence.
    """

    directions = 2


class GRU(Recurrent):
    """candidate = tanh(W x + b + reset R h')        h = (1 - update) candidate + update h'

    `input_weights` is (3H, F), `recurrent_weights` (3H, H) and `bias` (3H,), in the order of `gate_names`.
    """

    gate_names = ("reset", "update", "candidate")
    explain = arithmetic.gru
    carries = ("hidden_state",)

    def _forward_through_time(self, z: Array, b: Array, saved: dict[str, Any], ctx: Context) -> Array:
        h0 = self._first_state(ctx, "hidden_state", z.shape[1])
        hs, hs_before, gates, qs, h_last = ops.gru(z, saved["R"], b, saved["lengths"], h0)
        saved.update(hs=hs, hs_before=hs_before, gates=gates, qs=qs)
        return h_last

    def _backward_through_time(self, saved: dict[str, Any], *dh: Array | None) -> tuple[Array, Array, Array]:
        return ops.gru_backward(*self._backward_inputs(saved), *dh)

    def _gradients_by_step(self, saved: dict[str, Any], *dh: Array | None) -> tuple[Array, Arrays]:
        dz, _, dhs = gru_through_time(*self._backward_inputs(saved), *dh)
        return dz, {"d_hidden": dhs}

    @staticmethod
    def _backward_inputs(saved: dict[str, Any]) -> list[Array]:
        return [saved[name] for name in ("gates", "qs", "hs_before", "R", "lengths")]
