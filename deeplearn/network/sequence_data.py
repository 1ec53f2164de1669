"""Checks of sequence data against a whole network, and the reading of targets for every step."""

import dataclasses
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data import BytePairVocabulary, Vocabulary
from deeplearn.data.labels import label_array
from deeplearn.data.scale import as_floats
from deeplearn.data.sequences import Sequences, read_sequences
from deeplearn.data.soft_targets import are_rows
from deeplearn.layers import Classification, Embedding, LabelOutput, Output, SequenceInput
from deeplearn.layers.layer import Shape
from deeplearn.network import over_time, state
from deeplearn.network.graph import Graph
from deeplearn.network.lineage import Reader
from deeplearn.network.over_time import Use
from deeplearn.training import Column
from deeplearn.training.sequence_samples import Batching

Lengths = dict[str, np.ndarray]  # of the sequences, by the name of their input layer


def check_inputs(graph: Graph, inputs: dict[str, list[Column]], piece: int | None = None) -> None:
    """Check that each layer can take the lengths that reach it, and that all symbols are known."""
    given = {name: columns[0].data for name, columns in inputs.items() if isinstance(columns[0].data, Sequences)}
    for reader in graph.lineages.readers:
        if lengths := {name: given[name].lengths for name in reader.sources if name in given}:
            _require_steps(reader.use, lengths, has_others=len(given) > 1)
            first = next(iter(lengths.values()))
            state.require_room(reader.use, np.minimum(first, piece) if piece else first)
            _require_pairs(reader, lengths)
            _require_masking(reader.use, lengths)
    for name, layer, _, source in graph.on_sequences:
        if isinstance(layer, Embedding) and source is not None and source in given:
            entry: Any = graph.layers[source]
            if entry.normalization != "none":
                raise ValueError(f"{name!r} looks up whole numbers, so {source!r} must have no normalization.")
            steps, least = given[source].steps, -1 if entry.vocabulary else 0
            known = (steps >= least) & (steps < layer.symbols) & (steps % 1 == 0)
            fix = f"Number the symbols from 0, and tell {name!r} how many there are."
            given[source].require(known, "x", f"whole numbers from 0 to {layer.symbols - 1}", fix)


def check_batching(graph: Graph, sequences: dict[str, Sequences], batching: Batching) -> None:
    """Pieces and trimming cut all of a sample's sequences at the same steps, so those must run side by side."""
    if batching.length == "longest":
        return
    (name, first), *others = sequences.items()
    differing = [other for other, second in others if (second.lengths != first.lengths).any()]
    if decoder := graph.lineages.decoder():
        problem = f"{decoder.title} needs the whole of another sequence"
    elif differing:
        problem = f"the inputs {name!r} and {differing[0]!r} differ in their lengths"
    else:
        return
    raise ValueError(f"sequence_length={batching.length!r} cuts all sequences alike, but {problem}. Leave it out.")


def step_targets(
    graph: Graph, layer: Output, shape: Shape, source: str, x: Sequences, y: Any, dtype: np.dtype, training: bool
) -> Column:
    """A target for every step of x, the data of the input layer `source`. With `training`, the classes are learnt."""
    where = "x" if len(graph.inputs) == 1 else f"the input {source!r}"
    if not layer.takes_targets:
        return Column(dataclasses.replace(x, steps=np.zeros((len(x.steps), 1), dtype)), dtype)
    items = _one_for_each(x, y)
    if not isinstance(layer, LabelOutput):
        targets = read_sequences("the targets", [_as_array(item) for item in items], shape[0], dtype)
        _require_same_lengths(x, targets.lengths, where)
        return Column(targets, dtype)

    vocabulary = getattr(graph.layers[source], "vocabulary", None) or vocabulary_of(graph)
    if vocabulary and any(isinstance(item, str) for item in items):
        if isinstance(vocabulary, BytePairVocabulary):
            _refuse_shift_by_a_character(vocabulary, x, items)
        items = [np.array(vocabulary.split(item)) for item in items]
        if training and layer.classes is None and layer.needs_classes and shape[0] == len(vocabulary):
            layer.classes = vocabulary.symbols  # also those that these targets lack
    _require_same_lengths(x, np.array([len(np.atleast_1d(item)) for item in items]), where)
    labels = _joined([_labels(n, item) for n, item in enumerate(items)])
    if vocabulary and _are_symbol_numbers(labels, layer, shape[0], vocabulary):
        if training and layer.classes is None:
            layer.classes = np.arange(shape[0])  # also those that these targets lack
        numbers = vocabulary.read_numbers("the targets", [np.ravel(item) for item in items], np.float64)
        return Column(dataclasses.replace(x, steps=numbers.steps.astype(np.int32)), np.int32)
    if training:
        layer.adapt(labels, shape[:1])
    column = layer.column(labels, shape[:1], dtype)
    steps = column.data[:, None] if column.data.ndim == 1 else as_floats(column.data, dtype)
    return Column(dataclasses.replace(x, steps=np.ascontiguousarray(steps)), column.dtype)


def _refuse_shift_by_a_character(vocabulary: Vocabulary, x: Sequences, targets: list[Any]) -> None:
    """With text[:-1] and text[1:], most targets would be the very token that is read, and not the next one."""
    for start, length, target in zip(x.starts, x.lengths, targets, strict=False):
        numbers = x.steps[start : start + length, 0].astype(int).tolist()
        is_shifted_text = isinstance(target, str) and target[:-1] == vocabulary.decode(numbers)[1:]
        if is_shifted_text and vocabulary.encode(target).tolist()[:-1] != numbers[1:]:
            raise ValueError(
                "The targets are the text shifted by one character, but this network reads tokens of several. Encode "
                "first, and then shift: tokens = vocabulary.encode(text), with tokens[:-1] as x and tokens[1:] as the "
                "targets."
            )


def _are_symbol_numbers(labels: np.ndarray, layer: LabelOutput, K: int, vocabulary: Vocabulary) -> bool:
    """Whether the targets number the symbols. Among GPT-2's classes, the target 262 must not be read as "262"."""
    if not isinstance(layer, Classification) or labels.ndim != 1 or labels.dtype.kind == "U" or len(vocabulary) != K:
        return False
    if layer.classes is None:
        return bool(np.isin(labels, np.arange(K)).all())
    return tuple(layer.classes.tolist()) == vocabulary.symbols


def vocabulary_of(graph: Graph) -> Vocabulary | None:
    found = [layer.vocabulary for layer in graph.inputs.values() if isinstance(layer, SequenceInput)]
    return next(filter(None, found), None)


def require_one_each(name: str, x: Sequences, y: Any) -> None:
    """Explain why targets were refused, if it is because they are for every step."""
    items = _one_for_each(x, y)
    sizes = [len(np.atleast_1d(item)) for item in items]
    if sizes == x.lengths.tolist() and max(sizes) > 1:
        raise ValueError(
            f"There is a target for every step, but {name!r} gives one answer for each sequence. "
            "Give the last recurrent layer output='sequence'."
        ) from None


def _one_for_each(x: Sequences, y: Any) -> list[Any]:
    is_listed = isinstance(y, list | tuple) and len(y) == 1 and np.iterable(y[0])
    if not np.iterable(y) or isinstance(y, str) or (x.form == "one" and not is_listed):
        return [y]
    return list(y.ravel() if isinstance(y, np.ndarray) and y.dtype == object and y.size == len(x.lengths) else y)


def _as_array(targets: Any) -> np.ndarray:
    checks.refuse_masked("The targets", targets)
    return np.asarray(targets)


def _labels(n: int, item: Any) -> np.ndarray:
    """Return one sequence's targets: a label for each step, or a row of numbers."""
    try:
        return np.asarray(item) if are_rows(item) else label_array(item)
    except ValueError as error:
        raise ValueError(f"In the targets of sequence {n}: {error}") from None


def _joined(targets: list[np.ndarray]) -> np.ndarray:
    for n, item in enumerate(targets):
        if item.shape[1:] != targets[0].shape[1:]:
            raise ValueError(
                f"The targets of sequence 0 have the shape {targets[0].shape}, but those of sequence {n} have "
                f"{item.shape}. Give labels for every sequence, or rows of one width for every sequence."
            )
    return np.concatenate(targets)


def _require_steps(use: Use, lengths: Lengths, has_others: bool) -> None:
    steps, (name, first) = use.layer.required_steps, next(iter(lengths.items()))
    if steps is not None and (different := first != steps).any():
        n, x = different.argmax(), repr(name) if has_others else "x"
        raise ValueError(
            f"{use.title} takes sequences of exactly {steps} steps, but sequence {n} of {x} has {first[n]}. Cut or "
            "pad them all to that length, or use a layer that takes any length, such as L.GlobalAveragePool1d."
        )


def _require_pairs(reader: Reader, lengths: Lengths) -> None:
    """A layer that joins two sequences step by step needs them to be equally long."""
    (name, first), *others = lengths.items()
    differing = [other for other, second in others if (second != first).any()]
    if differing and over_time.pairs_steps(reader.use, [lineage.steps in differing for lineage in reader.inputs]):
        second = lengths[differing[0]]
        n = (second != first).argmax()
        fix = "Give them equal lengths, or join them by L.CrossAttention or by a recurrent layer's state_inputs."
        if not reader.use.layer.is_built_in:
            fix = "Give them equal lengths, or make its forward read only ctx.input_lengths[i] steps of input i."
        raise ValueError(
            f"{reader.use.title} joins its inputs step by step, but sequence {n} has {first[n]} steps in the input "
            f"{name!r} and {second[n]} in the input {differing[0]!r}. {fix}"
        )


def _require_masking(use: Use, lengths: Lengths) -> None:
    if not use.layer.is_built_in and any(map(np.ptp, lengths.values())) and over_time.reads_padding(use):
        raise ValueError(
            f"The sequences differ in length, so they are padded, but the result of {use.title} depends on the "
            "padding. Make its forward read only the first ctx.lengths[n] steps of sequence n, or give sequences "
            "of one length."
        )


def _require_same_lengths(x: Sequences, lengths: np.ndarray, where: str) -> None:
    if len(lengths) != len(x.lengths):
        raise ValueError(
            f"x holds {len(x.lengths)} sequences, but there are {len(lengths)} in the targets. Give one for each."
        )
    if (different := lengths != x.lengths).any():
        n = different.argmax()
        fix = "Give one for every step."
        if (lengths == 1).all():
            fix += " For one answer a sequence, give the last recurrent layer output='last'."
        raise ValueError(f"Sequence {n} has {x.lengths[n]} steps in {where}, but {lengths[n]} in the targets. {fix}")
