"""One batch's way through a graph."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from deeplearn import ops
from deeplearn.layers import Classification, Input, Layer, Softmax, Value
from deeplearn.network.graph import Graph, Port
from deeplearn.network.tape import Tape, unpacked
from deeplearn.ops import Array


def forward(
    graph: Graph,
    tape: Tape,
    inputs: dict[str, Sequence[Array]],
    targets: dict[str, Array] | None = None,
    keep: Sequence[str] = (),
) -> tuple[list[Array], dict[str, list[Array]]]:
    """The outputs of the layers in `keep`; and for each output layer that has targets, its loss and its reports.

    Only the layers that these depend on are run, and a value is dropped as soon as its last reader has it.
    """
    targets = targets or {}
    names = _needed(graph, [*keep, *targets])
    readers = Counter(port for name in names for port in graph.feeding(name))
    readers.update(Port(name, place) for name in keep for place in range(graph.layers[name].output_count))
    values: dict[Port, Value] = {}
    reports = {}

    def read(port: Port) -> Value:
        readers[port] -= 1
        return values[port] if readers[port] else values.pop(port)

    while names:
        name = names.pop(0)
        layer = graph.layers[name]
        if isinstance(layer, Input):
            x = [
                Value(array, tracked=tape.everything and tape.record) for array in layer.receive(inputs[name], tape.ctx)
            ]
        else:
            x = [read(port) for port in graph.feeding(name)]
        # Two layers may run as one: a softmax with its loss, or a batch normalisation with its ReLU.
        chain, with_softmax = [layer], False
        if names and readers[Port(name)] == 1 and graph.feeding(names[0]) == [Port(name)]:  # only the next one reads it
            following = graph.layers[names[0]]
            with_softmax = names[0] not in keep and not tape.everything and _may_fuse_with_loss(layer, following)
            if with_softmax or tape.fuses(layer, following):
                name, chain = names.pop(0), [following] if with_softmax else [layer, following]
        x = list(unpacked(tape.run(chain, x)))
        if name in targets:
            reports[name] = tape.loss(graph.losses[name], x[0], targets[name], with_softmax)
        values.update({Port(name, place): value for place, value in enumerate(x) if readers[Port(name, place)]})
    return [
        values[Port(name, place)].array for name in keep for place in range(graph.layers[name].output_count)
    ], reports


def _may_fuse_with_loss(layer: Layer, following: Any) -> bool:
    if (type(layer), type(following)) != (Softmax, Classification):
        return False
    methods = layer.forward, layer.backward, following.loss, following.loss_with_softmax
    return ops.may_be_skipped(*methods, ops.softmax, ops.softmax_backward, ops.cross_entropy)


def _needed(graph: Graph, goals: Sequence[str]) -> list[str]:
    """The goals and all the layers that feed them, in running order."""
    needed = set(goals)
    for name in reversed(graph.layers):
        if name in needed:
            needed.update(port.layer for port in graph.feeding(name))
    return [name for name in graph.layers if name in needed]
