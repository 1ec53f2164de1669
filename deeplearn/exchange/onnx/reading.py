"""From an ONNX file to a network: its inputs, then each node in turn, then its outputs."""

import inspect
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from deeplearn import checks
from deeplearn import layers as L
from deeplearn.data import Preparation
from deeplearn.exchange.onnx import constants
from deeplearn.exchange.onnx.draft import Draft, Tensor, layer_shape
from deeplearn.exchange.onnx.files import STANDARD_DOMAINS, Unsupported, open_model
from deeplearn.exchange.onnx.operators import OPERATORS
from deeplearn.layers import settings
from deeplearn.network import Network

OLDEST_OPSET = 7
ANY_BATCH = 7919  # stands for a batch size that the file leaves open. No other length is likely to be this prime.
FLOATS: dict[int, Any] = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.DOUBLE: np.float64}
# Old opsets have these as attributes, and new ones as the inputs that follow x.
FORMER_ATTRIBUTES = {
    "Dropout": ["ratio"],
    "Pad": ["pads", "value"],
    "ReduceMean": ["axes"],
    "Squeeze": ["axes"],
    "Unsqueeze": ["axes"],
}


class Pixels(NamedTuple):
    """The graph is given (scale x - mean) / std, with blue first if `bgr`."""

    scale: Any
    mean: Any
    std: Any
    bgr: bool

    @property
    def change_anything(self) -> bool:
        return any(np.any(np.not_equal(given, usual)) for given, usual in zip(self, (1, 0, 1, False), strict=True))


def read_network(path: str | os.PathLike, classes: Any, size: Any, pixels: Pixels) -> Network:
    path = Path(path).expanduser()
    model = open_model(path, {*OPERATORS, *constants.OPERATORS, "Shape"})
    notes = {entry.key: entry.value for entry in model.metadata_props}
    try:
        reader = Reader(model)
        for declared in reader.inputs:
            reader.read_input(declared, size, pixels)
        for node in model.graph.node:
            reader.read_node(node)
        if classes is not None and len(model.graph.output) > 1:
            raise ValueError("It has several outputs, so classes= is ambiguous. Set net[name].classes afterwards.")
        ends = [
            reader.read_output(output.name, _note(notes, f"{output.name}.classes") if classes is None else classes)
            for output in model.graph.output
        ]
        net = reader.draft.network(ends, reader.dtype)
        for name, layer in net.graph.inputs.items():
            layer.credit = str(_note(notes, f"{name}.credit") or "")
            _describe_input(net, layer, pixels, notes)
    except (ValueError, KeyError, TypeError) as error:
        kind = Unsupported if isinstance(error, Unsupported) else ValueError
        raise kind(f"Cannot import {path}. {error}") from error
    return net


class Reader:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        opset = max((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), default=1)
        if not OLDEST_OPSET <= opset <= onnx.defs.onnx_opset_version():
            fix = "Convert it with onnx.version_converter" if opset < OLDEST_OPSET else "Upgrade the onnx package"
            raise Unsupported(
                f"It has opset {opset}, outside {OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}. {fix}."
            )
        self.values: dict[str, Any] = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.inputs = [declared for declared in graph.input if declared.name not in self.values]
        types = [declared.type.tensor_type for declared in self.inputs]
        if not types or any(kind.elem_type not in FLOATS or not kind.shape.dim for kind in types):
            raise Unsupported("Its inputs must be batches of float32 or float64, with declared shapes.")
        batches = {kind.shape.dim[0].dim_value for kind in types}
        if len({batch for batch in batches if batch > 0}) > 1:
            raise Unsupported(f"Its inputs must share their first axis, the batch, but they have {sorted(batches)}.")
        self.dtype = FLOATS[types[0].elem_type]
        self.draft = Draft(opset, max(batches) if max(batches) > 0 else ANY_BATCH)
        self.constants = constants.Constants(opset)
        self.from_shapes: set[str] = set()  # the constants that may hold the batch size
        self.readers = Counter(name for node in graph.node if node.op_type != "Shape" for name in node.input)
        self.readers.update(output.name for output in graph.output)

    def read_input(self, declared: onnx.ValueInfoProto, size: Any, pixels: Pixels) -> None:
        dims = tuple(axis.dim_value for axis in declared.type.tensor_type.shape.dim)[1:]
        if size is not None and len(dims) == 3:
            plane = settings.pair("size", size)
            if any(0 < fixed != wanted for fixed, wanted in zip(dims[1:], plane, strict=True)):
                raise ValueError(f"Its input is fixed at {dims[1]}x{dims[2]}, so leave size out.")
            dims = (dims[0], *plane)
        if min(dims, default=1) < 1:
            fix = "Pass size=(rows, columns)" if len(dims) == 3 and dims[0] > 0 else "Export it with fixed lengths"
            raise ValueError(f"It leaves the size of {declared.name!r} open. {fix}.")
        C, *plane_of_image = shape = layer_shape(dims)
        layer = L.ImageInput((*plane_of_image, C), normalization="none") if len(shape) == 3 else L.FeatureInput(C)
        self.draft.title = declared.name
        x = self.draft.add(layer, dims=dims)
        if checks.one_of("bgr", pixels.bgr, (False, True)):
            if C != 3:
                raise ValueError(f"bgr=True needs an input of 3 channels, but {declared.name!r} has {C}.")
            self.draft.title = "to_bgr"
            x = self.draft.channels(x, np.array([2, 1, 0]))
        if pixels.change_anything:
            checked = L.FeatureInput(C, mean=pixels.mean, std=pixels.std)
            mean, std = (a.reshape(-1, *[1] * (len(dims) - 1)) for a in (checked.mean, checked.std))
            x = self.draft.affine(x, checks.positive("scale", pixels.scale) / std, -mean / std)
        self._keep(declared.name, x)

    def read_node(self, node: onnx.NodeProto) -> None:
        self.draft.title = node.name or node.output[0]
        try:
            if used := [name for name in node.output[1:] if name and self.readers[name]]:
                raise Unsupported(f"its further output {used[0]!r} is used, but only the first is supported")
            self._keep(node.output[0], self._result(node))
        except (ValueError, TypeError, IndexError, RuntimeError) as error:
            kind = Unsupported if isinstance(error, Unsupported) else ValueError
            raise kind(f"The {node.op_type} node {self.draft.title!r}: {str(error).rstrip('.')}.") from error

    def read_output(self, name: str, classes: Any) -> str:
        """End the network here with a loss, so that it can be trained. Gives that layer's name."""
        draft, y = self.draft, self.values[name]
        if not isinstance(y, Tensor):
            raise Unsupported(f"Its output {name!r} is a constant.")
        draft.title, shape = "output", layer_shape(y.dims)
        K, is_row = shape[0], shape[1:] in ((), (1, 1))
        if not (is_row and draft.shapes[y.layer][0] == K):
            y = draft.shaped(y)
        has_softmax = isinstance(draft.layers[y.layer], L.Softmax)
        if classes is None and not (has_softmax and is_row and K > 1):
            return draft.add(L.Regression(), y).layer
        if classes is not None and not (is_row and np.shape(classes) == (K,)):
            raise ValueError(f"classes must name each of its outputs, {y.dims}, but has the shape {np.shape(classes)}.")
        if not has_softmax:
            draft.title = "softmax"
            y, draft.title = draft.add(L.Softmax(), y), "output"
        layer = L.Classification()
        layer.classes = np.arange(K) if classes is None else classes  # as if learnt, so that a new head can drop them
        return draft.add(layer, y).layer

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
        for name in FORMER_ATTRIBUTES.get(node.op_type, ()):
            if name in attributes:
                inputs.append(np.array(attributes.pop(name)))
        _check_arguments(OPERATORS[node.op_type], inputs, attributes)
        return OPERATORS[node.op_type](self.draft, *inputs, **attributes)

    def _keep(self, name: str, value: Any) -> None:
        self.values[name] = value
        if isinstance(value, Tensor) and self.readers[name] > 1:
            self.draft.shared.add(value.layer)


def _check_arguments(function: Any, inputs: list[Any], attributes: dict[str, Any]) -> None:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    keywords = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
    if unknown := sorted(set(attributes) - keywords):
        raise Unsupported(f"its attribute {unknown[0]!r} is not supported")
    positional = [parameter for parameter in parameters if parameter.name not in keywords]
    for place, x in enumerate(inputs):
        parameter = positional[min(place, len(positional) - 1)]  # the last may be *parts
        if parameter.annotation is not Any and isinstance(x, Tensor) != (parameter.annotation is Tensor):
            wanted = "depend on the network's input" if parameter.annotation is Tensor else "be a constant"
            raise Unsupported(f"its input {place + 1} must {wanted}")


def _plain(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _note(notes: dict[str, str], key: str) -> Any:
    """What `to_onnx` left in the file's metadata."""
    return json.loads(notes.get(f"deeplearn.{key}", "null"))


def _describe_input(net: Network, layer: L.Input, pixels: Pixels, notes: dict[str, str]) -> None:
    """Tell an input its columns' names, or how to read files and, if known, what scale of pixels to insist on."""
    if isinstance(layer, L.FeatureInput) and (names := _note(notes, f"{layer.name}.columns")):
        layer.column_names = list(map(str, names))
    if not isinstance(layer, L.ImageInput):
        return
    if preparation := _note(notes, f"{layer.name}.preparation"):
        layer.preparation = Preparation.from_description(preparation)
    following = [net[to.layer] for to, source in net.graph.sources.items() if source.layer == layer.name]
    means = [layer.mean, *(-after.offset for after in following if isinstance(after, L.Scaling))]
    if pixels.change_anything:
        layer.largest = 1.0
    elif largest := _note(notes, f"{layer.name}.largest"):
        layer.largest = checks.number("largest", largest)
    elif any(mean.mean() > 10 for mean in means):  # as MATLAB's graphs do: no picture in 0..1 has such a mean
        layer.largest = 255.0
