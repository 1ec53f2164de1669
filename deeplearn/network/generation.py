"""Generating text: a language model draws a symbol, reads it, and draws the next."""

import math
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.data import Vocabulary
from deeplearn.layers import Classification, Embedding, FullyConnected, SequenceInput, Unembedding
from deeplearn.network import feedback, state
from deeplearn.network.graph import Graph
from deeplearn.network.sampling import Sampler


class LanguageModel:
    """A network that reads symbols and has an output for each symbol that may come next."""

    def __init__(self, graph: Graph, dtype: np.dtype, outputs: int, trained: bool) -> None:
        self.graph, self.dtype = graph, dtype
        self.entry = feedback.only_input(graph, "generate")
        self.vocabulary = self.entry.vocabulary
        self.symbol_count = len(self.vocabulary) if self.vocabulary else _embedded_symbols(graph, self.entry)

        last = graph.layers[graph.ends[0]]
        self.gives_scores = isinstance(last, FullyConnected | Unembedding)  # a dl.Learner needs no softmax
        classes = last.classes if isinstance(last, Classification) else None
        if classes is None and outputs == self.symbol_count:
            if not trained:
                raise ValueError(
                    "generate needs a network that has been trained, and this one has no training on record. Did you "
                    "forget `net = dl.train(...)`? If it is made of trained layers, set net.trained = True."
                )
            classes = np.arange(outputs)
        has_suitable_end = self.gives_scores or last.gives_probabilities or isinstance(last, Classification)
        if classes is None or not has_suitable_end:
            raise _unsuitable()
        self.numbers = _symbol_numbers(classes, self.vocabulary, self.symbol_count)  # the symbol of each output

    def generate(
        self, start: Any, length: int, sampler: Sampler, stop: Any, context: int | None, slide: int, device: str
    ) -> Any:
        numbers, length = self._read_prompt(start), checks.whole_number("length", length)
        stop, prompt_length = self._stop_number(stop), len(numbers)
        steps = prompt_length + length - 1  # the last symbol is never read
        context = self._context(context, steps)
        slide = checks.whole_number("slide", slide, most=context or math.inf)
        context = context or steps

        with ops.using(device) as chosen:
            stepper = feedback.Stepper(self.graph, self.dtype, min(steps, context), chosen)
            first = max(0, prompt_length - context)  # where the window begins
            y = stepper.start(np.array(numbers[first:])[:, None])
            while True:
                numbers.append(self.numbers[sampler.draw(_softmax(y) if self.gives_scores else y)])
                if len(numbers) == prompt_length + length or numbers[-1] == stop:
                    break
                if len(numbers) - first <= context:
                    y = stepper.step(np.array(numbers[-1], self.dtype))
                else:  # every symbol that stays gets a new position, so the cached keys and values are of no use
                    first += slide
                    y = stepper.start(np.array(numbers[first:])[:, None])
        written = numbers[prompt_length:]
        is_text = np.asarray(start).dtype.kind in "UO"
        return self.vocabulary.decode(written) if self.vocabulary and is_text else np.array(written, np.int32)

    def _context(self, given: int | None, steps: int) -> int | None:
        """Return the most symbols that one draw may depend on, or None if the window never slides."""
        if state.stored_names(self.graph):  # the symbols behind a stored state cannot be read again
            if given is not None:
                raise ValueError("A stored state cannot slide. Leave context out, or use net.reset_state().")
            feedback.require_room(self.graph, steps)
            return None
        limits = [use.layer.most_steps for use in self.graph.on_sequences if use.layer.most_steps]
        if given is not None:
            return checks.whole_number("context", given, most=min(limits, default=math.inf))
        return min(filter(None, [*limits, self.entry.generation_context]), default=None)

    def _read_prompt(self, start: Any) -> list[int]:
        if _is_empty(start, self.vocabulary):
            raise ValueError(
                "The prompt is empty, but generate needs at least one symbol to go on from. Start with a first word, "
                "or with the symbol that came between the texts in training, such as a line break."
            )
        if isinstance(start, str) and self.vocabulary:
            return self.vocabulary.encode(start, "The prompt").tolist()
        sequences = self.entry.columns(start, self.dtype)[0].data
        feedback.require_one("The start", len(sequences.lengths))
        if not self.vocabulary:
            known = np.isin(sequences.steps, np.arange(self.symbol_count))
            rule = f"whole numbers from 0 to {self.symbol_count - 1}"
            sequences.require(known, "The prompt", rule, "Number the symbols as in training.")
        return sequences.steps[:, 0].astype(int).tolist()

    def _stop_number(self, stop: Any) -> int | None:
        if isinstance(stop, str) and self.vocabulary:
            return self.vocabulary.number_of(stop)
        return None if stop is None else checks.whole_number("stop", stop, 0, self.symbol_count - 1)


def _softmax(scores: np.ndarray) -> np.ndarray:
    with ops.using("numpy"):
        return ops.softmax(scores)


def _is_empty(start: Any, vocabulary: Vocabulary | None) -> bool:
    if isinstance(start, str):
        return not (start.strip() if vocabulary and vocabulary.words else start)
    return isinstance(start, list | tuple | np.ndarray) and np.iterable(start) and len(start) == 0


def _embedded_symbols(graph: Graph, entry: SequenceInput) -> int:
    """Without a vocabulary, the symbols are those of the Embedding that follows the input."""
    for use in graph.on_sequences:
        if isinstance(use.layer, Embedding) and use.source == entry.name:
            return use.layer.symbols
    raise _unsuitable()


def _symbol_numbers(classes: np.ndarray, vocabulary: Vocabulary | None, count: int) -> list[int]:
    """The classes are symbols, or else the numbers of symbols."""
    labels = classes.tolist()
    if vocabulary and tuple(labels) == vocabulary.symbols:
        return list(range(count))
    if vocabulary and set(labels) <= set(vocabulary.symbols):
        return list(map(vocabulary.number_of, labels))
    if set(labels) <= set(range(count)) and (len(labels) == count or not vocabulary):
        return list(map(int, labels))
    raise _unsuitable()


def _unsuitable() -> ValueError:
    return ValueError(
        "generate needs a network that starts with L.SequenceInput(vocabulary) or an L.Embedding, has an output for "
        "each symbol, and has been trained to name the next one: on pieces of text[:-1], with pieces of text[1:] as "
        "the targets."
    )
