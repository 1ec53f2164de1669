"""Output layers. They pass their input on as the prediction, and in training compute its loss."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.data.labels import comparable, label_array, listed, places_among
from deeplearn.layers.activation import Softmax
from deeplearn.layers.context import Context
from deeplearn.layers.explaining import (
    PADDING,
    Question,
    index_text,
    nothing,
)
from deeplearn.layers.exporting import Nodes, Tensor
from deeplearn.layers.layer import Arrays, Checks, Example, Layer, Shape, batch_shape_text, shape_text
from deeplearn.ops import Array
from deeplearn.training import Column


class Output(Layer):
    """For a loss of your own, write `loss(y, t, ctx)`. Its targets are numbers in the shape of the prediction."""

    acts_per_position = True
    reports = 0  # how many further single numbers `loss` returns, for `metrics`

    # A built-in loss of probabilities may be fused with the activation function before it: see network/fusion.py.
    activation_type: ClassVar[type[Layer] | None] = None
    fused_operations: ClassVar[tuple[str, ...]] = ()  # the names in `ops` that `loss_from_logits` stands in for

    def loss(self, y: Array, t: Array, ctx: Context) -> tuple[Array, ...]:
        """The batch's mean loss, and its gradient dy."""
        raise NotImplementedError(f"{type(self).__name__} needs a method loss(self, y, t, ctx) that returns loss, dy.")

    def loss_from_logits(self, z: Array, t: Array, ctx: Context) -> tuple[Array, ...]:
        """The same results from the input z of the activation function, with dz in place of dy."""
        raise NotImplementedError

    @property
    def is_own_code(self) -> bool:
        return super().is_own_code or not ops.is_original(self.loss)

    def metrics(self, loss: np.ndarray, *reported: np.ndarray) -> dict[str, np.ndarray]:
        """Measures for the history, beside the loss."""
        return {}

    def forward(self, x: Array, ctx: Context) -> tuple[Array, Shape]:
        return ops.reshape(x, (*self.output_shape([x.shape[:-1]]), -1)), x.shape

    def backward(self, x_shape: Shape, dy: Array) -> tuple[Array, Arrays]:
        return ops.reshape(dy, x_shape), {}

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        """An image of one pixel becomes plain features."""
        shape = input_shapes[0]
        return shape[:1] if shape[1:] == (1, 1) else shape

    def adapt(self, targets: Any, shape: Shape) -> None:
        """Take what the layer needs from the training targets, such as the classes, before the first step."""

    def column(self, targets: Any, shape: Shape, dtype: np.dtype) -> Column:
        """Users' targets, checked against the shape of one prediction."""
        t = checks.numeric_array("targets", targets)
        checks.fits_type("targets", max(map(abs, checks.finite_range("targets", t))), dtype)
        expected = (*shape[1:], shape[0])
        if shape[0] == 1 and t.ndim == len(shape):
            t = t[..., None]
        if t.shape[1:] != expected:
            raise ValueError(
                f"{self.name!r} predicts {shape_text(shape)} numbers for each sample, so the targets must have the "
                f"shape {batch_shape_text(expected)}, but they have {t.shape}. Change them, or the last layers."
            )
        return Column(t, dtype, (0, t.ndim - 1, *range(1, t.ndim - 1)))

    def to_onnx(self, nodes: Nodes, x: Tensor) -> str:
        return nodes.add("Flatten", x) if x.sample[1:] == (1, 1) else x


class Regression(Output):
    """L = sum of (y - t)^2 / (2 N), over all responses and N samples. dy = (y - t) / N. The RMSE is sqrt(2 L).

    With a target at every step, each real step counts as a sample, and padding does not.
    """

    def loss(self, y: Array, t: Array, ctx: Context) -> tuple[Array, ...]:
        if y.ndim == 3 and ctx.lengths is not None:
            error = ops.combine(y, 1, t, -1)
            dy = ops.mask_steps(error, ctx.lengths, "all steps")
            return ops.row_sums(ops.reshape(ops.multiply(error, dy), (1, -1)), 1 / 2).reshape(()), dy
        N = y.shape[-1]
        loss, error = ops.squared_error(y, t, N)
        return loss, ops.combine(error, 1 / N, None, 1)

    def metrics(self, loss: np.ndarray, *reported: np.ndarray) -> dict[str, np.ndarray]:
        return {"rmse": np.sqrt(2 * loss)}

    def summary(self) -> str:
        return "half the squared error"

    def explain(self, at: Question) -> str:
        if at.of == "y":
            return _passed_on(at)
        by_step = at.lengths is not None and at.record.x.ndim == 3
        if by_step and at.index[1] >= at.lengths[at.index[0]]:
            return PADDING
        return f"""
            output = record.x[{at}]  # the prediction
            target = {float(at.targets.reshape(at.record.x.shape)[at.index])!r}  # what it should be
            count = {at.lengths.sum() if by_step else len(at.record.x)}  # the loss is a mean over this many
            result = (output - target) / count"""


def _check_classes(name: str, classes: Any) -> np.ndarray | None:
    if classes is None:
        return None
    classes = label_array(classes).copy()
    if len(np.unique(classes)) != len(classes):
        raise ValueError(f"{name} must name each class once, but they are {listed(classes)}.")
    return classes


def _classes_before_training(labels: np.ndarray, count: int) -> np.ndarray:
    """Numbers stand for the outputs 0, 1, 2, ... Other labels are sorted, if all of the classes are among them."""
    found, outputs = np.unique(labels), np.arange(count)
    if len(found) != count:
        return outputs
    if found.dtype.kind != "U" and (np.isin(found, outputs) & (found != outputs)).any():
        raise ValueError(
            f"Before training, a label stands for the output of that number, from 0 to {count - 1}, "
            f"but the labels are {listed(found)}. Name them in Classification(classes=...), or count them from 0."
        )
    return found


class Classification(Output):
    """L = -(1/N) sum over samples of weight[class] ln y[class]. It follows a Softmax, so y holds probabilities.

    `classes` gives the label of each output. By default they are the sorted labels of the first training.
    `class_weights` is {label: weight}, or one weight for each class in order.
    """

    reports = 1
    activation_type = Softmax
    fused_operations = "softmax", "softmax_backward", "cross_entropy"
    checked: ClassVar[Checks] = {"classes": _check_classes}

    @checks.suggests_options
    def __init__(
        self, *, classes: Any = None, class_weights: Sequence[float] | Mapping | None = None, name: str | None = None
    ) -> None:
        super().__init__(name)
        if isinstance(class_weights, Mapping):
            classes = sorted(class_weights) if classes is None else classes
            if set(classes) != set(class_weights):
                raise ValueError(f"class_weights must give a weight for each of the classes {listed(classes)}.")
            class_weights = [class_weights[label] for label in classes]
        self.classes: Any = classes
        self.class_weights: Any = class_weights
        self.classes_are_given = classes is not None

    def setup(self, input_shapes: Sequence[Shape], rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        K = input_shapes[0][0]
        if K < 2 or len(self.output_shape(input_shapes)) == 3:
            raise ValueError(
                "it needs one score for each of at least two classes. Put FullyConnected(number of classes) "
                "before the Softmax."
            )
        if self.classes is not None and len(self.classes) != K and not self.classes_are_given:
            self.classes = None  # the layers before it were replaced, for a new task
        for name in ("classes", "class_weights"):
            if getattr(self, name) is not None and len(getattr(self, name)) != K:
                raise ValueError(f"it has {len(getattr(self, name))} {name} for {K} scores. Make the numbers equal.")
        return {}, {} if self.class_weights is None else {"class_weights": self.class_weights}

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "class_weights":  # optional state, so `setup` must look again
            self._built_for = None
            self.state_names = ()
            value = None if value is None else np.array([checks.number("A class weight", w) for w in value])
        super().__setattr__(name, value)

    def loss(self, y: Array, t: Array, ctx: Context) -> tuple[Array, ...]:
        loss, accuracy, dy = ops.cross_entropy(y, t, self.class_weights)
        return loss, dy, accuracy

    def loss_from_logits(self, z: Array, t: Array, ctx: Context) -> tuple[Array, ...]:
        """The same loss from the softmax's input z. The two derivatives then shrink to dz = weight (y - t) / N."""
        loss, accuracy, dz = ops.softmax_cross_entropy(z, t, self.class_weights)
        return loss, dz, accuracy

    def metrics(self, loss: np.ndarray, *reported: np.ndarray) -> dict[str, np.ndarray]:
        return {"accuracy": reported[0]}

    def adapt(self, targets: Any, shape: Shape) -> None:
        if self.classes is not None:
            return
        classes = np.unique(label_array(targets))
        if len(classes) != shape[0]:
            raise ValueError(
                f"The network has {shape[0]} outputs, but the labels hold {len(classes)} classes: {listed(classes)}. "
                f"End it with FullyConnected({len(classes)}), or name all {shape[0]} in Classification(classes=...)."
            )
        self.classes = classes

    def column(self, targets: Any, shape: Shape, dtype: np.dtype) -> Column:
        """Each label's place among the classes."""
        labels = label_array(targets)
        classes = _classes_before_training(labels, shape[0]) if self.classes is None else self.classes
        fix = "Train on every class, or end it with a new Classification(classes=...)."
        classes, labels = comparable(classes, labels)
        return Column(places_among(classes, labels, "the network's classes", fix), np.int32)

    def summary(self) -> str:
        return "cross-entropy" + ("" if self.classes is None else f" over {listed(self.classes, most=3)}")

    def small_example(self) -> Example:
        return Example() if self.class_weights is None else Example((len(self.class_weights),))

    def explain(self, at: Question) -> str:
        if at.of == "y":
            return _passed_on(at)
        label = int(at.targets[at.index[: at.targets.ndim]])
        if label < 0:
            return PADDING
        if label != at.index[-1]:
            return nothing("the loss reads only the true class's probability")
        return f"""
            probability = record.x[{at}]  # of the true class; the loss is -ln of it
            weight = {1 if self.class_weights is None else f"layer.class_weights[{label}]"}  # of that class
            count = {(at.targets >= 0).sum()}  # the loss is a mean over this many
            result = -weight / (count * max(probability, 1e-30))"""


def _passed_on(at: Question) -> str:
    index = at.index if at.record.x.ndim == len(at.index) else (at.index[0], 0, 0, at.index[1])
    return f"result = record.x[{index_text(*index)}]  # the prediction is passed on"
