"""From a network or a pipeline to an ONNX file: its inputs, its nodes, its outputs, and notes on how to use it."""

import math
import os

import numpy as np
import onnx
from onnx import TensorProto

from deeplearn import layers as L
from deeplearn.classifiers import Pipeline
from deeplearn.exchange.onnx.files import MAX_BYTES, Unsupported
from deeplearn.exchange.onnx.network_nodes import network_nodes
from deeplearn.exchange.onnx.nodes import IR_VERSION, OPSET, Nodes
from deeplearn.exchange.onnx.notes import write_notes
from deeplearn.exchange.onnx.step_nodes import pipeline_nodes
from deeplearn.io.atomic import replacing
from deeplearn.layers.exporting import Tensor
from deeplearn.network import Network


def write_model(source: Network | Pipeline, path: str | os.PathLike) -> None:
    nodes = Nodes()
    if isinstance(source, Network):
        _network(nodes, source)
    elif isinstance(source, Pipeline):
        _pipeline(nodes, source)
    else:
        raise TypeError(f"to_onnx takes a dl.Network or a pipeline, then a path, but it got a {type(source).__name__}.")
    if sum(constant.ByteSize() for constant in nodes.constants) > MAX_BYTES:
        raise Unsupported("Its weights take more than the 2 GB that an ONNX file holds. Use dl.save instead.")
    graph = onnx.helper.make_graph(nodes.nodes, "deeplearn", nodes.inputs, nodes.outputs, nodes.constants)
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="deeplearn")
    write_notes(model, nodes.notes)
    content = model.SerializeToString()
    try:
        onnx.checker.check_model(content)
    except onnx.checker.ValidationError as error:
        raise ValueError(f"The graph is not valid ONNX. Check the to_onnx of your own layers. {error}") from None
    with replacing(path) as file:
        file.write(content)


def _network(nodes: Nodes, net: Network) -> None:
    net.ready()
    nodes.reserve(*net.graph.inputs, *net.graph.ends)
    sequences = [name for name, layer in net.graph.inputs.items() if isinstance(layer, L.SequenceInput)]
    suffixes = {name: f"_{name}" if place else "" for place, name in enumerate(sequences)}
    inputs = {
        name: _network_input(nodes, name, layer, suffixes.get(name, "")) for name, layer in net.graph.inputs.items()
    }
    time_axes = {inputs[name].lengths: f"T{suffix}" for name, suffix in suffixes.items()}
    for name, y in network_nodes(nodes, net, inputs).items():
        if len(y.sample) == 2:
            nodes.output(
                name,
                nodes.add("Transpose", nodes.masked(y), perm=(0, 2, 1)),
                ["N", time_axes.get(y.lengths, y.sample[1]), y.sample[0]],
            )
        else:
            nodes.output(name, y, ["N", *y.sample])
        _note_loss(nodes, name, net.graph.losses.get(name), y.sample[0])


def _note_loss(nodes: Nodes, name: str, layer: L.Output | None, outputs: int) -> None:
    """Note what reading the file needs to end the network in the same layer."""
    if isinstance(layer, L.BinaryClassification):
        nodes.notes[f"{name}.loss"] = "binary cross-entropy"
    elif isinstance(layer, L.AbsoluteError):
        nodes.notes[f"{name}.loss"] = "absolute error"
    classes = getattr(layer, "classes", None)
    if classes is not None and (len(classes) == outputs or isinstance(layer, L.BinaryClassification)):
        nodes.notes[f"{name}.classes"] = classes


def _network_input(nodes: Nodes, name: str, layer: L.Input, suffix: str) -> Tensor:
    nodes.title = name
    nodes.notes[f"{name}.credit"] = layer.credit or None
    nodes.notes[f"{name}.largest"], nodes.notes[f"{name}.input_kind"] = layer.input_scale
    nodes.notes[f"{name}.columns"] = getattr(layer, "column_names", None)
    if layer.origin is not None:
        raise ValueError(
            f"An ONNX graph takes float32, which is too coarse for feature {np.flatnonzero(layer.origin)[0]} of "
            f"{name!r}: its values lie close together, far from zero. Subtract their mean, and train again."
        )
    if isinstance(layer, L.SequenceInput):
        return _sequence_input(nodes, name, layer, suffix)
    if isinstance(layer, L.ImageInput):
        nodes.notes[f"{name}.preparation"] = layer.preparation and layer.preparation.description()
    return Tensor(nodes.input(name, ["N", *layer.shape]), layer.shape)


def _sequence_input(nodes: Nodes, name: str, layer: L.SequenceInput, suffix: str) -> Tensor:
    """Declare two inputs: the padded steps (N, T, F), or for text the symbols (N, T); and the true lengths.

    Each sequence input has its own T and lengths. After the first, their names end in the `suffix`.
    """
    if layer.vocabulary is None:
        x = nodes.add("Transpose", nodes.input(name, ["N", f"T{suffix}", layer.shape[0]]), perm=(0, 2, 1))
    else:
        nodes.notes[f"{name}.vocabulary"] = layer.vocabulary.description()
        x = nodes.add("Unsqueeze", nodes.input(name, ["N", f"T{suffix}"], TensorProto.INT64), [1])  # (N, 1, T)
        x = nodes.add("Equal", x, np.arange(layer.shape[0])[:, None]) if layer.one_hot else x
        x = nodes.cast(x, np.float32)
    return Tensor(x, layer.shape, nodes.input(nodes.new_name(f"lengths{suffix}"), ["N"], TensorProto.INT32))


def _pipeline(nodes: Nodes, pipeline: Pipeline) -> None:
    nodes.reserve("input", "output")
    nodes.title = "pipeline"
    x = nodes.input("input", ["N", math.prod(pipeline.features.shape)])
    width = math.prod(pipeline[-1].sizes[1]) if pipeline.classes is None else len(pipeline.classes)
    nodes.output("output", pipeline_nodes(nodes, pipeline, x), ["N", width])
    nodes.notes |= {"input.columns": pipeline.features.names, "output.classes": pipeline.classes}
    nodes.notes["input.largest"], nodes.notes["input.input_kind"] = pipeline.input_scale
