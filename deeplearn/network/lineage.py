"""Which sequence input each value of a network descends from, and so whose lengths it has.

This is found once, when the network is built. It follows the tape's rule: a layer's outputs have the lengths of its
first sequence input. So the targets can be checked, and the padding cut off, without running the network.
"""

from collections.abc import Sequence
from typing import NamedTuple

from deeplearn.layers import Input, Layer
from deeplearn.layers.layer import Shape
from deeplearn.network.over_time import Use


class Lineage(NamedTuple):
    steps: str | None = None  # the input layer whose lengths the value has, if it is a padded sequence
    reads_sequences: bool = False  # whether it depends on any sequence input, as an encoder's final state does


class Reader(NamedTuple):
    """A layer that is given a sequence, with the lineage of each of its inputs."""

    use: Use
    inputs: list[Lineage]

    @property
    def sources(self) -> list[str]:
        """The input layers whose lengths its inputs have."""
        return list(dict.fromkeys(lineage.steps for lineage in self.inputs if lineage.steps))

    @property
    def is_decoder(self) -> bool:
        """Whether each step may depend on the whole of another sequence, through attention or an initial state."""
        layer = self.use.layer
        reads_another = any(lineage.reads_sequences for lineage in self.inputs[1:])
        return reads_another and not layer.acts_per_position and layer.is_built_in


def passes_on_lengths(input_shapes: Sequence[Shape]) -> bool:
    """Whether a layer's output sequences have the lengths ctx.lengths. One that is made from a picture has none."""
    axes = set(map(len, input_shapes))
    return 2 in axes or 3 not in axes


class Lineages:
    """Follows the sequences through the layers, which must be shown to it in running order."""

    def __init__(self) -> None:
        self.by_path: dict[str, list[Lineage]] = {}  # for each output of each layer
        self._readers: dict[tuple[str, int, tuple[Lineage, ...]], Reader] = {}  # a block may repeat a call
        self._latest: str | None = None  # whose lengths ctx.lengths would now hold

    def follow(self, use: Use, inputs: Sequence[Lineage], output_shapes: Sequence[Shape]) -> list[Lineage]:
        """Return the lineage of each of the layer's outputs."""
        if _reads_sequence_data(use.layer, inputs):
            inputs = [Lineage(use.path, reads_sequences=True)]
        sequences = [lineage for lineage, shape in zip(inputs, use.shapes, strict=False) if len(shape) == 2]
        if sequences:
            self._latest = sequences[0].steps
            self._readers[use.path, id(use.layer), tuple(inputs)] = Reader(use, list(inputs))
        steps = self._latest if passes_on_lengths(use.shapes) else None
        reads_sequences = any(lineage.reads_sequences for lineage in inputs)
        return [Lineage(steps if len(shape) == 2 else None, reads_sequences) for shape in output_shapes]

    @property
    def readers(self) -> list[Reader]:
        return list(self._readers.values())

    def decoder(self) -> Use | None:
        """Return the first layer that reads another sequence as a whole, if there is one."""
        return next((reader.use for reader in self.readers if reader.is_decoder), None)


def _reads_sequence_data(layer: Layer, inputs: Sequence[Lineage]) -> bool:
    return isinstance(layer, Input) and not inputs and len(layer.shape) == 2
