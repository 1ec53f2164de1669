"""Why does a network not learn? Statistics by layer, and findings in words. The limits are rules of thumb."""

import math
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deeplearn import checks
from deeplearn.conversion import as_network
from deeplearn.conversion.pipeline import PipelineLike
from deeplearn.data.sampling import picked
from deeplearn.inspection.vitals import Vitals, guessing_loss, measure
from deeplearn.layers import Input, SequenceInput
from deeplearn.network import Network, train
from deeplearn.network.data import x_and_targets
from deeplearn.text import aligned
from deeplearn.toolbox.nn.network import NN
from deeplearn.training import Diverged
from deeplearn.training.interrupt import trial_runs
from deeplearn.training.solvers import DEFAULTS

MAX_SAMPLES, MAX_VALUES = 256, 3e7  # in the sample that is measured
STUCK = 0.7  # of the loss of guessing: a network above this has learnt little
TRIAL_STEPS = 40
COLUMNS = ("mean", "std", "dead", "saturated", "weight", "gradient", "update")
REMEDIES = {
    "unscaled input": 'Scale it to about 1: divide pixels by 255, or give the input layer normalization="zscore".',
    "dead units": "Lower the rate, start the biases at 0, or use LeakyReLU or BatchNorm.",
    "saturated units": "Use smaller weights, inputs or steps, or BatchNorm before it.",
    "vanishing gradients": 'Use ReLU with initializer="he", BatchNorm, skip connections, or fewer layers.',
    "exploding gradients": "Start with smaller weights, add BatchNorm, or train with clip=.",
}
TOOLBOX_REMEDIES = {  # a CNN, an NN or a pipeline has none of those layers and options
    "unscaled input": "Scale it to about 1: divide pixels by 255, or use dl.zscore.",
    "dead units": "Lower the rate, or start the biases at 0.",
    "saturated units": "Use smaller weights, inputs or steps.",
    "vanishing gradients": "Use fewer layers, or another activation function.",
    "exploding gradients": "Start with smaller weights, or use fewer layers.",
}


class Finding(NamedTuple):
    kind: str
    layer: str | None
    words: str


@dataclass(repr=False)
class Diagnosis:
    layers: dict[str, Vitals]
    findings: list[Finding]
    loss: float
    guessing_loss: float

    @property
    def kinds(self) -> list[str]:
        """The kinds of the findings, such as "dead units"."""
        return [finding.kind for finding in self.findings]

    @property
    def ok(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        rows = [["layer", *COLUMNS]]
        for path, vitals in self.layers.items():
            cells = [(getattr(vitals, name), ".0%" if name in ("dead", "saturated") else ".3g") for name in COLUMNS]
            rows.append([path, *("" if value is None else format(value, form) for value, form in cells)])
        lines = [aligned(rows, "<" + ">" * len(COLUMNS))]
        lines.append(f"The loss is {self.loss:.3g}; an answer that ignores x gives {self.guessing_loss:.3g}.")
        for kind, _, words in self.findings:
            lines += textwrap.wrap(f"{kind.upper()}: {words}", 110, subsequent_indent="  ")
        return "\n".join(lines if self.findings else [*lines, "Nothing looks wrong."])


@checks.suggests_options
def diagnose(
    net: Any,
    x: Any,
    y: Any = None,
    *,
    validation: Any = None,
    learn_rate: float | None = None,
    solver: str | None = None,
    seed: int = 0,
) -> Diagnosis:
    """Examine a Network, CNN, NN or pipeline on a sample of its training data. The network does not change.

    `validation` is (x, y) or an ImageFolder. `learn_rate` and `solver` default to those of the last training; for a
    CNN or a pipeline, give the rate. If the loss is still high, a few steps are tried at that rate and around it.

    >>> from deeplearn import layers as L
    >>> net = Network([L.FeatureInput(1), L.FullyConnected(1), L.Regression()], seed=0)
    >>> diagnose(net, [[1000], [3000]], [0, 1]).kinds[0]
    'unscaled input'
    """
    original = net
    net, x, y = as_network(original, x, y)
    net, history = net.copy(), net.history
    x, y = _sample(net, x, y, seed, training=not history)
    data = net.checked_data(x, y)
    layers, loss = measure(net, data, seed)
    guessing = guessing_loss(net, data, seed)
    options = _training_options(original, learn_rate, solver)
    for vitals in layers.values():
        if vitals.weight and vitals.gradient is not None and options:
            length = vitals.gradient if options["solver"] in ("sgd", "sgdm") else 1  # the others divide by its size
            vitals.update = options["learn_rate"] * length / vitals.weight

    def trial(factor: float) -> float:
        settings = options | {"learn_rate": factor * options["learn_rate"]}
        batch_size = min(64, data.length)
        epochs = math.ceil(TRIAL_STEPS * batch_size / data.length)
        try:
            with trial_runs():
                tried = train(net, x, y, epochs=epochs, batch_size=batch_size, seed=seed, verbose=False, **settings)
        except Diverged:
            return math.inf
        _, trial_loss = measure(tried, data, seed)
        return np.nan_to_num(trial_loss, nan=math.inf, posinf=math.inf)

    stuck = not loss < STUCK * guessing
    remedies = REMEDIES if isinstance(original, Network) else TOOLBOX_REMEDIES
    standardises = isinstance(original, PipelineLike) and net[1].name in ("scaling", "units")
    of_input = [] if standardises else _of_input(layers)
    findings = [
        Finding(kind, layer, f"{words} {remedies.get(kind, '')}".rstrip())
        for kind, layer, words in (*of_input, *_of_units(layers, stuck), *_of_gradients(layers, stuck))
    ]
    if options and stuck and math.isfinite(loss):
        findings += _of_rate(options["learn_rate"], loss, guessing, trial, history.get("loss"))
    if validation is not None:
        pair = x_and_targets(validation)
        held_out = _sample(net, *as_network(original, *pair)[1:], seed)
        _, held_out_loss = measure(net, net.checked_data(*held_out), seed)
        findings += _of_gap(loss, held_out_loss, guessing)
    elif "validation_loss" in history:
        findings += _of_gap(loss, history.validation_loss[history.validation_step <= history.kept_step][-1], guessing)
    return Diagnosis(layers, findings, loss, guessing)


def _sample(net: Network, x: Any, y: Any, seed: int, training: bool = False) -> tuple[Any, Any]:
    """With `training`, the network first learns its classes and its input statistics, as dl.train would have it."""
    data = net.checked_data(x, y, training)
    values = net.ready().values * data.steps / data.length
    count = int(np.clip(MAX_VALUES / values, 8, MAX_SAMPLES))
    if data.length <= count:
        return x, y
    rows = np.sort(np.random.default_rng(seed).choice(data.length, count, replace=False))
    return picked(x, rows, len(net.graph.inputs)), picked(y, rows, len(net.graph.supervised))


def _training_options(net: Any, learn_rate: float | None, solver: str | None) -> dict[str, Any]:
    """Return the options of dl.train for the trial steps, or {} if the rate is not known."""
    if isinstance(net, Network):
        options: dict[str, Any] = {"solver": checks.one_of("solver", solver or net.history.solver or "sgdm", DEFAULTS)}
        known = net.history.learn_rate[-1] if net.history else None
    elif isinstance(net, PipelineLike):
        options, known = {"solver": "sgdm"}, None
    else:
        options = {"solver": "sgdm", "momentum": net.momentum if isinstance(net, NN) else 0, "l2": 0}
        known = net.learningRate if isinstance(net, NN) else None
    rate = known if learn_rate is None else learn_rate
    return {} if rate is None else options | {"learn_rate": checks.number("learn_rate", rate)}


def _of_input(layers: dict[str, Vitals]) -> Iterator[Finding]:
    has_embedding = any(hasattr(v.layer, "symbols") for v in layers.values())
    for path, v in layers.items():
        symbols = isinstance(v.layer, SequenceInput) and (v.layer.vocabulary or has_embedding)
        if isinstance(v.layer, Input) and not symbols and not 1e-3 < v.widest < 15:
            yield Finding("unscaled input", path, f"{path!r} passes on values of about {v.widest:.3g}.")


def _of_units(layers: dict[str, Vitals], stuck: bool) -> Iterator[Finding]:
    """The limits are higher for a network that learns well, and its last layer may be saturated."""
    last = list(layers)[-1]
    for path, v in layers.items():
        if not math.isfinite(v.std):
            fix = "Start again with a lower rate, or look at that layer's forward."
            yield Finding("not finite", path, f"{path!r} is the first layer to give NaN or infinity. {fix}")
            return
    if dead := [path for path, v in layers.items() if (v.dead or 0) > (0.6 if stuck else 0.85)]:
        words = (
            f"{layers[dead[0]].dead:.0%} of the units of {dead[0]!r} are 0 for every sample, so no gradient reaches "
            f"their weights.{_others(dead)}"
        )
        yield Finding("dead units", dead[0], words)
    limit = 0.6 if stuck else 0.95
    if flat := [path for path, v in layers.items() if (v.saturated or 0) > limit and (stuck or path != last)]:
        words = (
            f"{layers[flat[0]].saturated:.0%} of the values of {flat[0]!r} lie where its curve is flat, so little "
            f"gradient passes.{_others(flat)}"
        )
        yield Finding("saturated units", flat[0], words)


def _of_gradients(layers: dict[str, Vitals], stuck: bool) -> Iterator[Finding]:
    deltas = {path: v.delta for path, v in layers.items() if v.delta is not None}
    if not (deltas and stuck):
        return
    last = list(deltas)[-1]
    weakest, strongest = min(deltas, key=deltas.__getitem__), max(deltas, key=deltas.__getitem__)
    if deltas[weakest] < 1e-3 * deltas[last]:
        words = (
            f"The gradient reaches {weakest!r} with {deltas[weakest] / deltas[last]:.1e} of its length at {last!r}, so "
            "that layer hardly learns."
        )
        yield Finding("vanishing gradients", weakest, words)
    if deltas[strongest] > 300 * deltas[last]:
        words = f"The gradient grows from {deltas[last]:.2g} at {last!r} to {deltas[strongest]:.2g} at {strongest!r}."
        yield Finding("exploding gradients", strongest, words)


def _of_rate(
    rate: float, loss: float, guessing: float, trial: Callable[[float], float], past: Any
) -> Iterator[Finding]:
    """Try other rates. If too high a rate has left the units dead, only a spike in the past loss shows it."""
    same, level = trial(1), min(loss, guessing)
    outcome = f"About {TRIAL_STEPS} steps at the rate {rate:g} take the loss from {loss:.3g} to {same:.3g}"
    if same > STUCK * level:
        for factor in (0.1, 0.01):
            if (lower := trial(factor)) < 0.7 * same and (same > 1.2 * loss or lower < STUCK * level):
                yield Finding("rate too high", None, f"{outcome}, but at {factor * rate:g} they give {lower:.3g}.")
                return
    if 0.9 * loss < same < 1.02 * loss:
        for factor in (100, 10_000):
            if (higher := trial(factor)) < STUCK * level:
                yield Finding("rate too low", None, f"{outcome}, but at {factor * rate:g} they give {higher:.3g}.")
                return
    if past is not None and past.max() > 2 * max(past[0], guessing):
        words = f"In training the loss rose from {past[0]:.3g} to {past.max():.3g}. Start again at a tenth of the rate."
        yield Finding("rate too high", None, words)


def _of_gap(loss: float, held_out: float, guessing: float) -> Iterator[Finding]:
    if held_out > 3 * loss and held_out - loss > 0.2 * guessing:
        words = (
            f"The loss is {loss:.3g} on the training data but {held_out:.3g} on the validation data. "
            "Use more data, augmentation, dropout or l2, a smaller network, or stop earlier."
        )
        yield Finding("overfitting", None, words)


def _others(paths: list[str]) -> str:
    return f" Likewise {', '.join(map(repr, paths[1:4]))}{' and more' * (len(paths) > 4)}." if paths[1:] else ""
