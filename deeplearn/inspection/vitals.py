"""What `diagnose` measures: one training pass over a sample of the data, summed up by layer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from deeplearn import ops
from deeplearn.inspection.watching import Seen, Watcher
from deeplearn.layers import Block, Context, Layer
from deeplearn.network import Network
from deeplearn.network.data import Data
from deeplearn.network.forward import forward
from deeplearn.ops.activation import A

RANGES = {"sigmoid": (0, 1), "tanh": (-1, 1), "tanh_opt": (-A, A)}
EDGE = 0.01  # within this share of its range's end, a squashing function has 4% of its greatest slope


@dataclass
class Vitals:
    """One layer's statistics. None where one does not apply."""

    layer: Layer
    mean: float
    std: float
    dead: float | None = None  # the share of a ReLU's units or maps that no sample switches on
    saturated: float | None = None  # the share of a squashing layer's values on its flat ends
    delta: float | None = None  # the length of the loss's gradient by the layer's output
    weight: float | None = None  # the root mean square of its parameters
    gradient: float | None = None  # and of their gradients
    update: float | None = None  # roughly, the length of one step over the length of the parameters
    widest: float = 0  # the largest root mean square of one channel


def measure(net: Network, data: Data, seed: int) -> tuple[dict[str, Vitals], float]:
    """The statistics by layer, and the loss."""
    with ops.using("auto"), np.errstate(all="ignore"):  # with no work declared, this stays off the GPU
        tape = Watcher(net.graph.walk(), Context(True, seed=seed), everything=False)
        _, reports = forward(net.graph, tape, *data.one_batch())
        gradients = tape.backward()
        calls = [seen for seen in tape.seen if not isinstance(seen.layer, Block) and seen.path not in reports]
        return {seen.path: _vitals(seen, tape, gradients) for seen in calls}, sum(float(r[0]) for r in reports.values())


def guessing_loss(data: Data) -> float:
    """The loss of the best answer that ignores x: the labels' entropy, or half the targets' variance."""
    total = 0.0
    with ops.using("numpy"):
        for t in data.one_batch()[1].values():
            if t.dtype.kind == "i":
                shares = np.unique(t[t >= 0], return_counts=True)[1] / (t >= 0).sum()
                total -= (shares * np.log(shares)).sum()
            else:
                total += (t.reshape(len(t), -1) if data.sequences else t).var(axis=-1, dtype=float).sum() / 2
    return float(total)


def _vitals(seen: Seen, tape: Watcher, gradients: dict[Any, np.ndarray]) -> Vitals:
    layer, y = seen.layer, seen.y[0].array
    if y.ndim == 3 and tape.ctx.lengths is not None:
        y = y[:, np.arange(y.shape[1])[:, None] < tape.ctx.lengths]  # without the padding
    rows, kind = y.reshape(len(y), -1), getattr(layer, "kind", None)
    means, squares = rows.mean(axis=1, dtype=float), np.einsum("cm,cm->c", rows, rows, dtype=float) / rows.shape[1]
    vitals = Vitals(layer, float(means.mean()), float(np.sqrt(np.maximum(squares.mean() - means.mean() ** 2, 0))))
    vitals.widest = float(np.sqrt(squares.max()))
    if kind == "relu":
        vitals.dead = float((rows.max(axis=1) <= 0).mean())
    elif kind in RANGES:
        low, high = RANGES[kind]
        vitals.saturated = float((abs(rows - (low + high) / 2) > (0.5 - EDGE) * (high - low)).mean())
    learnt = [name for name in layer.parameter_names if (id(layer), name) in gradients]
    if learnt and (dy := tape.gradient(seen.y[0])) is not None:
        vitals.delta = _rms([dy]) * math.sqrt(dy.size)
        vitals.weight = _rms([getattr(layer, name) for name in learnt])
        vitals.gradient = _rms([gradients[id(layer), name] for name in learnt])
    return vitals


def _rms(arrays: list[np.ndarray]) -> float:
    return math.sqrt(sum(np.square(a, dtype=float).sum() for a in arrays) / sum(a.size for a in arrays))
