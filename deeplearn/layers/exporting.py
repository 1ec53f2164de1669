"""What the layers' `to_onnx` methods share. Nothing here imports the onnx package.

`to_onnx(nodes, x)` adds the nodes that compute the layer in prediction, and returns the name of its output.
In ONNX a batch is (N, C, H, W), (N, F) or (N, F, T).
"""

from typing import Any, Self

import numpy as np

from deeplearn.layers.layer import Shape

Nodes = Any  # the graph that is being written: see exchange/onnx/nodes.py


class Tensor(str):
    """The name of a value in the ONNX graph, together with what is known about that value."""

    sample: Shape  # the shape of one sample
    lengths: str | None  # for sequences, the name of their true lengths, which are int32 (N,)

    def __new__(cls, name: str, sample: Shape, lengths: str | None = None) -> Self:
        tensor = super().__new__(cls, name)
        tensor.sample, tensor.lengths = sample, lengths
        return tensor


def per_channel(values: np.ndarray, x: Tensor) -> np.ndarray:
    """Reshape one number for each channel so that it broadcasts against x."""
    return values.reshape(-1, *[1] * (len(x.sample) - 1))
