"""The input layers of a network that is used inside another. The data must be normalised once, as it expects.

Such an inner input layer reads no data. It only applies the mean and the standard deviation that it has:

    the inner layer                          what happens
    has statistics, or has been trained      it keeps them, and the outer input layer must not normalise
    asks for statistics but has none yet     the outer input layer measures and applies them in its place

The zero-centring that ImageInput does by default is not a request, so it gives way to either.
In the second case the inner layer remembers the outer one. If it is taken out again, the statistics come along.
"""

from typing import NamedTuple

import numpy as np

from deeplearn.data.scale import GROSSLY_LARGER, Scale
from deeplearn.layers import Input
from deeplearn.layers.layer import Shape, shape_text


class Feed(NamedTuple):
    """How a value derives from the data. It names input layers of the outermost network."""

    inputs: tuple[str, ...] = ()  # those that reach it through layers without weights, such as pools
    direct: str | None = None  # the one whose output it is, unchanged
    nearest: Input | None = None  # if it is direct, the last input layer that it passed, which may be an inner one


def require_same_shape(inner: Input, shape: Shape) -> None:
    are_sequences = len(shape) == len(inner.shape) == 2
    if shape != inner.shape and not (are_sequences and shape[0] == inner.shape[0]):
        fix = "Put L.Flatten() before it" if len(inner.shape) == 1 < len(shape) else "Change the layers before it"
        raise ValueError(f"its network was built for {shape_text(inner.shape)}. {fix}, or build it for this size.")


def changes_values(layer: Input) -> bool:
    return layer.normalization != "none" and not layer.has_yet_to_measure


def recover_statistics(inner: Input) -> None:
    """Let a layer that has been parted from the one that it relied on normalise as that one did."""
    outer = inner
    while outer.relies_on is not None:  # a file cannot hold a cycle, since a layer there refers only to earlier ones
        outer = outer.relies_on
    inner.relies_on = None
    if not outer.has_yet_to_measure:
        for name in ("normalization", "mean", "std", "origin", "statistics_are_given"):
            setattr(inner, name, getattr(outer, name))
        _take_over(inner, outer)


def normalize_once(path: str, inner: Input, feeds: list[Feed], inputs: dict[str, Input]) -> None:
    """Settle which layer normalises: `inner`, or the `inputs` that feed it. There is a feed for each of its calls."""
    direct = [inputs[feed.direct] for feed in feeds if feed.direct]
    reaching = [inputs[name] for feed in feeds for name in feed.inputs]
    for outer in direct:
        _require_same_vocabulary(path, inner, outer)

    if inner.has_yet_to_measure:
        if not _has_default_centring(inner):
            _pass_on_request(path, inner, direct if len(direct) == len(feeds) else [])
        inner.normalization = "none"
    elif all(map(changes_values, reaching)) and any(_normalize_alike(inner, outer) for outer in reaching):
        _make_neutral(inner)  # a copy of it stands in front, as in [net[0], net]
    is_trained = inner.largest is not None
    inner.relies_on = None if is_trained or changes_values(inner) else feeds[0].nearest
    if inner.origin is not None:
        raise ValueError(
            f"{path!r} subtracts the mean of a feature in float64, which only the layer that reads the data can do. "
            "Start with that network's own input layer, as in dl.Network([net[0], net, ...])."
        )

    asks_for_none = inner.config().get("normalization") == "none"
    if not (changes_values(inner) or is_trained or asks_for_none):
        return
    for feed in feeds:
        for outer in (inputs[name] for name in feed.inputs):
            if _has_default_centring(outer):
                outer.normalization = "none"
            elif outer.normalization != "none" and (changes_values(inner) or (is_trained and feed.direct)):
                raise _already_normalized(path, inner, outer)
    for outer in direct:
        _read_data_alike(path, inner, outer)


def _has_default_centring(layer: Input) -> bool:
    return layer.normalization == "zerocenter" and layer.has_yet_to_measure and "normalization" not in layer.config()


def _pass_on_request(path: str, inner: Input, outers: list[Input]) -> None:
    """An outer layer that has a normalisation of its own keeps that."""
    silent = [outer for outer in outers if outer.normalization == "none" or _has_default_centring(outer)]
    if not outers or any(outer.largest is not None for outer in silent):
        raise ValueError(
            f"{path!r} has normalization={inner.normalization!r}, but inside another network it cannot measure its "
            "statistics. Give it mean= and std=, train its network first, or normalise by L.BatchNorm instead."
        )
    for outer in silent:
        outer.normalization = inner.normalization


def _normalize_alike(inner: Input, outer: Input) -> bool:
    alike = [np.array_equal(getattr(inner, name), getattr(outer, name)) for name in ("mean", "std", "origin")]
    return changes_values(inner) and all(alike)


def _make_neutral(layer: Input) -> None:
    layer.mean, layer.std = np.zeros_like(layer.mean), np.ones_like(layer.std)
    layer.normalization, layer.statistics_are_given, layer.origin, layer.input_scale = "none", False, None, Scale()


def _already_normalized(path: str, inner: Input, outer: Input) -> ValueError:
    if changes_values(inner):
        problem = f"The data would be normalised twice: by {outer.name!r}, and again by {path!r}."
    else:
        problem = f"{outer.name!r} normalises the data, but the network of {path!r} was trained on data as it is."
    return ValueError(
        f"{problem} Give {outer.name!r} normalization='none'. Or, to leave the inner input layer out, list that "
        "network's other layers in its place, as in *net.layers[1:-1]."
    )


def _read_data_alike(path: str, inner: Input, outer: Input) -> None:
    if outer.largest is None:
        _take_over(outer, inner)
    elif len(inner.shape) == 3 and inner.largest and (inner.input_kind == "numbers") != (outer.input_kind == "numbers"):
        smaller, larger = sorted([inner.largest, outer.largest])
        if larger > GROSSLY_LARGER * smaller:
            raise ValueError(
                f"{outer.name!r} takes values up to {outer.largest:.3g}, but the network of {path!r} was trained on "
                f"values up to {inner.largest:.3g}. Put an L.Scaling before that network."
            )


def _take_over(layer: Input, source: Input) -> None:
    """Copy what an input layer knows of its data: the scale, the columns, and how to read picture files."""
    layer.input_scale = Scale(source.largest, source.input_kind or layer.input_kind)
    for name in ("preparation", "column_names", "credit"):
        if getattr(source, name, None) and not getattr(layer, name, None):
            setattr(layer, name, getattr(source, name))


def _require_same_vocabulary(path: str, inner: Input, outer: Input) -> None:
    vocabularies = [getattr(layer, "vocabulary", None) for layer in (inner, outer)]
    if len({tuple(vocabulary.symbols) for vocabulary in vocabularies if vocabulary}) > 1:
        raise ValueError(
            f"{outer.name!r} and {path!r} have different vocabularies, so they would number the symbols differently. "
            "Give the outer network the inner one's: L.SequenceInput(net[0].vocabulary)."
        )
