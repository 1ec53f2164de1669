"""Recurrent layers. The loops over time, forward and backward, are in ops/rnn.py, ops/lstm.py and ops/gru.py.

The layer does the products that need no loop, for all steps at once. W is `input_weights` and R `recurrent_weights`:

    z = W x        dx = W^T dz        dW = sum over steps of dz x^T        dR = sum over steps of dq h'^T

where dq is the gradient of R h', which is dz except in a GRU. Weights have a block of H rows for each gate.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers.context import Context
from deeplearn.layers.explaining import (
    PADDING,
    Question,
    summed,
)
from deeplearn.layers.exporting import Nodes, Tensor
from deeplearn.layers.initializers import check_initializer, first_weights
from deeplearn.layers.layer import Arrays, Checks, Example, Layer, Shape
from deeplearn.layers.sequence_input import lengths_of, require_sequence
from deeplearn.ops import Array
from deeplearn.ops.gru import through_time as gru_through_time
from deeplearn.ops.lstm import through_time as lstm_through_time
from deeplearn.ops.rnn import through_time as rnn_through_time


class Recurrent(Layer):
    """`output` is h at every step, a "sequence", or only the "last" h: the one at each sequence's true end."""

    gate_names: tuple[str, ...]
    directions = 1
    ignores_padding = True
    runs_in_pieces = True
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

        is_forget_gate = [gate == "forget" for gate in self.gate_names]
        bias = np.repeat(is_forget_gate * self.directions, H)  # 1 for the forget gate, else 0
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

        def by_gate(blocks: Array, prefix: str = "") -> Arrays:
            parts = np.split(blocks, len(self.gate_names), axis=-1)
            return {prefix + name: part for name, part in zip(self.gate_names, parts, strict=True)}

        values = by_gate(saved["gates"]) if "gates" in saved else {}
        values |= {"hidden": saved["hs"]}
        values |= {"cell": saved["cs"]} if "cs" in saved else {}
        if dy is not None:
            dz, states = self._gradients_by_step(saved, *self._hidden_gradients(dy))
            values |= states | by_gate(dz, "d_")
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

    def small_example(self) -> Example:
        return Example((3, 1))

    def _onnx_nodes(self, nodes: Nodes, x: Tensor, operator: str, gates: tuple[str, ...], **options: Any) -> str:
        """ONNX orders the gates differently, and has a second bias for R h', which is 0 here."""
        if any(getattr(self, name) is not None for name in self.carries):
            raise ValueError(
                f"{nodes.title!r} holds a state from earlier predictions. Export net.reset_state() instead."
            )
        D, H = self.directions, self.units
        order = [self.gate_names.index(gate) for gate in gates]

        def reordered(array: np.ndarray) -> np.ndarray:
            return array.reshape(D, len(gates), H, -1)[:, order].reshape(D, len(gates) * H, -1)

        W, R, b = reordered(self.input_weights), reordered(self.recurrent_weights), reordered(self.bias)[..., 0]
        steps = nodes.add("Transpose", x, perm=(2, 0, 1))  # (T, N, F)
        inputs = steps, W, R, np.hstack([b, np.zeros_like(b)]), x.lengths
        options |= {"hidden_size": H, "direction": "bidirectional" if D == 2 else "forward"}
        hs, h_last = nodes.add_with_outputs(2, operator, *inputs, **options)  # (T, D, N, H), (D, N, H)
        if self.output == "last":
            return nodes.add("Flatten", nodes.add("Transpose", h_last, perm=(1, 0, 2)))  # (N, D H)
        return nodes.add("Reshape", nodes.add("Transpose", hs, perm=(2, 1, 3, 0)), [0, D * H, -1])  # (N, D H, T)

    def _locate(self, at: Question) -> tuple[int, int, int, int]:
        """Return the sample, the step, the direction and the unit of an output."""
        n = at.index[0]
        d, unit = divmod(at.index[-1], self.units)
        last = 0 if d else int(at.lengths[n]) - 1  # the backward direction ends at step 0
        return n, last if self.output == "last" else at.index[1], d, unit

    def _explain_gate_sums(self, n: int, t: int, d: int, unit: int) -> str:
        gates = len(self.gate_names)
        return f"""
            rows = {[(d * gates + gate) * self.units + unit for gate in range(gates)]}  # this unit's row for each gate
            inputs = record.x[{n}, {t}]  # at step {t}
            hidden = record.saved["hs_before"][{t}, {n}, {d}]  # the state that the step before left
            from_input = layer.input_weights[rows] @ inputs + layer.bias[rows]  # W x + b
            from_hidden = layer.recurrent_weights[rows] @ hidden  # R h"""

    def _explain_gradient(self, at: Question) -> str:
        """Backpropagation through time has left the gradient of each gate's sum in `by_step`."""
        if at.of == "dx":
            names, H = [f"d_{gate}" for gate in self.gate_names], self.units
            return f"""
                gates = np.array([record.by_step[name][{at.place}].reshape(-1, {H}) for name in {names}])
                deltas = gates.swapaxes(0, 1).reshape(-1, {H})  # the gradient of each gate's sum, a row for each gate
                weights = layer.input_weights[:, {at.index[-1]}].reshape(-1, {H})  # each one's weight for this input
                {summed("deltas", "weights")}"""
        block, unit = divmod(at.index[0], self.units)
        d, gate = block // len(self.gate_names), self.gate_names[block % len(self.gate_names)]
        own = f"[:, :, {d * self.units + unit}]"
        deltas = f'deltas = record.by_step["d_{gate}"]{own}  # the gradient of this {gate} sum, by sample and step'
        if at.of == "dbias":
            return f"{deltas}\nresult = deltas.sum()"
        column = at.index[1]
        state_before = f'record.saved["hs_before"][:, :, {d}, {column}].T'
        if at.of == "dinput_weights":
            inputs = f"record.x[:, :, {column}]  # what this weight multiplied"
        elif gate == "candidate" and "reset" in self.gate_names:
            inputs = f'{state_before} * record.by_step["reset"]{own}  # the state before, reset'
        else:
            inputs = f"{state_before}  # the state before"
        return f"""
            {deltas}
            inputs = {inputs}
            {summed("inputs", "deltas")}"""


class RNN(Recurrent):
    """h = tanh(W x + b + R h')

    The plain recurrent layer of Elman. `input_weights` is (H, F), `recurrent_weights` (H, H) and `bias` (H,).
    """

    gate_names = ("preactivation",)  # it has no gates, so its one block of weights gives the argument of tanh
    carries = ("hidden_state",)

    def _forward_through_time(self, z: Array, b: Array, saved: dict[str, Any], ctx: Context) -> Array:
        h0 = self._first_state(ctx, "hidden_state", z.shape[1])
        hs, hs_before, h_last = ops.rnn(z, saved["R"], b, saved["lengths"], h0)
        saved.update(hs=hs, hs_before=hs_before)
        return h_last

    def _backward_through_time(self, saved: dict[str, Any], *dh: Array | None) -> tuple[Array, Array, Array]:
        dz, db = ops.rnn_backward(*self._backward_inputs(saved), *dh)
        return dz, dz, db

    def _gradients_by_step(self, saved: dict[str, Any], *dh: Array | None) -> tuple[Array, Arrays]:
        dz, dhs = rnn_through_time(*self._backward_inputs(saved), *dh)
        return dz, {"d_hidden": dhs}

    @staticmethod
    def _backward_inputs(saved: dict[str, Any]) -> list[Array]:
        return [saved[name] for name in ("hs", "R", "lengths")]

    def to_onnx(self, nodes: Nodes, x: Tensor) -> str:
        return self._onnx_nodes(nodes, x, "RNN", self.gate_names)

    def explain(self, at: Question) -> str:
        if at.of == "dx":
            return f"""
                deltas = record.by_step["d_preactivation"][{at.place}]  # the gradient of each unit's sum
                weights = layer.input_weights[:, {at.index[-1]}]  # each unit's weight for this input
                {summed("deltas", "weights")}"""
        if at.of != "y":
            return self._explain_gradient(at)
        n, t, _, unit = self._locate(at)
        if t >= at.lengths[n]:
            return PADDING
        return f"""
            inputs = record.x[{n}, {t}]  # at step {t}
            hidden = record.saved["hs_before"][{t}, {n}, 0]  # the state that the step before left
            from_input = layer.input_weights[{unit}] @ inputs + layer.bias[{unit}]  # W x + b
            from_hidden = layer.recurrent_weights[{unit}] @ hidden  # R h
            result = np.tanh(from_input + from_hidden)"""


class LSTM(Recurrent):
    """c = forget c' + input candidate        h = output tanh c

    `input_weights` is (4H, F), `recurrent_weights` (4H, H) and `bias` (4H,), in the order of `gate_names`.
    """

    gate_names = ("input", "forget", "candidate", "output")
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

    def to_onnx(self, nodes: Nodes, x: Tensor) -> str:
        return self._onnx_nodes(nodes, x, "LSTM", ("input", "output", "forget", "candidate"))

    def explain(self, at: Question) -> str:
        if at.of != "y":
            return self._explain_gradient(at)
        n, t, d, unit = self._locate(at)
        if t >= at.lengths[n]:
            return PADDING
        before = t + 1 if d else t - 1
        if 0 <= before < at.lengths[n]:
            kept = f'record.by_step["cell"][{n}, {before}, {at.index[-1]}]'
        else:
            kept = "0" if at.record.saved["c0"] is None else f'record.saved["c0"][{n}, {d}, {unit}]'
        return f"""{self._explain_gate_sums(n, t, d, unit)}
            sums = from_input + from_hidden  # for the input gate, the forget gate, the candidate and the output gate
            input_gate = 1 / (1 + np.exp(-sums[0]))  # how much of the candidate comes in
            forget_gate = 1 / (1 + np.exp(-sums[1]))  # how much of the cell state stays
            candidate = np.tanh(sums[2])  # what may come in
            output_gate = 1 / (1 + np.exp(-sums[3]))  # how much is shown
            cell_before = {kept}  # the cell state of the step before
            cell = forget_gate * cell_before + input_gate * candidate  # the new cell state
            result = output_gate * np.tanh(cell)"""


class BiLSTM(LSTM):
    """Two LSTMs, of which the second reads each sequence from its end. Their weights and outputs are stacked, in order.

    "last" is each one's final h, so both halves have seen the whole sequence.
    """

    directions = 2
    runs_in_pieces = False


class GRU(Recurrent):
    """candidate = tanh(W x + b + reset R h')        h = (1 - update) candidate + update h'

    `input_weights` is (3H, F), `recurrent_weights` (3H, H) and `bias` (3H,), in the order of `gate_names`.
    """

    gate_names = ("reset", "update", "candidate")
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

    def to_onnx(self, nodes: Nodes, x: Tensor) -> str:
        return self._onnx_nodes(nodes, x, "GRU", ("update", "reset", "candidate"), linear_before_reset=1)

    def explain(self, at: Question) -> str:
        if at.of != "y":
            return self._explain_gradient(at)
        n, t, d, unit = self._locate(at)
        if t >= at.lengths[n]:
            return PADDING
        return f"""{self._explain_gate_sums(n, t, d, unit)}
            reset = 1 / (1 + np.exp(-from_input[0] - from_hidden[0]))  # how much of the past the candidate sees
            update = 1 / (1 + np.exp(-from_input[1] - from_hidden[1]))  # how much of the old state stays
            candidate = np.tanh(from_input[2] + reset * from_hidden[2])  # what may come in
            result = (1 - update) * candidate + update * hidden[{unit}]"""
