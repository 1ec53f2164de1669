"""Writing a whole network: its layers in order, and the layers inside each block as its `forward` runs them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import layers as L
from deeplearn.exchange.onnx import sequence_nodes  # noqa: F401 (it adds to WRITERS)
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.exchange.onnx.layer_nodes import WRITERS, Symbol
from deeplearn.exchange.onnx.nodes import Nodes
from deeplearn.network import Network
from deeplearn.network.graph import Port
from deeplearn.network.tape import block_outputs, chain_and_values, packed, unpacked


def network_nodes(nodes: Nodes, net: Network, inputs: dict[str, Symbol]) -> dict[str, Symbol]:
    """Write every layer. Gives the symbol of each of the network's ends."""
    values: dict[Port, Symbol] = {}
    paths = {id(layer): path for path, layer in net.graph.walk()}

    def run(layers: Any, *x: Any) -> Any:
        chain, symbols = chain_and_values(layers, x)
        for layer in chain:
            if isinstance(layer, L.Block):
                symbols = block_outputs(layer, layer.forward(packed(symbols), run))
            else:
                nodes.title = paths.get(id(layer), type(layer).__name__.lower())
                count, symbols = len(nodes.nodes), _layer_nodes(nodes, layer, symbols)
                if len(nodes.nodes) > count:  # the layer's last node gets its plain name
                    nodes.nodes[-1].name = nodes.new_name(nodes.title)
        return packed(symbols)

    for name, layer in net.graph.layers.items():
        x = [inputs[name]] if name in inputs else [values[port] for port in net.graph.feeding(name)]
        values.update({Port(name, place): y for place, y in enumerate(unpacked(run(layer, *x)))})
    ends = {}
    for name in net.graph.ends:
        count = net[name].output_count
        for place in range(count):
            ends[name if count == 1 else f"{name}_{place + 1}"] = values[Port(name, place)]
    return ends


def _layer_nodes(nodes: Nodes, layer: L.Layer, x: Sequence[Any]) -> tuple[Symbol, ...]:
    """A subclass is written as its base is, unless it has a `forward` of its own."""
    bases = type(layer).__mro__
    author = next(kind for kind in bases if "forward" in vars(kind) or "to_onnx" in vars(kind))
    writer = next((WRITERS[kind] for kind in bases if kind in WRITERS), None)
    if "to_onnx" in vars(author):
        names = layer.to_onnx(nodes, packed([part.name for part in x]))  # type: ignore[attr-defined]
    elif author.__module__.startswith("deeplearn.") and writer:
        names = writer(nodes, layer, *x)
    else:
        raise Unsupported(
            f"Cannot export {nodes.title!r}: ONNX has no counterpart of {type(layer).__name__}. "
            "Give the class a method to_onnx(self, nodes, x), which can `return nodes.add('Relu', x)`, for example."
        )
    shape = layer.output_shape([part.sample for part in x])
    shapes = [shape] if np.isscalar(shape[0]) else shape
    return tuple(Symbol(name, tuple(s), x[0].lengths) for name, s in zip(unpacked(names), shapes, strict=True))
