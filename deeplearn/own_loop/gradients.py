"""The gradients that a learner hands out and takes back: {layer: {parameter: array}}."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.network.working_copy import WorkingCopy
from deeplearn.ops import Array

ALIGNMENT = 16  # each parameter's gradient starts at a multiple of this many numbers


class Gradients(dict[str, dict[str, np.ndarray]]):
    """A dictionary, as in gradients["conv1"]["weights"]. Two can be added, and one can be scaled by a number.

    >>> first, second = Gradients(fc={"bias": np.array([1.0])}), Gradients(fc={"bias": np.array([3.0])})
    >>> ((first + second) / 2)["fc"]["bias"]
    array([2.])
    """

    __array_ufunc__ = None  # so that np.float32(2) * gradients comes to __rmul__

    def __missing__(self, layer: Any) -> Any:
        if isinstance(layer, tuple):
            raise KeyError(f"Take the layer and then its parameter: gradients{''.join(f'[{x!r}]' for x in layer)}.")
        raise KeyError(
            f"There are no gradients for {layer!r}. A layer has none if it has no parameters, is frozen, or was "
            f"skipped. {checks.suggestion(layer, self) if self else ''}".rstrip()
        )

    def __add__(self, other: Any) -> "Gradients":
        if isinstance(other, numbers.Real) and other == 0:  # which is where `sum` starts
            other = {}
        if not isinstance(other, Mapping):
            return NotImplemented
        total = self * 1
        for layer, parameters in other.items():
            sums = total.setdefault(layer, {})
            sums.update({name: sums.get(name, 0) + gradient for name, gradient in parameters.items()})
        return total

    def __mul__(self, factor: Any) -> "Gradients":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return Gradients({layer: {name: float(factor) * g for name, g in self[layer].items()} for layer in self})

    def __truediv__(self, divisor: float) -> "Gradients":
        return self * (1 / divisor)

    def __neg__(self) -> "Gradients":
        return self * -1

    def __sub__(self, other: Any) -> "Gradients":
        return self + -Gradients(other)

    __radd__, __rmul__ = __add__, __mul__

    def norm(self) -> float:
        """Return the L2 norm of all the gradients together."""
        return math.sqrt(sum(np.square(g, dtype=float).sum() for layer in self.values() for g in layer.values()))

    def __repr__(self) -> str:
        lines = [
            f"{layer}: " + ", ".join(f"{name} {np.shape(g)}" for name, g in parameters.items())
            for layer, parameters in self.items()
        ]
        return "\n".join(lines) or "No gradients."


class GradientBuffer:
    """One array on the device, in which the gradients of all the learnt parameters lie side by side."""

    def __init__(self, working: WorkingCopy) -> None:
        self.working = working
        self.places: dict[tuple[str, str], tuple[slice, tuple[int, ...]]] = {}  # in the solver's order
        end = 0
        for path, layer, name in working.learnt:
            start, w = end + -end % ALIGNMENT, getattr(layer, name)
            end = start + w.size
            self.places[path, name] = slice(start, end), w.shape
        self.on_host = np.zeros(end, working.net.dtype)
        self.on_device = ops.to_device(self.on_host)  # the same array, except on a GPU
        self.host_parts = self._parts(self.on_host)
        self.parts = self._parts(self.on_device)

    def fill(self, gradients: Sequence[Array | None]) -> list[tuple[str, str]]:
        """Copy a backward pass's gradients in, and return which parameters have one."""
        given = {key: gradient for key, gradient in zip(self.parts, gradients, strict=True) if gradient is not None}
        for key, gradient in given.items():
            ops.assign(self.parts[key], gradient)
        return list(given)

    def for_user(self, keys: Sequence[tuple[str, str]]) -> Gradients:
        gradients = Gradients()
        if keys:
            parts = self._parts(ops.to_numpy(self.on_device, copy=True))
            for path, name in keys:
                gradients.setdefault(path, {})[name] = parts[path, name]
        return gradients

    def read(self, gradients: Any) -> frozenset[tuple[str, str]]:
        """Check a user's gradients and copy them in. Return which of the learnt parameters have one."""
        if not (isinstance(gradients, Mapping) and all(isinstance(each, Mapping) for each in gradients.values())):
            raise TypeError(
                f"update takes gradients as {{layer: {{parameter: array}}}}, but it got a {type(gradients).__name__}. "
                "Pass the second result of `dx, gradients = learner.backward(saved, dy)`."
            )
        keys = []
        for path, parameters in gradients.items():
            for name, gradient in parameters.items():
                if (key := self._learnt_key(path, name)) and gradient is not None:
                    self._copy_in(key, gradient)
                    keys.append(key)
        if not np.isfinite(self.on_host).all():
            self._require_finite(keys)
        if self.on_device is not self.on_host:
            self.on_device[...] = ops.to_device(self.on_host)
        return frozenset(keys)

    def _parts(self, whole: Array) -> dict[tuple[str, str], Array]:
        return {key: whole[place].reshape(shape) for key, (place, shape) in self.places.items()}

    def _learnt_key(self, path: str, name: str) -> tuple[str, str] | None:
        """Return None for a frozen parameter. A shared layer has several paths, and its key holds one of them."""
        if (path, name) in self.places:
            return path, name
        layer = self.working.graph.find(path)[1]
        if name not in layer.parameter_names:
            raise ValueError(f"{path!r} has no parameter {name!r}. {checks.suggestion(name, layer.parameter_names)}")
        key = self.working.layers[id(layer)][0], name
        return key if key in self.places else None

    def _copy_in(self, key: tuple[str, str], gradient: Any) -> None:
        part = self.host_parts[key]
        if np.shape(gradient) != part.shape:
            raise ValueError(
                f"gradients[{key[0]!r}][{key[1]!r}] must have its parameter's shape {part.shape}, but it has "
                f"{np.shape(gradient)}. Does it belong to another learner? The weights are unchanged."
            )
        part[...] = checks.numeric_array("A gradient", gradient)

    def _require_finite(self, keys: Sequence[tuple[str, str]]) -> None:
        for path, name in reversed(keys):
            if not np.isfinite(self.host_parts[path, name]).all():
                raise ValueError(
                    f"gradients[{path!r}][{name!r}] must be finite, but it holds NaN or infinity. The weights are "
                    "unchanged. Lower learn_rate, scale dy down, or look for a division by 0 in your own backward."
                )
