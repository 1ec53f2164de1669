"""From an ONNX file to a network: its inputs, then each node in turn, then its outputs."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from deeplearn.exchange.onnx import constants
from deeplearn.exchange.onnx.draft import Draft, Tensor
from deeplearn.exchange.onnx.ends import Pixels, add_input, add_loss, describe_input
from deeplearn.exchange.onnx.files import STANDARD_DOMAINS, Unsupported, open_model
from deeplearn.exchange.onnx.notes import read_notes
from deeplearn.exchange.onnx.operators import OPERATORS, call_operator
from deeplearn.network import Network

OLDEST_OPSET = 7
ANY_BATCH = 7919  # stands for a batch size that the file leaves open. No other length is likely to be this prime.
FLOATS: dict[int, Any] = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.DOUBLE: np.float64}


def read_network(path: str | os.PathLike, classes: Any, size: Any, pixels: Pixels) -> Network:
    path = Path(path).expanduser()
    model = open_model(path, {*OPERATORS, *constants.OPERATORS, "Shape"})
    try:
        reader, notes = GraphReader(model), read_notes(model)
        for declared in reader.inputs:
            reader.read_input(declared, size, pixels)
        for node in model.graph.node:
            reader.read_node(node)
        if classes is not None and len(model.graph.output) > 1:
            raise ValueError("It has several outputs, so classes= is ambiguous. Set net[name].classes afterwards.")
        ends = [reader.read_output(output.name, classes, notes) for output in model.graph.output]
        net = reader.draft.network(ends, reader.dtype)
        for layer in net.graph.inputs.values():
            describe_input(net, layer, pixels, notes)
    except (ValueError, KeyError, TypeError) as error:
        raise _reworded(error, f"Cannot import {path}. {error}") from error
    return net


class GraphReader:
    """Keeps the values read so far by name: a Tensor if it depends on the input, and otherwise an array."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph, opset = model.graph, _opset(model)
        self.values: dict[str, Any] = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.inputs = [declared for declared in graph.input if declared.name not in self.values]
        self.dtype, batch = _type_and_batch(self.inputs)
        self.draft = Draft(opset, batch)
        self.constants = constants.Constants(opset)
        self.from_shapes: set[str] = set()  # the constants that may hold the batch size
        self.readers = Counter(name for node in graph.node if node.op_type != "Shape" for name in node.input)
        self.readers.update(output.name for output in graph.output)

    def read_input(self, declared: onnx.ValueInfoProto, size: Any, pixels: Pixels) -> None:
        self._keep(declared.name, add_input(self.draft, declared, size, pixels))

    def read_node(self, node: onnx.NodeProto) -> None:
        self.draft.title = node.name or node.output[0]
        try:
            if used := [name for name in node.output[1:] if name and self.readers[name]]:
                raise Unsupported(f"its further output {used[0]!r} is used, but only the first is supported")
            self._keep(node.output[0], self._result(node))
        except (ValueError, TypeError, IndexError, RuntimeError) as error:
            raise _reworded(
                error, f"The {node.op_type} node {self.draft.title!r}: {str(error).rstrip('.')}."
            ) from error

    def read_output(self, name: str, classes: Any, notes: dict[str, Any]) -> str:
        if not isinstance(self.values[name], Tensor):
            raise Unsupported(f"Its output {name!r} is a constant.")
        classes = notes.get(f"{name}.classes") if classes is None else classes
        return add_loss(self.draft, self.values[name], classes, notes.get(f"{name}.loss"))

    def _result(self, node: onnx.NodeProto) -> Any:
        inputs: list[Any] = [self.values[name] if name else None for name in node.input]
        attributes = {attribute.name: _plain(attribute) for attribute in node.attribute}
        if node.op_type == "Shape":
            self.from_shapes.add(node.output[0])
            whole = (self.draft.batch, *inputs[0].dims) if isinstance(inputs[0], Tensor) else np.shape(inputs[0])
            return np.array(whole[attributes.get("start") : attributes.get("end")], np.int64)
        uses_shapes = bool(self.from_shapes.intersection(node.input))
        if not any(isinstance(x, Tensor) for x in inputs):
            self.from_shapes.update(node.output if uses_shapes else ())
            return self.constants.evaluate(node, inputs)
        if node.op_type not in OPERATORS:
            raise Unsupported("this operator is supported only on constants")
        if uses_shapes and node.op_type != "Reshape":
            raise Unsupported("it computes with a tensor's shape, which only Reshape may do")
        return call_operator(node.op_type, self.draft, inputs, attributes)

    def _keep(self, name: str, value: Any) -> None:
        self.values[name] = value
        if isinstance(value, Tensor) and self.readers[name] > 1:
            self.draft.shared.add(value.layer)


def _plain(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _opset(model: onnx.ModelProto) -> int:
    opset = max((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), default=1)
    newest = onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opset <= newest:
        fix = "Convert it with onnx.version_converter" if opset < OLDEST_OPSET else "Upgrade the onnx package"
        raise Unsupported(f"It has opset {opset}, outside {OLDEST_OPSET} to {newest}. {fix}.")
    return opset


def _type_and_batch(inputs: list[onnx.ValueInfoProto]) -> tuple[np.dtype, int]:
    """The float type of the first input, and the batch size that all of them share."""
    types = [declared.type.tensor_type for declared in inputs]
    if not types or any(kind.elem_type not in FLOATS or not kind.shape.dim for kind in types):
        raise Unsupported("Its inputs must be batches of float32 or float64, with declared shapes.")
    batches = {kind.shape.dim[0].dim_value for kind in types}
    fixed = {batch for batch in batches if batch > 0}
    if len(fixed) > 1:
        raise Unsupported(f"Its inputs must share their first axis, the batch, but they have {sorted(batches)}.")
    return FLOATS[types[0].elem_type], max(fixed, default=ANY_BATCH)


def _reworded(error: Exception, message: str) -> ValueError:
    return Unsupported(message) if isinstance(error, Unsupported) else ValueError(message)
