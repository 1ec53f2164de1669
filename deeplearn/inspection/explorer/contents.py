"""The data in the page: each layer's values for each sample, and what sums.js needs to compute one of them again."""

import base64
import inspect
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn import layers as L
from deeplearn.conversion import as_network
from deeplearn.conversion.pipeline import PipelineLike
from deeplearn.data.sampling import picked
from deeplearn.network import Network
from deeplearn.network.classifying import labels_of
from deeplearn.network.data import Data
from deeplearn.network.tape import unpacked
from deeplearn.network.trace import Trace
from deeplearn.toolbox.cnn.network import CNN

USUAL_SAMPLES, USUAL_VALUES, MAX_VALUES = 20, 400_000, 40_000_000
MAX_WEIGHTS = 200_000  # of one layer; the page gives only the formula of a larger one
SETTINGS = ("kind", "alpha", "groups", "epsilon", "start", "exact", "heads", "causal")
BY_TOKEN = (L.FullyConnected, L.PositionEmbedding, L.Unembedding)  # they read one token at a time


def contents(original: Any, x: Any, labels: Any, most: int | None) -> dict[str, Any]:
    net, x, _ = as_network(original, x)
    data = Data.of(net.graph, net.dtype, x)
    if data.sequences:
        raise ValueError(
            "The explorer shows networks of images or features. For sequences use net.trace or dl.explain."
        )
    values = net.ready().values
    count = min(data.length, most or int(np.clip(USUAL_VALUES // values, 1, USUAL_SAMPLES)))
    if count * values > MAX_VALUES:
        raise ValueError(f"A page holds up to {MAX_VALUES:,} values, but {count} samples make {count * values:,}.")
    shown = x if count == data.length else picked(x, np.arange(count), len(net.graph.inputs))
    trace = net.trace(shown, training=False, device="auto")
    names = [name for name in trace if not isinstance(_layer(net, name), L.Block | L.Output)]
    classes = original.classes if isinstance(original, PipelineLike) else net.classes
    classes = classes if isinstance(classes, np.ndarray) else None
    scores = unpacked(trace[net.graph.ends[0]].y)[0].reshape(count, -1)
    end = net[net.graph.ends[0]]
    if isinstance(end, L.LabelOutput) and classes is not None and len(classes) == 2 and scores.shape[1] == 1:
        answers = list(map(str, labels_of(end, scores, classes)))
    elif classes is not None and len(classes) == scores.shape[1]:
        answers = list(map(str, classes[scores.argmax(axis=1)]))
    else:
        answers = [f"{row[0]:.3g}" if len(row) == 1 else str(row.argmax()) for row in scores]
    truths = _truths(getattr(x, "labels", None) if labels is None else labels, isinstance(original, CNN), data.length)
    return {
        "layers": [_described(net, trace, name, names) for name in names],
        "samples": [{"answer": answer, "truth": truth} for answer, truth in zip(answers, truths, strict=False)],
        "classes": [] if classes is None else list(map(str, classes)),
        "flipped": isinstance(original, CNN),
    }


def _truths(labels: Any, samples_last: bool, count: int) -> list[str | None]:
    if labels is None:
        return [None] * count
    labels = np.atleast_1d(labels)
    if labels.dtype.kind == "f" and labels.size:
        checks.finite_range("labels", labels)
    if labels.ndim == 2 and labels.size > count:
        labels = labels.argmax(axis=0 if samples_last else 1)
    if labels.size != count:
        raise ValueError(f"There are {count} samples, but {labels.size} labels. Give one for each.")
    return [f"{label:.3g}" if isinstance(label, float) else str(label) for label in labels.ravel().tolist()]


def _layer(net: Network, name: str) -> L.Layer:
    path = name.partition("#")[0]
    return net[path] if path in net else L.Layer()  # a block may make a layer anew at each call


def _described(net: Network, trace: Trace, name: str, names: list[str]) -> dict[str, Any]:
    layer, record = _layer(net, name), trace[name]
    x, y = unpacked(record.x)[0], unpacked(record.y)[0]
    arrays = {key: array for key, array in layer.arrays().items() if not key.startswith("_")}
    fits = not layer.is_own_code and sum(array.size for array in arrays.values()) <= MAX_WEIGHTS
    window = layer.sliding_window((x.shape[3], *x.shape[1:3])) if x.ndim == 4 else None
    return {
        "name": name,
        "type": type(layer).__name__,
        "summary": layer.summary() if name.partition("#")[0] in net else "",
        "formula": (inspect.getdoc(type(layer)) or "").partition("\n")[0] if type(layer).__doc__ else "",
        "rule": layer.explain.__qualname__.partition(".")[0] if fits and hasattr(layer, "explain") else None,
        "shape": (*y.shape[1:-1], 1, 1)[:2] + y.shape[-1:],  # tokens are a map of one column
        "tokens": y.ndim == 3,
        "mixes": x.ndim == 3 and not (layer.is_built_in and (layer.acts_per_position or isinstance(layer, BY_TOKEN))),
        "sources": [names.index(_maker(trace, name, source, names)) for source in record.sources if source],
        "window": window and vars(window),
        "settings": {key: getattr(layer, key) for key in SETTINGS if fits and hasattr(layer, key)},
        "arrays": {key: _encoded(array) for key, array in arrays.items() if fits},
        "values": _encoded(y),
    }


def _maker(trace: Trace, reader: str, source: tuple[str, int], names: list[str]) -> str:
    """The layer behind a source. A block stands for what it was given, or for the inner layer that gave its output."""
    name, place = source
    if name in names:
        return name
    inside = name.partition("#")[0] + "/"
    y = unpacked(trace[name].y)
    if not reader.startswith(inside):
        for inner in reversed(names):
            if inner.startswith(inside) and np.array_equal(unpacked(trace[inner].y)[0], y[place], equal_nan=True):
                return inner
    return _maker(trace, name, trace[name].sources[place], names)


def _encoded(array: np.ndarray) -> str:
    return base64.b64encode(np.asarray(array, "<f4").tobytes()).decode()
