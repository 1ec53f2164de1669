"""Checking a backward pass against finite differences.

Take a random dy and the single number L = sum of y dy. Backward, given that dy, must then find the slope of L:

    dL/dv = (L(v + h) - L(v - h)) / 2h        for each value v of each input and each parameter

A dy of all ones would hide mistakes in softmax and normalisation. Everything runs in float64, with the same random
numbers each time, so dropout keeps its mask.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.layers import Classification, Context, Layer, Output, Value
from deeplearn.network import Network
from deeplearn.network.data import Data
from deeplearn.network.forward import forward
from deeplearn.network.shapes import Builder, Extent
from deeplearn.network.tape import Tape, packed, unpacked

STEPS = (1e-5, 1e-7, 1e-3)  # a value that fails is tried with a step too short to cross a kink, and one above rounding
MOST_VALUES = 200  # tried in each array; a larger array is sampled

# Gives L and, if asked, the gradient of each array by name.
Objective = Callable[[bool], tuple[float, dict[str, np.ndarray]]]


@dataclass
class Comparison:
    """One array's gradient, both ways. `numeric` is NaN where it was not tried."""

    name: str
    analytic: np.ndarray
    numeric: np.ndarray
    errors: np.ndarray  # relative; 0 where not tried
    tolerance: float

    @property
    def ok(self) -> bool:
        return bool(self.errors.max() <= self.tolerance)

    @property
    def worst(self) -> tuple[int, ...]:
        return tuple(int(i) for i in np.unravel_index(self.errors.argmax(), self.errors.shape))

    def __str__(self) -> str:
        tried = max(1, int((~np.isnan(self.numeric) | (self.errors > 0)).sum()))
        if self.ok:
            difference = np.nanmax(abs(self.analytic - self.numeric))
            return f"ok     {self.name}: {tried} values tried, largest difference {difference:.1e}"
        return (
            f"WRONG  {self.name}: {(self.errors > self.tolerance).sum()} of {tried} values. At {list(self.worst)} "
            f"backward gives {self.analytic[self.worst]:.6g}, but the slope is {self.numeric[self.worst]:.6g}."
        )


@dataclass(repr=False)
class Report:
    subject: str
    comparisons: dict[str, Comparison]

    @property
    def ok(self) -> bool:
        return not self.wrong

    @property
    def wrong(self) -> list[str]:
        """The names of the inputs and parameters whose gradients are wrong."""
        return [name for name, comparison in self.comparisons.items() if not comparison.ok]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "passes" if self.ok else "FAILS"
        return "\n  ".join([f"{self.subject} {verdict} the gradient check.", *map(str, self.comparisons.values())])


@checks.suggests_options
def gradcheck(
    subject: Layer | Network,
    x: Any,
    targets: Any = None,
    *,
    training: bool = True,
    tolerance: float = 1e-5,
    seed: int = 0,
) -> Report:
    """Compare the gradients of a layer, a block or a network with finite differences. The subject does not change.

    For a layer, `x` is an array or just a shape, with the batch axis last; for several inputs, a list of those.
    For a network, `x` and `targets` are a small batch, as for dl.train.

    >>> from deeplearn import layers as L
    >>> gradcheck(L.Conv2d(3, 2), (3, 5, 5, 2)).ok
    True
    """
    if not isinstance(subject, Layer | Network):
        raise TypeError(f"gradcheck takes a layer, such as Swish(), or a dl.Network, but it got {subject!r}.")
    rng, tolerance = np.random.default_rng(seed), checks.number("tolerance", tolerance)
    with ops.using("numpy"):
        prepare: Any = _network_objective if isinstance(subject, Network) else _layer_objective
        objective, arrays = prepare(subject, x, targets, lambda: Context(training, seed=seed), rng)
        _, gradients = objective(True)
        comparisons = {
            name: _compare(name, array, gradients.get(name, np.zeros_like(array)), objective, tolerance, rng)
            for name, array in arrays.items()
        }
    return Report(type(subject).__name__, comparisons)


def _compare(
    name: str, array: np.ndarray, analytic: np.ndarray, objective: Objective, tolerance: float, rng: np.random.Generator
) -> Comparison:
    numeric, errors = np.full(array.shape, np.nan), np.zeros(array.shape)
    centre, _ = objective(False)
    for place in rng.permutation(array.size)[:MOST_VALUES]:
        value, claimed, tries = array.flat[place], analytic.flat[place], []
        for step in STEPS:
            h = step * max(1, abs(value))
            array.flat[place] = value + h
            above, _ = objective(False)
            array.flat[place] = value - h
            below, _ = objective(False)
            array.flat[place] = value
            slope = (above - below) / (2 * h)
            rounding = 1e-14 * max(1, abs(centre)) / h
            # Exactly on a kink, such as ReLU's at 0, the two sides differ, and any slope between them is right.
            left, right = sorted([(centre - below) / h, (above - centre) / h])
            on_kink = step == min(STEPS) and right - left > 0.01 * max(abs(left), abs(right)) + 100 * rounding
            miss = max(left - claimed, claimed - right) if on_kink else abs(claimed - slope)
            error = max(0, miss - rounding) / max(abs(claimed), abs(slope), 1e-300)
            tries.append((error if np.isfinite([claimed, slope]).all() else np.inf, slope))
            if tries[-1][0] <= tolerance:
                break
        errors.flat[place], numeric.flat[place] = tries[-1] if tries[-1][0] <= tolerance else tries[0]
    return Comparison(name, analytic, numeric, errors, tolerance)


def _layer_objective(
    layer: Layer, x: Any, targets: Any, context: Callable[[], Context], rng: np.random.Generator
) -> tuple[Objective, dict[str, np.ndarray]]:
    layer = copy.deepcopy(layer)
    several = isinstance(x, list | tuple) and len(x) > 0 and not np.isscalar(x[0])
    inputs = [_input(item, rng) for item in (x if several else [x])]
    already_built = {id(part) for _, part in layer.walk() if part.arrays()}
    extents = [Extent(array.shape[:-1]) for array in inputs] if layer.input_count else []
    Builder(rng, np.float64).build(layer.name or type(layer).__name__, layer, extents)
    parameters = _parameters(layer.walk())
    for part, name in parameters.values():
        if id(part) not in already_built:  # first values such as 0 and 1 would hide a forgotten term or factor
            getattr(part, name)[...] += rng.normal(0, 0.1, getattr(part, name).shape)
    names = ["x"] if len(inputs) == 1 else [f"x[{i}]" for i in range(len(inputs))]
    dy: list[np.ndarray] = []
    if isinstance(layer, Output):
        shape = (*layer.output_shape([inputs[0].shape[:-1]]), inputs[0].shape[-1])
        if isinstance(layer, Classification):
            inputs[0] = ops.softmax(inputs[0]) if inputs[0].min() <= 0 else inputs[0]
            targets = np.asarray(rng.integers(shape[0], size=shape[1:]) if targets is None else targets, np.int32)
        else:
            targets = np.asarray(rng.normal(size=shape) if targets is None else targets, np.float64)

    def objective(with_gradients: bool) -> tuple[float, dict[str, np.ndarray]]:
        tape = Tape(context(), record=with_gradients, everything=True)
        values = [Value(array, tracked=with_gradients) for array in inputs]
        y = unpacked(tape.run(layer, packed(values)))
        if isinstance(layer, Output):
            L = float(tape.loss(layer, y[0], targets)[0])
        else:
            dy[:] = dy or [rng.normal(size=value.shape) for value in y]
            L = sum(float((value.array * d).sum()) for value, d in zip(y, dy, strict=True))
            for value, d in zip(y, dy, strict=True):
                tape.d[value.key] = tape.d.get(value.key, 0) + d
        gradients = _by_name(tape, parameters) if with_gradients else {}
        return L, gradients | {name: tape.d[v.key] for name, v in zip(names, values, strict=True) if v.key in tape.d}

    return objective, dict(zip(names, inputs, strict=True)) | _arrays(parameters)


def _network_objective(
    net: Network, x: Any, targets: Any, context: Callable[[], Context], rng: np.random.Generator
) -> tuple[Objective, dict[str, np.ndarray]]:
    net = Network([[layer] for layer in net.layers], net.connections, dtype=np.float64)
    data = Data.with_targets(net.graph, net.ready().extents, net.dtype, x, targets)
    batch, parameters = data.one_batch(), _parameters(net.graph.walk())

    def objective(with_gradients: bool) -> tuple[float, dict[str, np.ndarray]]:
        tape = Tape(context(), record=with_gradients, everything=True)
        _, reports = forward(net.graph, tape, *batch)
        return sum(float(r[0]) for r in reports.values()), _by_name(tape, parameters) if with_gradients else {}

    return objective, _arrays(parameters)


def _input(x: Any, rng: np.random.Generator) -> np.ndarray:
    if isinstance(x, tuple | list):
        x = rng.normal(size=[checks.whole_number("A length in the shape", length) for length in x])
    array = np.array(checks.numeric_array("x", x), np.float64, order="C")
    if array.ndim < 2:
        raise ValueError(f"x needs a batch axis, which comes last, as in (F, N) or (C, H, W, N). It is {array.shape}.")
    return array


def _parameters(layers: Any) -> dict[str, tuple[Layer, str]]:
    return {f"{path}/{name}".lstrip("/"): (layer, name) for path, layer in layers for name in layer.parameter_names}


def _arrays(parameters: dict[str, tuple[Layer, str]]) -> dict[str, np.ndarray]:
    return {path: getattr(layer, name) for path, (layer, name) in parameters.items()}


def _by_name(tape: Tape, parameters: dict[str, tuple[Layer, str]]) -> dict[str, np.ndarray]:
    sums = tape.backward()
    return {path: sums[id(layer), name] for path, (layer, name) in parameters.items() if (id(layer), name) in sums}
