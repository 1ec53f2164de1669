"""What cnnnumgradcheck, nnchecknumgrad and caenumgradcheck share. finite_differences.py has the comparison itself."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from deeplearn.data.scale import as_floats
from deeplearn.finite_differences import Arrays, Comparison, Differentiable, compare_gradients
from deeplearn.toolbox.model import Model

M = TypeVar("M", bound=Model)

MAX_SAMPLES = 100
MAX_MAGNITUDE = 1e15  # float64 has about 16 digits


class WrongGradient(AssertionError):
    """Backpropagation and the numerical derivative disagree."""


def precise(batch: np.ndarray) -> np.ndarray:
    """Return a small batch, whose samples come last, in float64."""
    if batch.shape[-1] > MAX_SAMPLES:
        raise ValueError(
            f"A gradient check runs the network twice for every weight, so it takes at most {MAX_SAMPLES} samples, "
            f"but x holds {batch.shape[-1]}. Five are plenty."
        )
    values = np.ascontiguousarray(as_floats(batch))
    if (largest := abs(values).max()) > MAX_MAGNITUDE:
        raise ValueError(f"With values up to {largest:g}, rounding errors would swamp the gradients. Use dl.zscore.")
    return values


class ToolboxLoss(Differentiable):
    """A network's loss on one batch, as a function of its weights. Make and use it with the NumPy or the CPU device.

    `passes` runs a working copy forward and backward on the batch. `loss` gives its L, perhaps with less work.
    """

    def __init__(self, net: M, passes: Callable[[M], M], loss: Callable[[M], float] | None, samples: int) -> None:
        copy = net.without_results()
        copy.dtype = np.float64
        self.net: Any = copy.working_copy()
        self.passes: Callable[[Any], Any] = passes
        self.loss: Callable[[Any], float] = loss or (lambda net: passes(net).L)
        self.samples = samples
        self.arrays = {parameter.label: parameter.get() for parameter in self.net.parameters()}

    def forward(self) -> np.ndarray:
        return np.array(float(self.loss(self.net.without_results())))

    def backward(self, dy: np.ndarray) -> Arrays:
        passed = self.passes(self.net.without_results())
        return {parameter.label: np.array(parameter.get("d")) for parameter in passed.parameters()}


def check_every_weight(net: Model, loss: ToolboxLoss) -> float:
    """Raise WrongGradient if any gradient is wrong, and else return the largest difference."""
    rng = np.random.default_rng(0)
    stored_faults = list(_stored_faults(net, loss.passes(loss.net.without_results())))
    for w in loss.arrays.values():  # biases of exactly 0 would leave a blank background right on ReLU's kink
        w[w == 0] = rng.uniform(1e-3, 2e-3, w.shape)[w == 0]
    comparisons = compare_gradients(loss, np.ones(()), rng).values()
    faults = [str(comparison) for comparison in comparisons if not comparison.ok] or stored_faults
    if faults:
        raise WrongGradient("\n  ".join(["Wrong gradients (look first at the one nearest the output):", *faults]))
    return max(comparison.largest_difference for comparison in comparisons)


def _stored_faults(net: M, checked: M) -> Iterator[str]:
    """Gradients that the network already holds for this very batch, perhaps worked out by hand, must be right too."""
    rounding = np.finfo(net.dtype).eps ** 0.5
    if not all("d" + parameter.name in vars(parameter.owner) for parameter in net.parameters()):
        return
    if net.e.shape != checked.e.shape or not np.allclose(net.e, checked.e, 0, rounding**1.5):
        return
    for stored, parameter in zip(net.parameters(), checked.parameters(), strict=True):
        name = f"{stored.label}, as held by the network"
        held, right = np.asarray(stored.get("d")), np.asarray(parameter.get("d"))
        if held.shape != right.shape:
            yield str(Comparison.of_wrong_shape(name, held, right.shape))
            continue
        errors = np.nan_to_num(abs(held - right), nan=np.inf)
        comparison = Comparison(name, held, right, errors, tolerance=1e-7 + 30 * rounding * abs(right).max())
        if not comparison.ok:
            yield str(comparison)
