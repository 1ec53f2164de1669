"""A network while it is imported.

ONNX holds a batch as (N, C, H, W), and our layers as (C, H, W, N). One sample's numbers come in the same order in both,
so Flatten, Reshape and their like need no layer: they only change the shape that a tensor is said to have.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from deeplearn import layers as L
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.layers import initializers
from deeplearn.layers.layer import Shape
from deeplearn.network import Network

MAX_VALUES = 2**27  # in one sample of one tensor


class Tensor(NamedTuple):
    """A value of the graph that depends on the input."""

    layer: str  # whose output it is
    dims: Shape  # ONNX's shape for it, without the batch axis


def layer_shape(dims: Shape) -> Shape:
    """Return our shape: features (F,) or an image (C, H, W). A signal (C, L) is an image of one column."""
    if len(dims) > 3:
        raise Unsupported(f"its tensor has {len(dims) + 1} axes, but images have 4")
    if len(dims) == 2:
        return (*dims, 1)
    return dims or (1,)


class Draft:
    def __init__(self, opset: int, batch: int) -> None:
        self.opset, self.batch = opset, batch
        self.layers: dict[str, L.Layer] = {}
        self.sources: dict[str, list[str]] = {}
        self.shapes: dict[str, Shape] = {}
        self.shared: set[str] = set()  # layers whose output has several readers
        self.title = ""  # of the node at hand

    def add(self, layer: L.Layer, *inputs: Tensor, dims: Shape | None = None, **arrays: np.ndarray) -> Tensor:
        """Put a layer after those that give `inputs`. Its output is said to have `dims`, by default its own shape."""
        name = re.sub("[/#]+", ".", self.title).strip(".") or "layer"
        while name in self.layers:
            name = f"{name}_{len(self.layers)}"
        layer.name = name
        for key, array in arrays.items():  # one constant may fill several, but the network copies each view apart
            vars(layer)[key] = array.view()
        shape = layer.output_shape([self.shapes[x.layer] for x in inputs])
        if math.prod(shape) > MAX_VALUES:
            raise Unsupported(f"one sample of {shape} would hold more than {MAX_VALUES:,} numbers")
        self.layers[name], self.sources[name], self.shapes[name] = layer, [x.layer for x in inputs], shape
        return Tensor(name, shape if dims is None else dims)

    def shaped(self, x: Tensor, shape: Shape | None = None) -> Tensor:
        """Return x with this shape, by default its ONNX shape. A Reshape layer is added if one is needed."""
        shape = shape or layer_shape(x.dims)
        if self.shapes[x.layer] == shape:
            return x
        title, self.title = self.title, f"{self.title}_reshape"
        x = self.add(L.Reshape((*shape[1:], shape[0])), x, dims=x.dims)
        self.title = title
        return x

    def affine(self, x: Tensor, scale: np.ndarray | float, offset: np.ndarray | float) -> Tensor:
        """Compute scale x + offset. If possible this is folded into the layer before, so a bias stays trainable."""
        if not (np.isfinite(scale).all() and np.isfinite(offset).all()):
            raise ValueError("it scales or shifts by a number that is not finite")
        shape = self.shapes[x.layer]
        scale, offset = self._for_one_sample(scale, x), self._for_one_sample(offset, x)  # (C, places)
        if (scale != scale[:, :1]).any() or (offset != offset[:, :1]).any():
            scale, offset = (np.moveaxis(a.reshape(shape), 0, -1) for a in (scale, offset))  # (H, W, C)
        else:
            scale, offset = scale[:, 0], offset[:, 0]  # (C,)
            if x.layer not in self.shared and _fold_into(self.layers[x.layer], scale, offset):
                return x
        return self.add(L.Scaling(scale, offset), x, dims=x.dims)

    def channels(self, x: Tensor, chosen: np.ndarray) -> Tensor:
        """Select these channels of x, in this order, by a frozen 1x1 convolution of ones and zeros."""
        x = self.shaped(x, (*layer_shape(x.dims), 1, 1)[:3])  # features become an image of 1x1
        if x.dims[0] * chosen.size > MAX_VALUES:
            raise Unsupported(f"it picks {chosen.size:,} of {x.dims[0]:,} channels, which is too many")
        weights = np.zeros((1, 1, x.dims[0], chosen.size))
        weights[0, 0, chosen.ravel(), np.arange(chosen.size)] = 1
        layer = L.Conv2d(1, chosen.size, learn_rate_factor=0)
        return self.add(layer, x, dims=(*chosen.shape, *x.dims[1:]), weights=weights, bias=np.zeros(chosen.size))

    def network(self, ends: list[str], dtype: np.dtype) -> Network:
        """Return the network of those layers that the ends depend on."""
        needed = set(ends)
        for name in reversed(self.layers):
            if name in needed:
                needed.update(self.sources[name])
        names = [name for name in self.layers if name in needed]
        connections = [(source, name) for name in names for source in self.sources[name]]
        with initializers.weights_from_a_file():
            return Network([[self.layers[name]] for name in names], connections, seed=0, dtype=dtype)

    def _for_one_sample(self, constant: np.ndarray | float, x: Tensor) -> np.ndarray:
        """The constant's number for each value of a sample, with a row for each channel."""
        constant = np.asarray(constant, float)
        try:
            whole = np.broadcast_to(constant, (1, *x.dims))
        except ValueError:
            raise Unsupported(f"its constant of {constant.shape} does not broadcast to a sample of {x.dims}") from None
        return whole.reshape(self.shapes[x.layer][0], -1)


def _fold_into(layer: L.Layer, scale: np.ndarray, offset: np.ndarray) -> bool:
    """Try to change the layer so that it gives scale y + offset in place of y. Return whether that worked."""
    if isinstance(layer, L.Input) and (scale > 0).all():
        layer.std = layer.std / scale
        layer.mean = layer.mean - offset * layer.std
        layer.normalization, layer.statistics_are_given = "zscore", True
        return True
    if isinstance(layer, L.Conv2d | L.FullyConnected):
        if (scale != 1).any():
            layer.weights = layer.weights * (scale if isinstance(layer, L.Conv2d) else scale[:, None])
        layer.bias = layer.bias * scale + offset
        return True
    return False
