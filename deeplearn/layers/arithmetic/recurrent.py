"""The arithmetic of the LSTM and the GRU."""

from typing import Any

from deeplearn.layers.arithmetic.question import PADDING, Question, summed


def lstm(layer: Any, at: Question) -> str:
    if at.of != "y":
        return _recurrent_gradient(layer, at)
    n, t, d, unit = _cell(layer, at)
    if t >= at.lengths[n]:
        return PADDING
    before = t + 1 if d else t - 1
    if 0 <= before < at.lengths[n]:
        kept = f'record.by_step["cell"][{n}, {before}, {at.index[-1]}]'
    else:
        kept = "0" if at.record.saved["c0"] is None else f'record.saved["c0"][{n}, {d}, {unit}]'
    return f"""{_gate_sums(layer, n, t, d, unit)}
        sums = from_input + from_hidden  # for the input gate, the forget gate, the candidate and the output gate
        input_gate = 1 / (1 + np.exp(-sums[0]))  # how much of the candidate comes in
        forget_gate = 1 / (1 + np.exp(-sums[1]))  # how much of the cell state stays
        candidate = np.tanh(sums[2])  # what may come in
        output_gate = 1 / (1 + np.exp(-sums[3]))  # how much is shown
        cell_before = {kept}  # the cell state of the step before
        cell = forget_gate * cell_before + input_gate * candidate  # the new cell state
        result = output_gate * np.tanh(cell)"""


def gru(layer: Any, at: Question) -> str:
    if at.of != "y":
        return _recurrent_gradient(layer, at)
    n, t, d, unit = _cell(layer, at)
    if t >= at.lengths[n]:
        return PADDING
    return f"""{_gate_sums(layer, n, t, d, unit)}
        reset = 1 / (1 + np.exp(-from_input[0] - from_hidden[0]))  # how much of the past the candidate sees
        update = 1 / (1 + np.exp(-from_input[1] - from_hidden[1]))  # how much of the old state stays
        candidate = np.tanh(from_input[2] + reset * from_hidden[2])  # what may come in
        result = (1 - update) * candidate + update * hidden[{unit}]"""


def _cell(layer: Any, at: Question) -> tuple[int, int, int, int]:
    """The sample, the step, the direction and the unit of an output."""
    n = at.index[0]
    d, unit = divmod(at.index[-1], layer.units)
    last = 0 if d else int(at.lengths[n]) - 1  # the backward direction ends at step 0
    return n, last if layer.output == "last" else at.index[1], d, unit


def _gate_sums(layer: Any, n: int, t: int, d: int, unit: int) -> str:
    gates = len(layer.gate_names)
    return f"""
        rows = {[(d * gates + gate) * layer.units + unit for gate in range(gates)]}  # this unit's row for each gate
        inputs = record.x[{n}, {t}]  # at step {t}
        hidden = record.saved["hs_before"][{t}, {n}, {d}]  # the state that the step before left
        from_input = layer.input_weights[rows] @ inputs + layer.bias[rows]  # W x + b
        from_hidden = layer.recurrent_weights[rows] @ hidden  # R h"""


def _recurrent_gradient(layer: Any, at: Question) -> str:
    """Backpropagation through time has left the gradient of each gate's sum in `by_step`."""
    if at.of == "dx":
        names, H = [f"d_{gate}" for gate in layer.gate_names], layer.units
        return f"""
            gates = np.array([record.by_step[name][{at.place}].reshape(-1, {H}) for name in {names}])
            deltas = gates.swapaxes(0, 1).reshape(-1, {H})  # the gradient of each gate's sum, a row for each gate
            weights = layer.input_weights[:, {at.index[-1]}].reshape(-1, {H})  # each one's weight for this input
            {summed("deltas", "weights")}"""
    block, unit = divmod(at.index[0], layer.units)
    d, gate = block // len(layer.gate_names), layer.gate_names[block % len(layer.gate_names)]
    own = f"[:, :, {d * layer.units + unit}]"
    deltas = f'deltas = record.by_step["d_{gate}"]{own}  # the gradient of this {gate} sum, by sample and step'
    if at.of == "dbias":
        return f"{deltas}\nresult = deltas.sum()"
    column = at.index[1]
    state_before = f'record.saved["hs_before"][:, :, {d}, {column}].T'
    if at.of == "dinput_weights":
        inputs = f"record.x[:, :, {column}]  # what this weight multiplied"
    elif gate == "candidate" and "reset" in layer.gate_names:
        inputs = f'{state_before} * record.by_step["reset"]{own}  # the state before, reset'
    else:
        inputs = f"{state_before}  # the state before"
    return f"""
        {deltas}
        inputs = {inputs}
        {summed("inputs", "deltas")}"""
