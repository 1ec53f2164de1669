"""Whatever `gradcheck` is given, as one function y of some named arrays, with its backward pass. All is in float64."""

import copy
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.classifiers.examples import Examples
from deeplearn.classifiers.features import values
from deeplearn.classifiers.mlp import PerceptronLearner
from deeplearn.classifiers.pipeline import Pipeline
from deeplearn.finite_differences import Arrays, Differentiable
from deeplearn.layers import Context, LabelOutput, Layer, Output, Value
from deeplearn.network import Network
from deeplearn.network.forward import forward
from deeplearn.network.observer import Observation, Observer
from deeplearn.network.shapes import Builder, Extent
from deeplearn.network.tape import Tape, packed, unpacked
from deeplearn.toolbox.cnn.cnnnumgradcheck import cnn_loss
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.nn.network import NN
from deeplearn.toolbox.nn.nnchecknumgrad import nn_loss
from deeplearn.training.solvers import Solver

NewContext = Callable[[], Context]


class Problem(Differentiable):
    """A function to check, with what is needed to name a mistake in it."""

    title: str
    samples: int | None = None
    inputs: Sequence[str] = ()  # the arrays that are not parameters

    def own_calls(self) -> list[Observation]:
        """The calls of users' layers in the last forward pass. Each of them can be checked alone."""
        return []


class _OnTape(Problem):
    tape: Tape

    def __init__(self, layers: Iterable[tuple[str, Layer]], context: NewContext) -> None:
        self.layers, self.context = list(layers), context
        self.parameters = {
            f"{path}/{name}".lstrip("/"): (layer, name) for path, layer in self.layers for name in layer.parameter_names
        }
        self.arrays = {path: getattr(layer, name) for path, (layer, name) in self.parameters.items()}
        self.generators = [
            (item.bit_generator, item.bit_generator.state)
            for _, layer in self.layers
            for item in vars(layer).values()
            if isinstance(item, np.random.Generator)
        ]

    def start(self) -> Tape:
        """A new tape, with the same random numbers as the last one."""
        for generator, state in self.generators:
            generator.state = state
        self.observer = Observer(self.layers)
        self.tape = Tape(self.context(), record=True, everything=True, observer=self.observer)
        return self.tape

    def parameter_gradients(self) -> Arrays:
        sums = self.tape.backward()
        keys = {path: (id(layer), name) for path, (layer, name) in self.parameters.items()}
        return {path: sums[key] for path, key in keys.items() if key in sums}

    def own_calls(self) -> list[Observation]:
        own = [seen for seen in self.observer.observations if seen.layer.is_own_code and not seen.layer.children()]
        return list({seen.path: seen for seen in own if seen.layer is not self.layers[0][1]}.values())


class OfLayer(_OnTape):
    def __init__(self, layer: Layer, x: Any, targets: Any, context: NewContext, rng: np.random.Generator) -> None:
        self.title, self.layer = type(layer).__name__, copy.deepcopy(layer)
        self.x = input_arrays(x, rng)
        if min(array.ndim for array in self.x) < 2:
            raise ValueError("x needs a batch axis, which comes last, as in (F, N) or (C, H, W, N).")
        self.samples = self.x[0].shape[-1]
        self._build(rng)
        super().__init__(self.layer.walk(), context)
        self.inputs = ["x"] if len(self.x) == 1 else [f"x[{i}]" for i in range(len(self.x))]
        self.targets = self._targets(self.layer, targets, rng) if isinstance(self.layer, Output) else None
        if symbols := layer.small_example().symbols:  # its inputs are symbols, which have no gradient
            self.x[0] = np.floor(self.x[0]) % symbols
        else:
            self.arrays = dict(zip(self.inputs, self.x, strict=True)) | self.arrays

    def forward(self) -> np.ndarray:
        self.values = [Value(array, tracked=True) for array in self.x]
        self.y = unpacked(self.start().run(self.layer, packed(self.values)))
        if isinstance(self.layer, Output):
            return np.array(self.tape.loss(self.layer, self.y[0], self.targets)[0])
        outputs = [value.array for value in self.y]  # several are flattened into one vector
        return outputs[0].copy() if len(outputs) == 1 else np.concatenate(outputs, axis=None)

    def backward(self, dy: np.ndarray) -> Arrays:
        if not isinstance(self.layer, Output):
            ends = np.cumsum([value.array.size for value in self.y])
            for value, d in zip(self.y, np.split(dy.flatten(), ends[:-1]), strict=True):
                self.tape.d[value.key] = self.tape.d.get(value.key, 0) + d.reshape(value.shape)
        gradients = self.parameter_gradients()
        dx = {name: self.tape.d.get(value.key) for name, value in zip(self.inputs, self.values, strict=True)}
        return gradients | {name: gradient for name, gradient in dx.items() if gradient is not None}

    def _build(self, rng: np.random.Generator) -> None:
        layer = self.layer
        already_built = {id(part) for _, part in layer.walk() if part.arrays()}
        extents = [Extent(array.shape[:-1]) for array in self.x] if layer.input_count else []
        Builder(rng, np.float64).build(layer.name or self.title, layer, extents)
        for _, part in layer.walk():
            if id(part) not in already_built:  # first values such as 0 and 1 would hide a forgotten term or factor
                for name in part.parameter_names:
                    getattr(part, name)[...] += rng.normal(0, 0.1, getattr(part, name).shape)

    def _targets(self, layer: Output, given: Any, rng: np.random.Generator) -> np.ndarray:
        shape = (*layer.output_shape([self.x[0].shape[:-1]]), self.x[0].shape[-1])
        if layer.activation_type and not 0 < self.x[0].min() <= self.x[0].max() < 1:
            self.x[0], _ = layer.activation_type().forward(self.x[0], Context())  # the loss takes probabilities
        example = layer.random_targets(shape, rng)
        if given is None:
            return example
        given = np.asarray(given)
        if isinstance(layer, LabelOutput) and given.dtype.kind == "U":  # labels that are numbers are taken as indexes
            given = layer.column(given, shape[:-1], np.dtype(np.float64)).data.T
        if given.shape == shape or example.dtype.kind == "f":
            return np.array(given, np.float64, ndmin=len(shape) if isinstance(layer, LabelOutput) else 0)
        return given.astype(np.int32)


class OfNetwork(_OnTape):
    """y is the loss."""

    title = "Network"

    def __init__(self, net: Network, x: Any, targets: Any, context: NewContext) -> None:
        self.net = Network([[layer] for layer in net.layers], net.connections, dtype=np.float64)
        data = self.net.checked_data(x, targets)
        self.batch, self.samples = data.one_batch(), data.length
        super().__init__(self.net.graph.walk(), context)

    def forward(self) -> np.ndarray:
        _, reports = forward(self.net.graph, self.start(), *self.batch)
        return np.array(sum(float(report[0]) for report in reports.values()))

    def backward(self, dy: np.ndarray) -> Arrays:
        return self.parameter_gradients()


class OfToolbox(Problem):
    """y is the loss. A CNN runs the passes that it remembers. An NN runs without its sparsity penalty."""

    def __init__(self, net: CNN | NN, x: Any, y: Any, seed: int) -> None:
        if y is None:
            raise ValueError("A network's gradients need targets. Give them after x.")
        if isinstance(net, CNN):
            self.loss = cnn_loss(CNN.checked(net), x, y)
        else:
            net = NN.checked(net)
            net.nonSparsityPenalty = 0
            self.loss = nn_loss(net, x, y, seed)
        self.title, self.arrays, self.samples = net.NAME, self.loss.arrays, self.loss.samples

    def forward(self) -> np.ndarray:
        return self.loss.forward()

    def backward(self, dy: np.ndarray) -> Arrays:
        return self.loss.backward(dy)


class OfPerceptron(Problem):
    """y is the loss of a pipeline from mlp. The passes are those that mlp trains with."""

    title = "mlp"

    def __init__(self, pipeline: Pipeline, x: Any, labels: Any) -> None:
        rows = pipeline.features.rows(x)
        examples = Examples.of(rows, labels, pipeline.classes)
        before = pipeline.steps[:-2]
        inputs = Pipeline(before, dtype=np.float64).outputs(rows) if before else values(rows)
        self.batch, self.samples = [np.array(inputs.T, np.float64), examples.y.astype(np.int32)], len(rows)
        start = pipeline[-2].mapped(lambda w: np.array(w, np.float64))
        self.learner = PerceptronLearner(start, Solver("sgdm", {}, 0), standardise=lambda x: x)
        self.arrays = self.learner.net.arrays

    def forward(self) -> np.ndarray:
        [loss], self.saved = self.learner.forward(self.batch, None)  # type: ignore[arg-type]
        return np.array(loss)

    def backward(self, dy: np.ndarray) -> Arrays:
        return dict(zip(self.arrays, self.learner.backward(self.saved), strict=True))


class OfFunctions(Problem):
    """forward(*inputs) -> y with backward(*inputs, dy); or forward(*inputs) -> y, saved with backward(saved, dy)."""

    def __init__(self, first: Callable, second: Callable, x: Any, rng: np.random.Generator) -> None:
        self.title, self.first, self.second = getattr(second, "__name__", "backward"), first, second
        arrays = input_arrays(x, rng)
        names = _argument_names(first)[: len(arrays)]
        self.inputs = names if len(names) == len(arrays) else [f"x[{i}]" for i in range(len(arrays))]
        self.arrays = dict(zip(self.inputs, arrays, strict=True))
        self.dy_comes_first = _argument_names(second)[:1] == ["dy"]

    def forward(self) -> np.ndarray:
        result = self.first(*map(np.copy, self.arrays.values()))
        if isinstance(result, tuple) and len(result) != 2:
            raise TypeError(f"forward must end with `return y` or `return y, saved`, but it gave {len(result)} things.")
        y, *self.saved = result if isinstance(result, tuple) else (result, *map(np.copy, self.arrays.values()))
        return np.array(checks.numeric_array("The y of forward", y), np.float64)

    def backward(self, dy: np.ndarray) -> Arrays:
        arguments = [dy.copy(), *self.saved] if self.dy_comes_first else [*self.saved, dy.copy()]
        gradients = unpacked(self.second(*arguments))
        if len(gradients) != len(self.arrays):
            raise TypeError(f"backward must return a gradient for each of {self.inputs}, but it gave {len(gradients)}.")
        return {name: np.array(g, np.float64) for name, g in zip(self.arrays, gradients, strict=True) if g is not None}


def input_arrays(x: Any, rng: np.random.Generator) -> list[np.ndarray]:
    """Return float64 copies of an array or a list of arrays. A shape stands for random numbers."""
    several = isinstance(x, list | tuple) and len(x) > 0 and not np.isscalar(x[0])
    arrays = []
    for item in x if several else [x]:
        if isinstance(item, tuple | list):
            item = rng.normal(size=[checks.whole_number("A length in the shape", length) for length in item])
        arrays.append(np.array(checks.numeric_array("x", item), np.float64, order="C"))
    return arrays


def _argument_names(function: Callable) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a compiled function, such as np.tanh
        return []
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
