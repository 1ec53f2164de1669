"""Comparing a backward pass with finite differences. Every gradient check of the library is made here.

Take any dy, and the single number L = sum of y dy. If y is already the loss, dy is 1. Backward must find L's slope:

    dL/dv = (L(v + h) - L(v - h)) / 2h        for each value v of each array, in float64

On a kink, such as ReLU's at 0 or a tie in max pooling, L has no slope. The slopes to the left and to the right then
differ, and a check that fails there is repeated at a point close by.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]

TOLERANCE = 1e-5  # relative to the slope
STEPS = (1e-5, 1e-7, 1e-3)  # a value that fails is tried with a step too short to cross a kink, and one above rounding
NUDGE, MAX_NUDGES = 1e-3, 3


class Differentiable:
    """A function y of some named arrays, with its backward pass."""

    arrays: Arrays  # in float64. The check changes them in place.

    def forward(self) -> np.ndarray:
        raise NotImplementedError

    def backward(self, dy: np.ndarray) -> Arrays:
        """Return the gradient of the sum of y dy with respect to each array. Call it once after each forward."""
        raise NotImplementedError


class Mistake(NamedTuple):
    kind: str
    advice: str


@dataclass
class Comparison:
    """One array's gradient, from backward and from finite differences. `numeric` is NaN where it was not tried."""

    name: str
    analytic: np.ndarray
    numeric: np.ndarray
    errors: np.ndarray  # relative; 0 where not tried
    tolerance: float
    failed_on_kink: bool = False
    mistake: Mistake | None = None

    @classmethod
    def of_wrong_shape(cls, name: str, analytic: np.ndarray, shape: tuple[int, ...]) -> "Comparison":
        return cls(name, analytic, np.full(shape, np.nan), np.full(shape, np.inf), 0)

    @property
    def ok(self) -> bool:
        return bool(self.errors.max() <= self.tolerance)

    @property
    def largest_difference(self) -> float:
        return float(np.nanmax(abs(self.analytic - self.numeric)))

    @property
    def worst(self) -> tuple[int, ...]:
        """The index of the wrong value that is furthest from its slope."""
        misses = np.where(self.errors > self.tolerance, self.errors, 0)
        if self.analytic.shape == self.numeric.shape and np.isfinite(misses).all():
            misses = np.where(misses > 0, abs(self.analytic - self.numeric), 0)
        return tuple(int(i) for i in np.unravel_index(misses.argmax(), misses.shape))

    def __str__(self) -> str:
        tried = max(1, int((~np.isnan(self.numeric) | (self.errors > 0)).sum()))
        if self.ok:
            return f"ok     {self.name}: {tried} values tried, largest difference {self.largest_difference:.1e}"
        if self.analytic.shape != self.numeric.shape:
            fault = f"its gradient has the shape {self.analytic.shape}, but must have {self.numeric.shape}."
        else:
            fault = (
                f"{(self.errors > self.tolerance).sum()} of {tried} values. At {list(self.worst)} "
                f"backward gives {self.analytic[self.worst]:.6g}, but the slope is {self.numeric[self.worst]:.6g}."
            )
        hint = f"\n       Likely mistake: {self.mistake.kind}. {self.mistake.advice}" if self.mistake else ""
        return f"WRONG  {self.name}: {fault}{hint}"


def compare_gradients(
    function: Differentiable,
    dy: np.ndarray,
    rng: np.random.Generator,
    tolerance: float = TOLERANCE,
    most_values: int | None = None,
) -> dict[str, Comparison]:
    """Compare the gradient of every array: in all its values, or in a random sample of `most_values` of them."""
    for nudges in range(MAX_NUDGES + 1):
        if nudges:
            for array in function.arrays.values():
                array += NUDGE * rng.uniform(0, 1, array.shape)
        function.forward()
        gradients, comparisons = function.backward(dy), {}
        for name, array in function.arrays.items():
            analytic = gradients.get(name, np.zeros_like(array))
            places = rng.permutation(array.size)[:most_values]
            comparisons[name] = _compare(function, name, dy, analytic, places, tolerance)
        if not any(comparison.failed_on_kink for comparison in comparisons.values()):
            break
    return comparisons


def output_after_step(forward: Callable[[], np.ndarray], array: np.ndarray, place: int, h: float) -> np.ndarray:
    """Return y with h added to one value of the array, and put that value back."""
    value = array.flat[place]
    array.flat[place] = value + h
    y = forward()
    array.flat[place] = value
    return y


def _compare(
    function: Differentiable, name: str, dy: np.ndarray, analytic: np.ndarray, places: np.ndarray, tolerance: float
) -> Comparison:
    array = function.arrays[name]
    if analytic.shape != array.shape:
        return Comparison.of_wrong_shape(name, analytic, array.shape)
    result = Comparison(name, analytic, np.full(array.shape, np.nan), np.zeros(array.shape), tolerance)
    y = function.forward()
    rounding = 1e-14 * max(1, float(np.linalg.norm(y * dy)))  # how much of L may be rounding error

    def one_sided_slope(place: int, h: float) -> float:
        return float(np.vdot(output_after_step(function.forward, array, place, h) - y, dy)) / h

    for place in places:
        claimed, tries, on_kink = float(analytic.flat[place]), [], False
        for step in STEPS:
            h = step * max(1, abs(float(array.flat[place])))
            left, right = one_sided_slope(place, -h), one_sided_slope(place, h)
            slope = (left + right) / 2
            error = max(0, abs(claimed - slope) - rounding / h) / max(abs(slope), 1e-100)
            tries.append((error if np.isfinite([claimed, slope]).all() else np.inf, slope))
            on_kink |= step == min(STEPS) and not abs(right - left) <= tolerance * abs(slope) + 10 * rounding / h
            if tries[-1][0] <= tolerance:
                break
        else:  # no step agrees, so the first one is reported
            tries.append(tries[0])
            result.failed_on_kink |= on_kink and bool(np.isfinite(claimed))
        result.errors.flat[place], result.numeric.flat[place] = tries[-1]
    return result
