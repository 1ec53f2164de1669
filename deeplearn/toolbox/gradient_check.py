"""Checking backpropagation against the definition of a derivative:

    dL/dw = (L(w + h) - L(w - h)) / 2h        for a small step h, in float64

ReLU and max pooling put kinks in L, and a step across one measures neither slope. So where that difference disagrees,
smaller steps are tried, also to one side only. A gradient is wrong if it agrees with none of them. A new network's
biases of exactly 0 would leave a blank background right on a kink, so the check moves those a little first.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from deeplearn import ops
from deeplearn.data.scale import as_floats
from deeplearn.toolbox.model import Model, Parameter
from deeplearn.toolbox.steps import on_host

M = TypeVar("M", bound=Model)

STEPS = (1e-5, 1e-7, 1e-8)
ABSOLUTE, RELATIVE = 1e-7, 1e-5  # the allowed difference is ABSOLUTE max(1, L) + RELATIVE |dL/dw|
MOST_SAMPLES = 100


class WrongGradient(AssertionError):
    """Backpropagation and the numerical derivative disagree."""


def precise(batch: np.ndarray) -> np.ndarray:
    """A batch, samples last, in float64."""
    if batch.shape[-1] > MOST_SAMPLES:
        raise ValueError(
            f"A gradient check runs the network twice for every weight, so it takes at most {MOST_SAMPLES} samples, "
            f"but x holds {batch.shape[-1]}. Five are plenty."
        )
    return np.ascontiguousarray(as_floats(batch))


def check_gradients(net: M, passes: Callable[[M], M], device: str, loss: Callable[[M], float] | None = None) -> float:
    """Check every weight of `net`, and return the largest difference.

    `passes` runs a working copy forward and backward on the batch. `loss` gives its L, perhaps with less work.
    """
    copy = net.without_results()
    copy.dtype = np.float64
    with on_host(device):
        copy = copy.working_copy()
        stored_faults = list(_stored_faults(net, passes(copy.without_results())))
        for w in (parameter.get() for parameter in copy.parameters()):
            w[w == 0] = np.random.default_rng(0).uniform(1e-3, 2e-3, w.shape)[w == 0]
        computed = passes(copy.without_results())

        def current_loss() -> float:
            return float(loss(copy.without_results()) if loss else passes(copy.without_results()).L)

        differences, faults = [], []
        for parameter, analytic in zip(copy.parameters(), computed.parameters(), strict=True):
            w, dw = parameter.get(), _gradient(analytic)
            numerical = _numerical_gradient(w, dw, current_loss)
            differences.append(float(abs(dw - numerical).max()))
            faults += _faults(parameter.label, dw, numerical, _tolerance(numerical, computed.L))
    faults = faults or stored_faults
    if faults:
        raise WrongGradient("\n  ".join(["Wrong gradients (look first at the one nearest the output):", *faults]))
    return max(differences)


def _gradient(parameter: Parameter) -> np.ndarray:
    dw = np.asarray(parameter.get("d"))
    if dw.shape != parameter.get().shape:
        raise WrongGradient(f"{parameter.label} is {parameter.get().shape}, but its gradient is {dw.shape}.")
    return dw


def _numerical_gradient(w: np.ndarray, dw: np.ndarray, loss: Callable[[], float]) -> np.ndarray:
    here, numerical = loss(), np.empty_like(w)
    for index in np.ndindex(w.shape):
        slopes = _slopes(w, index, loss, here)
        numerical[index] = central = next(slopes)
        tolerance = _tolerance(central, here)
        if not abs(central - dw[index]) <= tolerance:
            numerical[index] = next((slope for slope in slopes if abs(slope - dw[index]) <= tolerance), central)
    return numerical


def _slopes(w: np.ndarray, index: tuple[int, ...], loss: Callable[[], float], here: float) -> Iterator[float]:
    value = w[index]
    for h in STEPS:
        w[index] = value + h
        above = loss()
        w[index] = value - h
        below = loss()
        w[index] = value
        yield from ((above - below) / (2 * h), (above - here) / h, (here - below) / h)


def _tolerance(slope: ops.Array, loss: float) -> ops.Array:
    return ABSOLUTE * max(1, abs(float(loss))) + RELATIVE * abs(slope)


def _faults(label: str, dw: np.ndarray, right: np.ndarray, tolerance: ops.Array) -> list[str]:
    wrong = ~(abs(dw - right) <= tolerance)
    if not wrong.any():
        return []
    worst = tuple(int(i) for i in np.unravel_index(abs(dw - right).argmax(), dw.shape))
    return [
        f"{label}: {wrong.sum()} of {dw.size} differ. At {list(worst)} backpropagation gives {dw[worst]:.6g}, "
        f"but the loss changes at the rate {right[worst]:.6g}."
    ]


def _stored_faults(net: M, checked: M) -> Iterator[str]:
    """Gradients that the network already holds for this very batch, perhaps worked out by hand, must be right too."""
    rounding = np.finfo(net.dtype).eps ** 0.5
    if not all("d" + parameter.name in vars(parameter.owner) for parameter in net.parameters()):
        return
    if net.e.shape != checked.e.shape or not np.allclose(net.e, checked.e, 0, rounding**1.5):
        return
    for stored, parameter in zip(net.parameters(), checked.parameters(), strict=True):
        right = parameter.get("d")
        tolerance = ABSOLUTE + 30 * rounding * abs(right).max()
        yield from _faults(f"{stored.label}, as held by the network", _gradient(stored), right, tolerance)
