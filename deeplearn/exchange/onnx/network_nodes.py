"""Writing a whole network: its layers in order, and the layers inside each block as its `forward` runs them."""

from collections.abc import Sequence
from typing import Any, NoReturn

from deeplearn import layers as L
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.exchange.onnx.nodes import Nodes
from deeplearn.layers.exporting import Tensor
from deeplearn.layers.layer import Shape
from deeplearn.network import Network
from deeplearn.network.graph import Port
from deeplearn.network.lineage import passes_on_lengths
from deeplearn.network.shapes import output_shapes
from deeplearn.network.tape import block_outputs, chain_and_values, packed, unpacked


class Symbol(L.Value):
    """Stands for a value of the ONNX graph as the x of a block's `forward`."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    @property
    def shape(self) -> Shape:
        return (*self.tensor.sample, 1)

    @property
    def value(self) -> NoReturn:
        raise Unsupported("A block that looks at its data, as for an `if`, cannot be exported: its graph is not fixed.")


def network_nodes(nodes: Nodes, net: Network, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Write every layer, and return the network's outputs by name."""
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
        x = [Symbol(inputs[name])] if name in inputs else [values[port] for port in net.graph.feeding(name)]
        values.update({Port(name, place): y for place, y in enumerate(unpacked(run(layer, *x)))})
    ends = {}
    for name in net.graph.ends:
        count = net[name].output_count
        for place in range(count):
            ends[name if count == 1 else f"{name}_{place + 1}"] = values[Port(name, place)].tensor
    return ends


def _layer_nodes(nodes: Nodes, layer: L.Layer, x: Sequence[Any]) -> tuple[Symbol, ...]:
    if not layer.has_matching("to_onnx", "forward"):
        raise Unsupported(
            f"Cannot export {nodes.title!r}: ONNX has no counterpart of {type(layer).__name__}. "
            "Give the class a method to_onnx(self, nodes, x), which can `return nodes.add('Relu', x)`, for example."
        )
    tensors = [symbol.tensor for symbol in x]
    names = unpacked(layer.to_onnx(nodes, packed(tensors)))  # type: ignore[attr-defined]
    shapes = output_shapes(layer, [tensor.sample for tensor in tensors])
    lengths = next((tensor for tensor in tensors if len(tensor.sample) == 2), tensors[0]).lengths
    lengths = lengths if passes_on_lengths([tensor.sample for tensor in tensors]) else None
    return tuple(Symbol(Tensor(name, shape, lengths)) for name, shape in zip(names, shapes, strict=True))
