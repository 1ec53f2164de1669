"""State that outlasts a batch: from one piece of a sequence to the next, and from one prediction to the next.

A layer names its state in `carries`, leaves it with ctx.write, with the batch axis last, and finds it with ctx.carried.
"""

import numpy as np

from deeplearn import ops
from deeplearn.layers import Context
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
            ops.assign(self.kept[key][..., : value.shape[-1]], value)


def stored_names(graph: Graph) -> list[tuple[str, str]]:
    """The (path, name) of each state that is stored in a layer."""
    return [
        (path, name) for path, layer in graph.walk() for name in layer.carries if getattr(layer, name, None) is not None
    ]


def reset(graph: Graph) -> None:
    for path, name in stored_names(graph):
        setattr(graph.find(path)[1], name, None)


def require_stepwise(graph: Graph, call: str) -> None:
    """Refuse a network for which going on from a state would not give what the whole sequence gives."""
    for use in graph.on_sequences:
        if not over_time.runs_in_pieces(use):
            raise ValueError(
                f"{call} goes on from a state, but {use.title} needs the steps around each step. "
                "Use predict on the whole sequence, or layers that carry their state, such as LSTM or GRU."
            )
    if not any(layer.carries for _, layer in graph.walk()):
        raise ValueError(f"{call} needs a network with a recurrent layer, such as L.LSTM. Use predict instead.")
