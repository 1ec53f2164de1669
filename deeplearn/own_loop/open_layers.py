"""The layers that a user has taken from a learner, as in learner["conv1"].

Between the learner's calls, such a layer holds NumPy arrays of its own, which the user may change or replace. Each call
first copies any changes to the working arrays on the device, and at its end copies those back.
"""

import operator
from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.layers import Input, Layer
from deeplearn.ops import Array


class OpenLayer:
    """Make it and use it inside `ops.using`."""

    def __init__(self, path: str, layer: Layer) -> None:
        self.path, self.layer = path, layer
        self.working: dict[str, Array] = layer.arrays()
        self.shown = {name: ops.to_numpy(array, copy=True) for name, array in self.working.items()}
        self.runs_each_time = layer.is_own_code  # so a change of its settings needs no new recording
        self.factors, self.settings = self._factors(), self._settings()
        vars(layer).update(self.shown)

    def edited_arrays(self) -> list[str]:
        """Check the user's changes, and return the names of the arrays that have any."""
        self.shown = {name: getattr(self.layer, name) for name in self.working}
        edited = [name for name, array in self.shown.items() if not _same(array, ops.to_numpy(self.working[name]))]
        for name in edited:
            if not np.isfinite(self.shown[name]).all():
                raise ValueError(
                    f"learner[{self.path!r}].{name} must be finite, but it was given NaN or infinity. The latest "
                    "changes have been undone. Lower your learning rate, or look for a division by 0 in your update."
                )
        return edited

    def take(self, names: list[str]) -> None:
        """Copy these arrays to the working ones, and put all the working ones into the layer."""
        for name in names:
            self.working[name][...] = ops.to_device(self.shown[name])
        vars(self.layer).update(self.working)

    def has_new_settings(self) -> bool:
        factors, settings = self._factors(), self._settings()
        same_settings = len(settings) == len(self.settings) and all(map(operator.is_, settings, self.settings))
        are_new = factors != self.factors or not same_settings
        self.factors, self.settings = factors, settings
        return are_new

    def show(self) -> None:
        """Give the layer its NumPy arrays back, with the latest values."""
        for name, array in self.shown.items():
            array[...] = ops.to_numpy(self.working[name])
        vars(self.layer).update(self.shown)

    def _factors(self) -> list[tuple[float, float]]:
        return [self.layer.factors_of(name) for name in self.layer.parameter_names]

    def _settings(self) -> list[Any]:
        if self.runs_each_time:
            return []
        if isinstance(self.layer, Input):  # its other attributes change with the data
            return [self.layer.normalization]
        return [value for name, value in vars(self.layer).items() if name not in self.working]


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first == second).all()) or first.tobytes() == second.tobytes()  # NaN differs from itself
