"""Checking a backward pass against finite differences.

Take a random dy and the single number L = sum of y dy. Backward, given that dy, must then find the slope of L:

    dL/dv = (L(v + h) - L(v - h)) / 2h        for each value v of each input and each parameter

A dy of all ones would hide mistakes in softmax and normalisation. Everything runs in float64, with the same random
numbers each time, so dropout keeps its mask. On a kink, such as ReLU's at 0 or a tie in max pooling, L has no slope;
a check that fails on one is repeated at a point close by.
"""

import contextlib
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.inspection import mistakes, problems
from deeplearn.inspection.mistakes import Mistake
from deeplearn.inspection.problems import Problem
from deeplearn.layers import Context, Layer
from deeplearn.network import Network
from deeplearn.network.own_code import WrongShape
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.nn.network import NN

STEPS = (1e-5, 1e-7, 1e-3)  # a value that fails is tried with a step too short to cross a kink, and one above rounding
MOST_VALUES = 200  # tried in each array; a larger array is sampled
NUDGE, MOST_NUDGES = 1e-3, 3


@dataclass
class Comparison:
    """One array's gradient, both ways. `numeric` is NaN where it was not tried."""

    name: str
    analytic: np.ndarray
    numeric: np.ndarray
    errors: np.ndarray  # relative; 0 where not tried
    tolerance: float
    failed_on_kink: bool = False
    mistake: Mistake | None = None

    @classmethod
    def of_shape(cls, name: str, analytic: np.ndarray, shape: tuple[int, ...]) -> "Comparison":
        mistake = mistakes.of_shape(analytic.shape, shape)
        return cls(name, analytic, np.full(shape, np.nan), np.full(shape, np.inf), 0, mistake=mistake)

    @property
    def ok(self) -> bool:
        return bool(self.errors.max() <= self.tolerance)

    @property
    def worst(self) -> tuple[int, ...]:
        misses = np.where(self.errors > self.tolerance, self.errors, 0)
        if self.analytic.shape == self.numeric.shape and np.isfinite(misses).all():
            misses = np.where(misses > 0, abs(self.analytic - self.numeric), 0)
        return tuple(int(i) for i in np.unravel_index(misses.argmax(), misses.shape))

    def __str__(self) -> str:
        tried = max(1, int((~np.isnan(self.numeric) | (self.errors > 0)).sum()))
        if self.ok:
            difference = np.nanmax(abs(self.analytic - self.numeric))
            return f"ok     {self.name}: {tried} values tried, largest difference {difference:.1e}"
        if self.analytic.shape != self.numeric.shape:
            fault = f"its gradient has the shape {self.analytic.shape}, but must have {self.numeric.shape}."
        else:
            fault = (
                f"{(self.errors > self.tolerance).sum()} of {tried} values. At {list(self.worst)} "
                f"backward gives {self.analytic[self.worst]:.6g}, but the slope is {self.numeric[self.worst]:.6g}."
            )
        hint = f"\n       Likely mistake: {self.mistake.kind}. {self.mistake.advice}" if self.mistake else ""
        return f"WRONG  {self.name}: {fault}{hint}"


@dataclass(repr=False)
class Report:
    subject: str
    comparisons: dict[str, Comparison]
    culprits: dict[str, "Report"] = field(default_factory=dict)  # the inner layers that also fail alone, by path
    remark: str = ""

    @property
    def ok(self) -> bool:
        return not self.wrong

    @property
    def wrong(self) -> list[str]:
        """The names of the inputs and parameters whose gradients are wrong."""
        return [name for name, comparison in self.comparisons.items() if not comparison.ok]

    @property
    def mistakes(self) -> list[str]:
        """The kinds of the likely mistakes, such as "sign"."""
        own = [comparison.mistake.kind for comparison in self.comparisons.values() if comparison.mistake]
        return list(dict.fromkeys([*own, *(kind for report in self.culprits.values() for kind in report.mistakes)]))

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [*map(str, self.comparisons.values()), self.remark]
        lines += [f"The mistake is in {path!r}. Alone, {report}" for path, report in self.culprits.items()]
        verdict = "passes" if self.ok else "FAILS"
        return f"{self.subject} {verdict} the gradient check.\n" + textwrap.indent("\n".join(filter(None, lines)), "  ")


@checks.suggests_options
def gradcheck(
    subject: Any, x: Any, targets: Any = None, *, training: bool = True, tolerance: float = 1e-5, seed: int = 0
) -> Report:
    """Compare gradients with finite differences, and name the likely mistake. The subject does not change.

    a layer or a block      `x` is an array or just a shape, with the batch axis last; for several inputs, a list
    a Network, CNN or NN    `x` and `targets` are a small batch, as for training
    (forward, backward)     `x` lists the arrays or shapes of forward's arguments. backward takes them and then dy, or
                            (saved, dy) if forward returns y, saved. It returns a gradient for each.

    >>> from deeplearn import layers as L
    >>> gradcheck(L.Conv2d(3, 2), (3, 5, 5, 2)).ok
    True
    >>> gradcheck((lambda x: np.cos(x), lambda x, dy: np.sin(x) * dy), (3,)).mistakes
    ['sign']
    """
    rng, tolerance = np.random.default_rng(seed), checks.number("tolerance", tolerance)
    with ops.using("numpy"), np.errstate(all="ignore"), _repeatable_numbers(seed) as rewind:
        problem = _problem(subject, x, targets, lambda: Context(training, seed=seed), rng, seed)
        problem.forward = rewind(problem.forward)  # type: ignore[method-assign]
        y = _checked_output(problem)
        dy = rng.normal(size=y.shape) if y.ndim else np.ones(())
        report = Report(problem.title, _compare_all(problem, dy, tolerance, rng))
        if report.ok:
            return report
        inner = problem.own_calls()
        for seen in inner:
            alone = gradcheck(seen.layer, [v.array for v in seen.x], training=training, tolerance=tolerance, seed=seed)
            if not alone.ok:
                report.culprits[seen.path] = alone
        if inner and not report.culprits:
            report.remark = "Each layer passes alone. Does one that runs twice keep values in self, and not in saved?"
        _name_mistakes(report, problem, dy)
    return report


def _problem(subject: Any, x: Any, targets: Any, context: Any, rng: np.random.Generator, seed: int) -> Problem:
    if isinstance(subject, Layer):
        return problems.OfLayer(subject, x, targets, context, rng)
    if isinstance(subject, Network):
        return problems.OfNetwork(subject, x, targets, context)
    if isinstance(subject, CNN | NN):
        return problems.OfToolbox(subject, x, targets, seed)
    if isinstance(subject, tuple | list) and len(subject) == 2 and all(map(callable, subject)):
        return problems.OfFunctions(subject[0], subject[1], x, rng)
    raise TypeError(
        f"gradcheck takes a layer, such as Swish(), a network, or a pair (forward, backward), but it got {subject!r}."
    )


def _checked_output(problem: Problem) -> np.ndarray:
    y = problem.forward()
    if not np.isfinite(y).all():
        raise ValueError(f"{problem.title}'s forward gives NaN or infinity. Pass an array x on which it is defined.")
    if not np.array_equal(y, problem.forward()):
        raise ValueError(
            f"{problem.title}'s forward gives another y each time, so it has no slope to measure. "
            "In a layer, draw random numbers from ctx.rng, and keep state in ctx."
        )
    return y


def _compare_all(problem: Problem, dy: np.ndarray, tolerance: float, rng: np.random.Generator) -> dict[str, Comparison]:
    for nudges in range(MOST_NUDGES + 1):
        for array in problem.arrays.values() if nudges else ():
            array += NUDGE * rng.uniform(0, 1, array.shape)
        problem.forward()
        try:
            gradients = problem.backward(dy)
        except WrongShape as error:
            name = "x" if error.name == "dx" else error.name
            return {name: Comparison.of_shape(name, error.given, error.wanted)}
        comparisons = {
            name: _compare(problem, name, dy, gradients.get(name, np.zeros_like(array)), tolerance, rng)
            for name, array in problem.arrays.items()
        }
        if not any(comparison.failed_on_kink for comparison in comparisons.values()):
            break
    return comparisons


def _compare(
    problem: Problem, name: str, dy: np.ndarray, analytic: np.ndarray, tolerance: float, rng: np.random.Generator
) -> Comparison:
    array = problem.arrays[name]
    if analytic.shape != array.shape:
        return Comparison.of_shape(name, analytic, array.shape)
    result = Comparison(name, analytic, np.full(array.shape, np.nan), np.zeros(array.shape), tolerance)
    centre = problem.forward()
    rounding = 1e-14 * max(1, float(np.linalg.norm(centre * dy)))

    def slope_to(place: int, h: float) -> float:
        value = array.flat[place]
        array.flat[place] = value + h
        y = problem.forward()
        array.flat[place] = value
        return float(np.vdot(y - centre, dy)) / h

    for place in rng.permutation(array.size)[:MOST_VALUES]:
        claimed, tries, on_kink = analytic.flat[place], [], False
        for step in STEPS:
            h = step * max(1, abs(array.flat[place]))
            left, right = slope_to(place, -h), slope_to(place, h)
            slope = (left + right) / 2
            error = max(0, abs(claimed - slope) - rounding / h) / max(abs(claimed), abs(slope), 1e-300)
            tries.append((error if np.isfinite([claimed, slope]).all() else np.inf, slope))
            on_kink |= step == min(STEPS) and not abs(right - left) <= tolerance * abs(slope) + 10 * rounding / h
            if tries[-1][0] <= tolerance:
                break
        else:
            tries.append(tries[0])
            result.failed_on_kink |= on_kink and bool(np.isfinite(claimed))
        result.errors.flat[place], result.numeric.flat[place] = tries[-1]
    return result


def _name_mistakes(report: Report, problem: Problem, dy: np.ndarray) -> None:
    """A culprit's own report says more than the many gradients that it spoils."""
    y = problem.forward()
    for wrong in (report.comparisons[name] for name in report.wrong):
        if report.culprits:
            wrong.mistake = None
        elif wrong.mistake is None:
            evidence = mistakes.Evidence(problem, wrong.name, y, dy, wrong.analytic, wrong.numeric, wrong.worst)
            wrong.mistake = mistakes.likely_mistake(evidence)


@contextlib.contextmanager
def _repeatable_numbers(seed: int) -> Iterator[Callable[[Callable], Callable]]:
    """Gives a decorator that rewinds np.random before each call, for dropout that is written with np.random.rand."""
    users = np.random.get_state()  # noqa: NPY002

    def rewinding(function: Callable[[], Any]) -> Callable[[], Any]:
        def rewound() -> Any:
            np.random.seed(seed)  # noqa: NPY002
            return function()

        return rewound

    try:
        yield rewinding
    finally:
        np.random.set_state(users)  # noqa: NPY002
