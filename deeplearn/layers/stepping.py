"""What causal attention and position embeddings share when a sequence comes piece by piece: a count of its steps.

They keep a state only where a caller asks for one, by setting ctx.cache_length. So a training step keeps none, and
each piece that `sequence_length` cuts is a sequence of its own to them.
"""

import numpy as np

from deeplearn import ops
from deeplearn.layers.context import Context
from deeplearn.layers.exporting import Nodes
from deeplearn.layers.layer import Layer
from deeplearn.layers.sequence_input import lengths_of
from deeplearn.ops import Array


def count_steps(layer: Layer, x: Array, ctx: Context) -> tuple[Array | None, Array | None]:
    """Return how many steps each sequence had before x, and how many it has with x. Note the latter as `steps_seen`.

    Where no state is read or kept, they are None and ctx.lengths.
    """
    N = x.shape[-1]
    seen = ctx.carried(layer, "steps_seen") if layer.carries else None
    if seen is None:
        if ctx.cache_length is None or not layer.carries:
            return None, ctx.lengths
        seen = np.zeros_like(x, shape=N)
    if seen.shape not in ((1,), (N,)):
        raise ValueError(
            f"{layer!r} holds the state of {seen.size} sequences, but it was given {N}. "
            "Go on with as many sequences, or use net.reset_state()."
        )
    earlier, total, seen = ops.count_steps(np.broadcast_to(seen, (N,)), lengths_of(x, ctx))
    ctx.write(layer, steps_seen=seen)
    return earlier, total


def refuse_gradients_after_state(layer: Layer, earlier: Array | None) -> None:
    if earlier is not None:
        raise ValueError(
            f"{layer!r} holds a state from earlier predictions, through which no gradient can pass. "
            "Use net.reset_state(), and give the whole sequence."
        )


def refuse_export_with_state(layer: Layer, nodes: Nodes) -> None:
    if any(getattr(layer, name) is not None for name in layer.carries):
        raise ValueError(f"{nodes.title!r} holds a state from earlier predictions. Export net.reset_state() instead.")
