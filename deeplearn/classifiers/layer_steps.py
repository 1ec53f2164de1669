"""The layers of a network as steps of a pipeline. Between steps an image is a row, in the order of x.reshape(N, -1)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deeplearn.classifiers.pipeline import Function, Step
from deeplearn.layers import BatchNorm, Conv2d, ImageInput, Layer
from deeplearn.network import Network

TITLES = {"Conv2d": "Convolution", "BatchNorm": "Batch normalisation", "MaxPool2d": "Max pooling"}


@dataclass(repr=False, eq=False)
class LayerStep(Step):
    """One layer, whose fields, such as `weights`, can be read and assigned through the step."""

    layer: Layer
    size: tuple[int, ...]  # (H, W, C) of its input

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "layer" not in vars(self):
            raise AttributeError(name)
        return getattr(self.layer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("layer", "size"):
            vars(self)[name] = value
        else:
            setattr(self.layer, name, value)

    @property
    def sizes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        H, W, C = self.size
        channels, *plane = self.layer.output_shape([(C, H, W)])
        return self.size, (*plane, channels)

    def summary(self) -> tuple[str, str]:
        kind = type(self.layer).__name__
        return TITLES.get(kind, kind), self.layer.summary()

    @classmethod
    def chained(cls, steps: Sequence["LayerStep"], device: str) -> list[Function]:
        net, size = network_of(steps), steps[0].size
        return [lambda x: net.predict(x.reshape(-1, *size), device=device).reshape(len(x), -1)]

    def absorb(self, following: Step) -> bool:
        """Fold batch normalisation into the convolution y = w x + b before it.

        Batch normalisation is g (y - mean) + offset, with g = scale / sqrt(variance + epsilon). So

            w' = g w        b' = g (b - mean) + offset
        """
        conv, norm = self.layer, getattr(following, "layer", None)
        if not (isinstance(conv, Conv2d) and isinstance(norm, BatchNorm)):
            return False
        g = norm.scale / np.sqrt(norm.variance.astype(float) + norm.epsilon)  # (filters,)
        conv.weights = g * conv.weights
        conv.bias = g * (conv.bias.astype(float) - norm.mean) + norm.offset
        return True

    def description(self) -> dict[str, Any]:
        return {"kind": "step", "type": "LayerStep", "fields": network_of([self]).description()}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Step:
        return steps_of(Network.from_description(fields))[0]


def steps_of(net: Network) -> list[LayerStep]:
    """Return a step for each layer of a chain, other than its input layer and its loss."""
    steps, size = [], net[0].size
    for layer in net.layers[1 : -1 if net.graph.losses else None]:
        layer.name = None  # so that steps of different networks can be joined
        steps.append(LayerStep(layer, size))
        size = steps[-1].sizes[1]
    return steps


def network_of(steps: Sequence[LayerStep], *further: Layer) -> Network:
    """Return a network made of copies of the steps' layers, and of any further layers."""
    layers = [step.layer for step in steps]
    dtype = next((array.dtype for layer in layers for array in layer.arrays().values()), np.dtype(np.float64))
    return Network([ImageInput(steps[0].size, normalization="none"), *layers, *further], seed=0, dtype=dtype)
