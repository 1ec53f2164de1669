"""mlp: a perceptron with one hidden layer. With standardised samples in the columns of x, and one-hot targets t,

    h = f(w1 x + b1)        y = softmax(w2 h + b2)        L = -(1/N) sum of t ln y

    dz2 = (y - t) / N             dw2 = dz2 h^T        db2 = sum of dz2 over the samples
    dz1 = (w2^T dz2) f'           dw1 = dz1 x^T        db1 = sum of dz1 over the samples

Each batch takes g = dw + decay w, shortens all of g together to a length of at most `clip`, and sets

    m = momentum m + rate g        w = w - m

The clipping lets one rate suit both two features and hundreds that are alike. The weights that are kept are those with
the least mean squared error, the mean of (y - t)^2, on the validation samples.
"""

import contextlib
import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.classifiers.examples import Examples
from deeplearn.classifiers.features import Features
from deeplearn.classifiers.feed import Feed
from deeplearn.classifiers.pipeline import Decision, Pipeline, Result, Step
from deeplearn.classifiers.scaling import ZScore
from deeplearn.layers.initializers import first_weights
from deeplearn.ops import Array
from deeplearn.training import Callback, Column, Evaluator, Progress, ProgressBar, Tick, Trainee, chosen_seed, fit
from deeplearn.training.interrupt import current_job, keeps_work
from deeplearn.training.parts import Part
from deeplearn.training.rounds import Rounds
from deeplearn.training.solvers import Parameter, Solver

ACTIVATIONS = ("elu", "sigmoid", "tanh", "relu")
TEST_BATCH = 1024
LITTLE_WORK = 10**5  # multiplications, which NumPy finishes before a kernel has been launched


@dataclass(repr=False, eq=False)
class Perceptron(Step):
    AXES: ClassVar = {"w1": "units features", "b1": "units", "w2": "classes units", "b2": "classes"}

    w1: Array
    b1: Array
    w2: Array
    b2: Array
    activation: str = "elu"  # f

    @property
    def arrays(self) -> dict[str, Array]:
        return {"w1": self.w1, "b1": self.b1, "w2": self.w2, "b2": self.b2}

    def forward(self, x: Array) -> tuple[Array, Array]:
        """The hidden units h, and the scores z2 that softmax turns into y."""
        h = ops.activate(ops.dense(x, self.w1, self.b1), self.activation, 1)  # (units, N)
        return h, ops.dense(h, self.w2, self.b2)  # (classes, N)

    def backward(self, x: Array, h: Array, dz2: Array) -> list[Array]:
        dw2, db2 = ops.dense_backward_weights(h, dz2, 1)
        dz1 = ops.activate_backward(h, ops.dense_backward_input(dz2, self.w2), self.activation, 1)
        dw1, db1 = ops.dense_backward_weights(x, dz1, 1)
        return [dw1, db1, dw2, db2]

    def apply(self, x: np.ndarray) -> np.ndarray:
        dtype = np.result_type(np.asarray(self.w1), np.float32)
        with ops.using("numpy") if len(x) * np.size(self.w1) < LITTLE_WORK else contextlib.nullcontext():
            weights = self.moved(lambda w: ops.to_device(np.asarray(w, dtype)))
            _, z2 = weights.forward(ops.to_device(x.astype(dtype, copy=False).T))
            return ops.to_numpy(ops.softmax(z2)).T

    def moved(self, move: Callable[[Array], Array]) -> "Perceptron":
        return replace(self, **{name: move(w) for name, w in self.arrays.items()})

    @property
    def sizes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return np.shape(self.w1)[1:], np.shape(self.b2)

    def summary(self) -> tuple[str, str]:
        return "Neural network", f"{len(self.b1)} {self.activation} units, then softmax"


@keeps_work(start="init")
@checks.suggests_options
def mlp(
    x: Any,
    labels: Any,
    units: int | None = None,
    *,
    iters: int = 1000,
    rate: float = 0.3,
    momentum: float = 0.8,
    batch: int = 1000,
    decay: float = 0.0003,
    clip: float | None = 0.25,
    activation: str | None = None,
    scale: bool = True,
    tsfrac: float = 0.2,
    validation: Any = None,
    test_each: int = 10,
    init: Pipeline | None = None,
    verbose: bool = True,
    seed: int | None = None,
    dtype: Any = np.float32,
    device: str = "auto",
) -> Pipeline:
    """A network of `units` hidden units, 10 by default, trained for `iters` epochs on the rows of x.

    activation   of the hidden units: "elu" (the default), "sigmoid", "tanh" or "relu"
    scale        standardises each feature first
    tsfrac       the part of each class that is held out, unless `validation` gives (x, labels)
    test_each    the epochs between two measurements of the error. The last epoch is always measured.
    init         an earlier result to go on from. Its scaling stays, and so do the rows that it held out.

    >>> p = mlp([[0], [1], [8], [9]], ["low", "low", "high", "high"], iters=50, verbose=False, seed=0)
    >>> p.classify([[2], [7]]).tolist()
    ['low', 'high']
    """
    rule = {"learn_rate": checks.number("rate", rate), "momentum": momentum}
    solver = Solver("sgdm", rule, checks.number("decay", decay), clip, "global-l2norm")
    iters, test_each = checks.whole_number("iters", iters), checks.whole_number("test_each", test_each)
    batch, seed = checks.whole_number("batch", batch), chosen_seed(seed)
    if init is None:
        features, rows = Features.of(x)
        examples, dtype = Examples.of(rows, labels), checks.float_dtype(dtype)
        scaling: list[Step] = [ZScore.of(rows)] if checks.one_of("scale", scale, (True, False)) else []
        start = _untrained(rows.shape[1], units, len(examples.classes), activation, seed)
    else:
        scaling, start = _continued(init, units, activation)
        features, dtype = init.features, init.dtype
        examples = Examples.of(features.rows(x), labels, init.classes)
    split_seed = getattr(init and init.result, "split_seed", seed)
    train, held_out = examples.hold_out(tsfrac, validation, features, split_seed)

    def pipeline(net: Perceptron) -> Pipeline:
        steps = [*scaling, net.moved(ops.to_numpy), Decision(examples.classes)]
        return Pipeline(copy.deepcopy(steps), features, Result(split_seed=split_seed), dtype)

    def step(samples: Sequence[Array], tick: Tick) -> list[Array]:
        x, labels = feed.scaled(samples[0]), samples[1]
        h, z2 = net.forward(x)
        loss, _, dz2 = ops.softmax_cross_entropy(z2, labels, None)
        solver.step(net.backward(x, h, dz2), tick.steps)
        return [loss]

    def loss_alone(samples: Sequence[Array], tick: Tick) -> Array:
        _, z2 = net.forward(feed.scaled(samples[0]))
        return ops.softmax_cross_entropy(z2, samples[1], None)[0]

    def outcome() -> Pipeline:
        """The best network so far, or the latest if there is no best yet."""
        best = tests.sound_best()
        p = pipeline(best or net)
        p.result = Result(
            units=len(start.b1), rate=solver.first_rate, momentum=solver.rule.beta1, split_seed=split_seed
        )
        vars(p.result).update(iters=np.array(tests.iters), Etr=np.array(tests.Etr), Ets=np.array(tests.Ets))
        if best:
            p.result.bestiter, p.result.bestEts = tests.best_iter, tests.least
        return p

    current_job().start = pipeline(start.moved(lambda w: np.asarray(w, dtype)))
    with ops.using(device, work=6 * (start.w1.size + start.w2.size) * len(examples.y) * iters):
        net = start.moved(lambda w: ops.to_device(np.asarray(w, dtype), copy=True))
        solver.start({name: Parameter(w, l2_factor=0 if name in ("b1", "b2") else 1) for name, w in net.arrays.items()})
        feed = Feed(train, scaling, dtype)
        rounds = Rounds(feed.chosen, feed.x, Column(feed.y, np.int32), epochs=iters, stop_each=test_each)
        bar = ProgressBar(rounds.epochs_at)
        tests = _Tests(net, feed, Feed(held_out, scaling, dtype), rounds, bar.notes)
        fit(
            step,
            rounds,
            epochs=rounds.rounds,
            batch_size=min(batch, rounds.count),
            seed=seed,
            snapshot=outcome,
            callbacks=[solver, tests, bar] if verbose else [solver, tests],
            trainee=Trainee(lambda: list(net.arrays.values()), loss_alone),
            remedy="Lower rate, or leave scale=True.",
        )
        return outcome()


class _Tests(Callback):
    """Measures the mean squared error on both parts whenever a test is due, and keeps the best weights."""

    def __init__(self, net: Perceptron, train: Feed, held_out: Feed, rounds: Rounds, notes: dict[str, str]) -> None:
        self.net, self.rounds, self.notes = net, rounds, notes
        self.training_error, self.validation_error = _squared_error(net, train), _squared_error(net, held_out)
        self.iters, self.Etr, self.Ets = list[int](), list[float](), list[float]()
        self.best: Perceptron | None = None
        self.least, self.best_iter, self.best_step = np.inf, 0, 0

    def after_epoch(self, progress: Progress) -> None:
        self.progress = progress
        if self.rounds.is_at_stop:
            training_error, validation_error = self.training_error(), self.validation_error()
            self.iters.append(self.rounds.done)
            self.Etr.append(training_error)
            self.Ets.append(validation_error)
            if self.Ets[-1] < self.least:
                self.best, self.least = self.net.moved(lambda w: w.copy()), self.Ets[-1]
                self.best_iter, self.best_step = self.rounds.done, progress.steps
            self.notes["validation MSE"] = f"{self.Ets[-1]:.4g}"

    def sound_best(self) -> Perceptron | None:
        """The best network, unless it dates from after the loss exploded."""
        return self.best if self.best and self.best_step < self.progress.exploded_step else None


def _squared_error(net: Perceptron, feed: Feed) -> Callable[[], float]:
    """A function that gives the mean of (y - t)^2 for the network's weights at that time."""
    N, K = len(feed.chosen), len(net.b2)

    def part_of_mean(samples: Sequence[Array]) -> list[Array]:
        x, t = samples
        y = ops.softmax(net.forward(feed.scaled(x))[1])
        return [ops.squared_error(y, t, N * K / 2)[0]]

    targets = Column(np.uint8(255) * (feed.y[:, None] == np.arange(K)), feed.x.dtype)  # 255 means 1
    evaluator = Evaluator(part_of_mean, Part(feed.chosen, feed.x, targets), TEST_BATCH)
    return lambda: sum(part.item() for _, [part] in evaluator.batches())


def _untrained(features: int, units: int | None, classes: int, activation: str | None, seed: int) -> Perceptron:
    units, rng = checks.whole_number("units", 10 if units is None else units), np.random.default_rng(seed)
    w1 = first_weights("glorot", (units, features), features, units, rng)
    w2 = first_weights("glorot", (classes, units), units, classes, rng)
    return Perceptron(
        w1, np.zeros(units), w2, np.zeros(classes), checks.one_of("activation", activation or "elu", ACTIVATIONS)
    )


def _continued(init: Any, units: int | None, activation: str | None) -> tuple[list[Step], Perceptron]:
    """The steps before the network of `init`, and that network."""
    if not (isinstance(init, Pipeline) and [type(step) for step in init.steps[-2:]] == [Perceptron, Decision]):
        raise ValueError("init must be a whole pipeline that dl.mlp gave, with its scaling and its decision.")
    net = init[-2]
    if units not in (None, len(net.b1)) or activation not in (None, net.activation):
        raise ValueError(f"init has {len(net.b1)} {net.activation} units, which stay. Leave units and activation out.")
    return init.steps[:-2], net
