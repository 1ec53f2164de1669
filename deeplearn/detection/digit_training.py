"""How the digit detector is trained: on MNIST's training digits and made-up backgrounds, and on its own mistakes.

Nearly every window of a page is easy to reject, so windows drawn at random teach little. After a first training, each
classifier runs over pages, and the windows that fool it (hard negatives) join its training set.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn import layers as L
from deeplearn.detection.boxes import around, jittered, offsets, overlap
from deeplearn.detection.digits import FRAMER_UNIT, NONE, WINDOW, DigitDetector, cut_windows, squares, standardised
from deeplearn.detection.scenes import digit_scenes
from deeplearn.detection.truth import GroundTruth
from deeplearn.network import Network, train
from deeplearn.training.history import History

PAGE, DIGITS_ON_A_PAGE, HEIGHTS = 384, 50, (18, 64)
Examples = tuple[np.ndarray, np.ndarray]  # windows, and their targets


@checks.suggests_options
def train_digit_detector(
    *, pages: int = 1500, seed: int = 0, verbose: bool = True, device: str = "auto"
) -> DigitDetector:
    """A new detector, from this many pages with digits and as many without. The defaults made the shipped one."""
    rng = np.random.default_rng(checks.whole_number("seed", seed, least=0))
    say: Callable[[str], Any] = print if verbose else lambda text: None

    def draw(count: int, digits: int) -> GroundTruth:
        options: dict[str, Any] = {"size": PAGE, "heights": HEIGHTS, "realistic": True}
        return digit_scenes(count, digits=digits, seed=int(rng.integers(2**32)), **options)

    def trained(net: Network, examples: list[Examples], epochs: int, rate: float) -> Network:
        x, targets = (np.concatenate(part) for part in zip(*examples, strict=True))
        options: dict[str, Any] = {"solver": "adam", "l2": 1e-5, "seed": seed, "verbose": verbose, "device": device}
        net = train(net, x, targets, epochs=epochs, learn_rate=rate, schedule=lambda e: 1 - e / epochs, **options)
        net.history = History()
        return net

    say("Drawing pages")
    third = checks.whole_number("pages", pages, least=3) // 3
    written, blank = draw(pages, DIGITS_ON_A_PAGE), draw(2 * third, 0)
    detector = DigitDetector(*_networks(seed))

    say("Training the finder on digits and random windows, then on its false alarms too")
    found = [_finder_examples(page, boxes, rng) for page, boxes, _ in written]
    detector.finder = trained(detector.finder, found, 3, 0.004)
    for page, boxes, _ in [*written[: third // 2], *blank[:third]]:
        wrong = _misses(detector.likely_squares(page, device), squares(boxes), 0.3)
        found.append(_labelled(cut_windows(page, rng.permutation(wrong)[:100]), 0))
    detector.finder = trained(detector.finder, found, 4, 0.003)

    say("Training the framer")
    detector.framer = trained(detector.framer, [_framer_examples(p, boxes, rng) for p, boxes, _ in written], 6, 0.004)

    say("Training the reader on digits and on what else the finder and the framer bring it")
    read = [_digit_examples(*scene, rng) for scene in written]
    wrong_ones = []
    for page, boxes, _ in [*written[third // 2 : third * 3 // 2], *blank]:
        wrong = _misses(detector.candidates(page, device), boxes, 0.35)
        wrong_ones.append(_labelled(standardised(cut_windows(page, wrong[:60])), NONE))
    detector.reader = trained(detector.reader, read + wrong_ones, 3, 0.003)

    say("Training the reader again, with its false alarms on new pages")
    written, blank = draw(third, DIGITS_ON_A_PAGE), draw(third, 0)
    for page, boxes, labels in [*written, *blank]:
        wrong = _misses(detector.candidates(page, device), boxes, 0.35)
        fooled = wrong[detector.read(page, wrong, device)[:, NONE] < 0.9]
        wrong_ones += [
            _labelled(standardised(cut_windows(page, jittered(fooled, 0.04, 0.05, rng))), NONE) for _ in "123"
        ]
        read.append(_digit_examples(page, boxes, labels, rng))
    detector.reader = trained(detector.reader, read + wrong_ones, 4, 0.002)
    return detector


def _networks(seed: int) -> list[Network]:
    """The finder pads nowhere, so that `scan` can share its work between windows."""

    def convolve(size: int, filters: int, **options: Any) -> list[L.Layer]:
        return [L.Conv2d(size, filters, **options), L.BatchNorm(), L.ReLU()]

    def network(layers: list[L.Layer], hidden: int, outputs: int, ending: list[L.Layer]) -> Network:
        head = [L.FullyConnected(hidden), L.BatchNorm(), L.ReLU(), L.FullyConnected(outputs)]
        net = Network([L.ImageInput((WINDOW, WINDOW, 1)), *layers, *head, *ending], seed=seed)
        net[1].weights -= net[1].weights.mean(axis=(0, 1))  # it starts blind to the paper's shade
        return net

    small = [*convolve(4, 12, stride=2), *convolve(3, 24, stride=2), *convolve(3, 24), *convolve(3, 24)]
    pool = L.MaxPool2d(2, stride=2)
    large = [*convolve(4, 24, stride=2, padding=1), *convolve(3, 32), pool, *convolve(3, 64), *convolve(3, 64)]
    return [
        network(small, 24, 2, [L.Softmax(), L.Classification()]),
        network(small, 64, 4, [L.Regression()]),
        network(large, 96, NONE + 1, [L.Softmax(), L.Classification(classes=range(NONE + 1))]),
    ]


def _finder_examples(page: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> Examples:
    """Digits as far off centre as the scan's step and scales can leave them; then near misses and random windows."""
    true = squares(boxes)
    anywhere = around(rng.uniform(0, PAGE, (len(boxes), 2)), HEIGHTS[0] * 8 ** rng.random((len(boxes), 1)))
    wrong = _misses(np.concatenate([anywhere, jittered(true, 0.7, 0.9, rng)]), true, 0.3)
    windows = cut_windows(page, np.concatenate([jittered(true, 0.11, 0.17, rng), wrong]))
    return windows, np.repeat([1, 0], [len(true), len(wrong)])


def _framer_examples(page: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> Examples:
    seen = np.concatenate([jittered(squares(boxes), 0.22, 0.33, rng), jittered(squares(boxes), 0.08, 0.12, rng)])
    return standardised(cut_windows(page, seen)), offsets(seen, np.tile(boxes, (2, 1))) / FRAMER_UNIT


def _digit_examples(page: np.ndarray, boxes: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Examples:
    return standardised(cut_windows(page, jittered(squares(boxes), 0.06, 0.1, rng))), labels.astype(int)


def _misses(tried: np.ndarray, true: np.ndarray, least_overlap: float) -> np.ndarray:
    """The boxes that match no digit, neither as they are nor as squares. A 1 is easily missed by a narrow box."""
    best = np.maximum(overlap(tried, true), overlap(squares(tried), squares(true)) - 0.15).max(axis=1, initial=0)
    return tried[best < least_overlap]


def _labelled(windows: np.ndarray, label: int) -> Examples:
    return windows, np.full(len(windows), label)
