"""State that outlasts a batch: from one piece of a sequence to the next, and from one prediction to the next.

A layer names its state in `carries`, leaves it with ctx.write, with the batch axis last, and finds it with ctx.carried.
"""

import numpy as np

from deeplearn import ops
from deeplearn.layers import BiLSTM, Context, Conv1d, GlobalAveragePool1d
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
    """Keeps the state between steps, in arrays that stay where they are, so that the steps can be replayed."""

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
    """Going on from a state must give what the whole sequence would."""
    for path, layer in graph.walk():
        if isinstance(layer, BiLSTM | GlobalAveragePool1d) or (isinstance(layer, Conv1d) and layer.size > 1):
            raise ValueError(
                f"{call} goes on from a state, but {path!r} ({type(layer).__name__}) needs the steps around each step. "
                "Use predict on the whole sequence, or build the network of LSTM or GRU layers."
            )
    if not any(layer.carries for _, layer in graph.walk()):
        raise ValueError(f"{call} needs a network with a recurrent layer, such as L.LSTM. Use predict instead.")
