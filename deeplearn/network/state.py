"""State that outlasts a batch: from one piece of a sequence to the next, and from one prediction to the next.

A layer names its state in `carries`, leaves it with ctx.write, with the batch axis last, and finds it with ctx.carried.
"""

import numpy as np

from deeplearn import ops
from deeplearn.layers import Context, Layer, Tokens
from deeplearn.network import over_time
from deeplearn.network.graph import Graph
from deeplearn.ops import Array

State = dict[tuple[int, str], Array]  # by (id(layer), name)


def written(graph: Graph, ctx: Context) -> State:
    """The state that a pass has left for the next."""
    state = {}
    for path, layer in graph.walk():
        for key in ((id(layer), name) for name in layer.carries):
            if (times := ctx.writes[key]) > 1:
                raise ValueError(f"{path!r} runs {times} times in a pass, so it has no one state to carry on.")
            if times:
                state[key] = ctx.state[key]
    return state


class Carrier:
    """Keeps the state between steps. It is copied into the same arrays each time."""

    def __init__(self, graph: Graph, batch_size: int) -> None:
        self.graph, self.batch_size = graph, batch_size
        self.kept: State = {}

    def first(self, N: int) -> State:
        """The state of the first N sequences."""
        return {key: array[..., :N] for key, array in self.kept.items()}

    def keep(self, ctx: Context) -> None:
        for key, value in written(self.graph, ctx).items():
            if key not in self.kept:
                self.kept[key] = np.zeros_like(value, shape=(*value.shape[:-1], self.batch_size), order="C")
            if value is not ctx.first_state.get(key):  # a key-value cache is filled where it lies
                ops.assign(self.kept[key][..., : value.shape[-1]], value)


def stored_names(graph: Graph) -> list[tuple[str, str]]:
    """The (path, name) of each state that is stored in a layer."""
    return [
        (path, name) for path, layer in graph.walk() for name in layer.carries if getattr(layer, name, None) is not None
    ]


def reset(graph: Graph) -> None:
    for path, name in stored_names(graph):
        setattr(graph.find(path)[1], name, None)


def drop_partial_cache(graph: Graph) -> None:
    """After an edit, a new layer would not have seen the steps that the others have cached. Then all start afresh."""
    counts = [layer for _, layer in graph.walk() if "steps_seen" in layer.carries]
    if len({tuple(np.ravel(_steps_seen(layer))) for layer in counts}) > 1:
        reset(graph)


def cache_length(graph: Graph, more: int) -> int:
    """The steps that a key-value cache must hold, for its longest sequence to go on by `more` steps."""
    return more + max(int(np.max(_steps_seen(layer))) for _, layer in graph.walk())


def require_room(use: over_time.Use, lengths: np.ndarray) -> None:
    """Refuse sequences that are too long for a layer, together with the steps that its state has seen."""
    limit, seen = use.layer.most_steps, _steps_seen(use.layer)
    if limit is None or np.size(seen) not in (1, len(lengths)):  # the layer itself refuses another number of sequences
        return
    totals = (lengths + seen).astype(int)
    if totals[n := totals.argmax()] > limit:
        counting = f", counting the {totals[n] - lengths[n]} of the network's state" if np.any(seen) else ""
        fix = "Use net.reset_state()" if np.any(seen) else "Cut it into shorter ones"
        raise ValueError(
            f"{use.title} takes sequences of up to {limit} steps, but sequence {n} has {totals[n]}{counting}. "
            f"{fix}, or build the network with a longer position table."
        )


def _steps_seen(layer: Layer) -> np.ndarray | int:
    seen = getattr(layer, "steps_seen", None) if "steps_seen" in layer.carries else None
    return 0 if seen is None else seen


def require_stepwise(graph: Graph, call: str) -> None:
    """Refuse a network for which going on from a state would not give what the whole sequence gives."""
    if decoder := graph.lineages.decoder():
        raise ValueError(
            f"{call} goes on from a state, but {decoder.title} needs the whole of another sequence. "
            "Call predict on that sequence and all the steps so far, and take the last step of its answer."
        )
    for use in graph.on_sequences:
        if not over_time.runs_in_pieces(use):
            raise ValueError(
                f"{call} goes on from a state, but {use.title} needs the steps around each step. "
                "Use predict on the whole sequence, or layers that carry their state, such as LSTM, GRU or "
                "causal self-attention."
            )
    for path, layer in graph.walk():
        if isinstance(layer, Tokens):
            raise ValueError(f"{call} goes on from a state, but {path!r} (Tokens) reads a whole map. Use predict.")
    if not any(layer.carries for _, layer in graph.walk()):
        raise ValueError(
            f"{call} needs a network with a recurrent layer, such as L.LSTM, or with causal self-attention. "
            "Use predict instead."
        )
