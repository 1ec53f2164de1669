"""Autoregressive forecasting and text generation: a network's output at one step becomes its input at the next."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.data.columns import matched_columns
from deeplearn.data.sequences import read_sequences
from deeplearn.layers import Classification, Context, LabelOutput, SequenceInput
from deeplearn.network import state
from deeplearn.network.data import Data
from deeplearn.network.forward import forward
from deeplearn.network.graph import Graph
from deeplearn.network.sequence_data import vocabulary_of
from deeplearn.network.shapes import Extent
from deeplearn.network.tape import Tape
from deeplearn.ops import Array
from deeplearn.training import chosen_seed

Choice = Callable[[np.ndarray], Any]  # from the answer at one step, (K,), to the input at the next


def forecast(
    graph: Graph, extents: dict[str, list[Extent]], dtype: np.dtype, past: Any, steps: Any, observed: Any, device: str
) -> np.ndarray:
    entry = _only_input(graph, "forecast")
    features, answers = entry.shape[0], extents[graph.ends[0]][0].shape[0]
    if isinstance(graph.layers[graph.ends[0]], LabelOutput) or entry.vocabulary or answers != features:
        raise ValueError(
            f"forecast feeds a step's answer back in, so the network must end in L.FullyConnected({features}) and "
            "L.Regression(), and be trained on x = series[:-1] with the targets series[1:]."
        )
    if (steps is None) == (observed is None):
        raise ValueError("Give either the number of steps to forecast, or the observed values to go on from.")
    if observed is None:
        ys = _loop(graph, dtype, past, checks.whole_number("steps", steps), entry.measured_from_origin, device)
    else:
        truth = read_sequences("observed", matched_columns(observed, entry.column_names), features, np.float64)
        _require_one("observed", len(truth.lengths))
        values = iter(entry.measured_from_origin(truth.steps))
        ys = _loop(graph, dtype, past, len(truth.steps), lambda y: next(values), device)
    return ys[:, 0] if np.ndim(past) <= 1 else ys


def generate(
    graph: Graph, dtype: np.dtype, start: str, length: int, temperature: float, seed: int | None, device: str
) -> str:
    _only_input(graph, "generate")
    vocabulary, last = vocabulary_of(graph), graph.layers[graph.ends[0]]
    symbols = [] if not isinstance(last, Classification) or last.classes is None else last.classes.tolist()
    if not (vocabulary and symbols and set(symbols) <= set(vocabulary.symbols)):
        raise ValueError(
            "generate needs a network that starts with L.SequenceInput(vocabulary) and has been trained to name the "
            "next symbol: on pieces of text[:-1], with pieces of text[1:] as the targets."
        )
    numbers = [vocabulary.encode(symbol) for symbol in symbols]
    temperature, rng = checks.number("temperature", temperature), np.random.default_rng(chosen_seed(seed))
    written: list[str] = []

    def choose(p: np.ndarray) -> np.ndarray:
        k = _drawn(p, temperature, rng)
        written.append(symbols[k])
        return numbers[k]

    _loop(graph, dtype, start, checks.whole_number("length", length), choose, device, keep=False)
    return vocabulary.join(written)


def _drawn(p: np.ndarray, temperature: float, rng: np.random.Generator) -> int:
    """Draw k with a probability in proportion to p[k]^(1 / temperature). Temperature 0 gives the most probable."""
    best = p.argmax()
    if temperature < 1e-6:
        return int(best)
    sums = ((p / p[best]) ** (1 / temperature)).cumsum(dtype=np.float64)
    return int(sums.searchsorted(rng.random() * sums[-1], side="right"))


def _loop(
    graph: Graph, dtype: np.dtype, start: Any, steps: int, choose: Choice, device: str, keep: bool = True
) -> np.ndarray:
    """Read `start`, then go on for some steps. With `keep`, return the outputs as (steps, K)."""
    data = Data.of(graph, dtype, start)
    _require_one("The start", data.length)
    for use in graph.on_sequences:
        state.require_room(use, np.array([data.steps + steps - 1]))  # the last answer is not read
    cache_length = state.cache_length(graph, data.steps + steps)
    with ops.using(device) as chosen:
        graph = graph.copy(ops.to_device) if chosen == "gpu" else graph
        carrier = state.Carrier(graph, batch_size=1)

        def run(inputs: dict[str, Sequence[Array]]) -> Array:
            ctx = Context(state=carrier.first(1))
            ctx.cache_length = cache_length
            [output], _ = forward(graph, Tape(ctx), inputs, keep=graph.ends)
            carrier.keep(ctx)
            y = output.array
            return y[:, -1, 0] if y.ndim == 3 else y[:, 0]

        [(name, (first, lengths))] = data.one_batch()[0].items()
        y = run({name: (first, lengths)}).copy()
        x, one = first[:, :1].copy(), np.ones_like(lengths)
        replay = ops.Replay()
        answers = np.empty((steps if keep else 1, len(y)), dtype)
        for t in range(steps):
            answer = answers[t * keep] = ops.to_numpy(y)
            x[:, 0, 0] = ops.to_device(choose(answer))
            for _ in replay.steps(1):
                ops.assign(y, run({name: (x, one)}))
    return answers


def _only_input(graph: Graph, call: str) -> SequenceInput:
    state.require_stepwise(graph, call)
    [entry, *others] = graph.inputs.values()
    if others or len(graph.ends) > 1 or not isinstance(entry, SequenceInput):
        raise ValueError(f"{call} needs a network with one L.SequenceInput and one output.")
    return entry


def _require_one(name: str, count: int) -> None:
    if count != 1:
        raise ValueError(f"{name} must be one sequence, but it is {count}. Make one call for each.")
