"""A network as a table."""

from deeplearn.layers import Layer
from deeplearn.layers.layer import shape_text
from deeplearn.network.graph import Graph, Port
from deeplearn.network.shapes import Extent
from deeplearn.text import aligned, size_text


def table(graph: Graph, extents: dict[str, list[Extent]]) -> str:
    """A line for each layer, with those inside a block indented below it. "Field" is the receptive field."""
    rows = [("", "Name", "Layer", "Output", "Parameters", "Field", "Settings")]
    names = list(graph.layers)
    for index, name in enumerate(names):
        ports = [graph.sources.get(Port(name, place), Port("?")) for place in range(graph.layers[name].input_count)]
        sources = [f"{port.layer}/out{port.place + 1}" if port.place else port.layer for port in ports]
        for path, layer in graph.layers[name].walk(name):
            outputs = extents.get(path, [])
            notes = [layer.summary(), "frozen" if layer.frozen else ""]
            if path == name and sources and sources != names[index - 1 : index]:
                notes.append(f"reads {' and '.join(sources)}")
            rows.append(
                (
                    str(index) if path == name else "",
                    "  " * path.count("/") + path.rpartition("/")[2],
                    type(layer).__name__,
                    ", ".join(shape_text(output.shape) for output in outputs),
                    f"{parameter_count(layer):,}" if parameter_count(layer) else "",
                    size_text(outputs[0].field or ()) if outputs else "",
                    "; ".join(filter(None, notes)),
                )
            )
    return aligned(rows, "><<<><<")


def parameter_count(layer: Layer) -> int:
    parts = {id(part): part for _, part in layer.walk()}
    return sum(getattr(part, name).size for part in parts.values() for name in part.parameter_names)
