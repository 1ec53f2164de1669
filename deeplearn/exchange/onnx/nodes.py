"""An ONNX graph while it is written."""

from typing import Any

import numpy as np
import onnx

from deeplearn.layers.exporting import Tensor

OPSET = 17
IR_VERSION = 8  # the one that came with this opset, so that older runtimes read the file too


class Nodes:
    """Values are known by their names. A layer of your own gets this as the `nodes` of `to_onnx(self, nodes, x)`."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.notes: dict[str, Any] = {}  # for the file's metadata
        self.title = ""  # the name of the layer or step that is being written. New names start with it.
        self.dtype: Any = np.float32  # the type in which float constants are stored
        self._names: set[str] = set()

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and give its output's name. An input is a name, an array or a number, or None if left out."""
        return self.add_with_outputs(1, operator, *inputs, **attributes)[0]

    def add_with_outputs(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = ["" if x is None else x if isinstance(x, str) else self._constant(x) for x in inputs]
        name = self.new_name(f"{self.title}_{operator}")
        outputs = [self.new_name(f"{name}_out") for _ in range(count)]
        self.nodes.append(onnx.helper.make_node(operator, names, outputs, name, **attributes))
        return outputs

    def cast(self, x: Any, dtype: Any) -> str:
        return self.add("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def steps(self, x: Tensor) -> str:
        """Return 0, 1, ..., T - 1 for the sequences (N, F, T)."""
        return self.add("Range", 0, self.add("Gather", self.add("Shape", x), 2), 1)

    def masked(self, x: Tensor) -> str:
        """Return the sequences (N, F, T) with zeros after the end of each."""
        if x.lengths is None:
            return x
        lengths = self.add("Reshape", self.cast(x.lengths, np.int64), [-1, 1, 1])
        return self.add("Where", self.add("Less", self.steps(x), lengths), x, 0.0)

    def input(self, name: str, shape: list[Any], kind: int = onnx.TensorProto.FLOAT) -> str:
        self.inputs.append(onnx.helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: list[Any]) -> None:
        self.nodes.append(onnx.helper.make_node("Identity", [value], [name]))
        self.outputs.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))

    def reserve(self, *names: str) -> None:
        """Keep these names for inputs and outputs."""
        self._names.update(names)

    def new_name(self, name: str) -> str:
        while name in self._names:
            name = f"{name}_{len(self._names)}"
        self._names.add(name)
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(self.dtype if array.dtype.kind == "f" else np.int64, copy=False)
        self.constants.append(onnx.numpy_helper.from_array(array, self.new_name(f"{self.title}_constant")))
        return self.constants[-1].name
