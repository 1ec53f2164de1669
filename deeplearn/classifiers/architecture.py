"""Reading deepnet's flat list of layers, and showing where it is wrong or unfinished."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.classifiers.pipeline import table
from deeplearn.layers import BatchNorm, Conv2d, Dropout, Layer, MaxPool2d, ReLU
from deeplearn.text import size_text

WORDS = ("conv", "bnorm", "mpool", "relu", "dropout")
LARGE_PIXELS = 5  # a root mean square. Above it small first weights learn, and well above it He's diverge.

Size = tuple[int, ...]  # (H, W, bands)


class ArchitectureError(ValueError):
    """The list is wrong or unfinished. The message holds the table of sizes so far."""


def layers_of(architecture: Sequence[Any], size: Size, classes: int) -> list[Layer]:
    """Return the layers that turn an image of this size into one score for each class.

    >>> layers_of(["conv", [5, 5, 1, 10], "relu"], (16, 16, 1), classes=3)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    deeplearn.classifiers.architecture.ArchitectureError: The network is unfinished...
       Step                   Input    Output
    0  conv [5, 5, 1, 10]   16x16x1  12x12x10
    1  relu                12x12x10  12x12x10
    """
    layers, lines = [], []
    for word, *arguments in _entries(architecture):
        title = " ".join(map(str, [word, *arguments]))
        try:
            layers.append(_layer(word, arguments, size))
        except ValueError as error:
            lines.append((title, size_text(size), "?", "<-- here"))
            raise ArchitectureError(f"Layer {len(layers)} of the list is wrong. {error}\n{table(lines)}") from None
        bands, H, W = layers[-1].output_shape([(size[2], *size[:2])])
        lines.append((title, size_text(size), size_text((H, W, bands)), ""))
        size = H, W, bands
    if size != (1, 1, classes) or not any(isinstance(layer, Conv2d) for layer in layers):
        raise ArchitectureError(
            f"The network is unfinished: it must end in 1x1x{classes}, a score for each class, but it ends in "
            f'{size_text(size)}. Adding "conv", {[*size, classes]} would finish it.\n{table(lines) if lines else ""}'
        )
    return layers


def choose_initializers(layers: Sequence[Layer], pixels: np.ndarray) -> None:
    """Give He initialisation to the convolutions that would not learn from MatConvNet's first weights of about 0.01.

    Those small weights were meant for pixels in 0..255. With pixels in 0..1 the signal fades in each layer, and so does
    the gradient on its way back. Batch normalisation prevents that, and then small weights learn faster than large
    ones. So they stay where batch normalisation follows, and also in the last convolution if it follows all the others.
    `pixels` holds some of the training images.
    """
    if np.sqrt(np.mean(np.square(pixels, dtype=float))) > LARGE_PIXELS:
        return
    convolutions = [layer for layer in layers if isinstance(layer, Conv2d)]
    weighted = [layer for layer in layers if isinstance(layer, Conv2d | BatchNorm)]
    normalised = [layer for layer, following in itertools.pairwise(weighted) if isinstance(following, BatchNorm)]
    if all(convolution in normalised for convolution in convolutions[:-1]):
        return
    for convolution in convolutions:
        if convolution not in normalised:
            convolution.initializer = "he"


def _entries(architecture: Sequence[Any]) -> list[list[Any]]:
    """Split the list into entries, each a word with the settings that follow it."""
    if not isinstance(architecture, list | tuple):
        raise TypeError(f'The architecture must be a list, such as ["conv", [5, 5, 1, 10]], not {architecture!r:.60}.')
    entries: list[list[Any]] = []
    for item in architecture:
        if isinstance(item, str) or not entries:
            entries.append([])
        entries[-1].append(item.tolist() if isinstance(item, np.ndarray) else item)
    return entries


def _layer(word: Any, arguments: list[Any], size: Size) -> Layer:
    layer: Layer
    match checks.one_of("A layer", word, WORDS), arguments:
        case "conv", [[h, w, bands, count, *step]] if len(step) < 2:
            layer = _convolution(h, w, bands, count, step[0] if step else 1, size[2])
        case "conv", _:
            raise ValueError('"conv" is followed by one list: [h, w, bands, count] or [h, w, bands, count, step].')
        case "mpool", [[side, step]]:
            layer = MaxPool2d(side, stride=step)
        case "mpool", [[side]] | [side]:
            layer = MaxPool2d(checks.whole_number("The pool's size", side))
        case "mpool", _:
            raise ValueError('"mpool" is followed by its size, or by one list: [size, step].')
        case "bnorm", []:
            layer = BatchNorm()
            layer.l2_factor = 0
        case "relu", []:
            layer = ReLU()
        case "dropout", [] | [_]:
            layer = Dropout(*arguments)
        case _:
            raise ValueError(f'"{word}" takes {"at most a rate" if word == "dropout" else "no settings"}.')
    if isinstance(layer, Conv2d | MaxPool2d) and (layer.size[0] > size[0] or layer.size[1] > size[1]):
        raise ValueError(f"Its {size_text(layer.size)} window does not fit in its {size_text(size[:2])} input.")
    return layer


def _convolution(h: Any, w: Any, bands: Any, count: Any, step: Any, channels: int) -> Conv2d:
    """Filters with fewer bands than the input has channels form groups, each of which reads its own channels."""
    bands, count = checks.whole_number("bands", bands), checks.whole_number("count", count)
    groups, rest = divmod(channels, bands)
    if rest:
        raise ValueError(f"Its input has {channels} bands, so its filters need {channels} or a divisor, not {bands}.")
    if count % groups:
        raise ValueError(
            f"Filters of {bands} bands on {channels} make {groups} groups, which cannot share {count} filters. "
            f"Give them {channels} bands, or a count that is a multiple of {groups}."
        )
    layer = Conv2d((h, w), count, stride=step, groups=groups, initializer="narrow-normal")
    layer.l2_factor = 1  # the biases decay too
    return layer
