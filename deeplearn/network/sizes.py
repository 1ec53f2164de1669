"""The shapes and the cost of a network's layers. Finding them runs users' layers on trial inputs, so they are kept."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from deeplearn.network import shapes
from deeplearn.network.graph import Graph


class NetworkSizes:
    """The sizes of a graph as it now stands.

    extents       the shape and the receptive field of each layer's outputs, by the layer's path
    operations    roughly, the floating-point operations of one sample's forward pass
    values        how many values that pass makes
    """

    def __init__(self, graph: Graph, dtype: np.dtype) -> None:
        self.extents = shapes.build(graph, np.random.default_rng(0), dtype)
        self.operations = self.values = 0
        for path, layer in graph.walk():
            parameters = sum(getattr(layer, name).size for name in layer.parameter_names)
            for extent in self.extents.get(path, []):
                self.operations += 2 * parameters * math.prod(extent.shape[1:]) + math.prod(extent.shape)
                self.values += math.prod(extent.shape)
        self._layers = [layer for _, layer in graph.walk()]
        self._attributes = self._current_attributes()

    def is_current(self) -> bool:
        """Whether no attribute of any layer has been assigned since the sizes were found."""
        now = self._current_attributes()
        return len(now) == len(self._attributes) and all(map(operator.is_, now, self._attributes))

    def _current_attributes(self) -> list[Any]:
        return [item for layer in self._layers for item in _with_contents(vars(layer).values())]


def _with_contents(items: Iterable[Any]) -> Iterator[Any]:
    """The items, and those of any list or dictionary among them."""
    for item in items:
        yield item
        if isinstance(item, dict | list):
            yield from _with_contents(item.values() if isinstance(item, dict) else item)
