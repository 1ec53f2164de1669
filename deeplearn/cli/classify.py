"""Print the class that a saved network gives each picture or each row of a table, and its score."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.cli import tables
from deeplearn.cli.messages import complain
from deeplearn.cli.options import add_device
from deeplearn.data import Preparation
from deeplearn.data.picture_files import find_pictures
from deeplearn.toolbox.cnn.network import CNN

BATCH_SIZE = 64
DIGIT_LABELS = {str(form(digit)) for digit in range(10) for form in (int, float)}
DARK = 0.25  # MNIST's mean pixel is 0.13


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", type=Path, metavar="NETWORK", help="a file from `deeplearn train` or dl.save")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="a picture, a folder of them, or a table")
    parser.add_argument(
        "--digit",
        action=argparse.BooleanOptionalAction,
        help="treat each picture as a drawn digit, and bring it into MNIST's form "
        "(default: if the network was trained on digits in that form, and the picture is not in it)",
    )
    add_device(parser)
    tables.add_reading_arguments(parser)


class _Classifier(NamedTuple):
    """What the command needs of either kind of network."""

    preparation: Preparation
    classes: np.ndarray
    knows_mnist: bool  # it was trained on light digits on a dark ground
    scores: Callable[[np.ndarray], np.ndarray]  # uint8 (N, H, W, C) -> (N, classes)


def run(arguments: argparse.Namespace) -> int:
    stored = dl.load(arguments.network)
    if isinstance(stored, dl.Pipeline):
        return tables.classify(stored, arguments)
    net = _for_pictures(stored, arguments.network, arguments.device)
    mnist_size = (net.preparation.size, net.preparation.channels) == ((28, 28), 1)
    if arguments.digit and not mnist_size:
        raise ValueError(f"--digit needs a network for grey pictures of 28x28, which {arguments.network} is not.")
    digit = arguments.digit if mnist_size and net.knows_mnist else bool(arguments.digit)
    files = [file for given in arguments.files for file in _pictures_at(given)]
    status = 0
    for start in range(0, len(files), BATCH_SIZE):
        batch = []
        for file in files[start : start + BATCH_SIZE]:
            try:
                batch.append((file, *_read(file, net.preparation, digit)))
            except (ValueError, OSError) as error:  # one bad file does not cost the answers for the others
                complain(error)
                status = 1
        if batch:
            names, pictures, notes = zip(*batch, strict=True)
            for name, scores, note in zip(names, net.scores(np.stack(pictures)), notes, strict=True):
                print(name, net.classes[scores.argmax()], f"{scores.max():.1%}", *note, sep="\t")
    return status


def _for_pictures(net: object, path: Path, device: str) -> _Classifier:
    if isinstance(net, dl.Network) and isinstance(net[0], L.ImageInput) and isinstance(net.classes, np.ndarray):
        H, W, C = net[0].size
        digits = set(map(str, net.classes)) <= DIGIT_LABELS and net[0].mean[0] < DARK
        preparation = net[0].preparation or Preparation((H, W), C)
        return _Classifier(preparation, net.classes, digits, lambda x: net.predict(x, device=device))
    if isinstance(net, CNN) and net.inputsize and len(net.ffb) > 1:
        H, W, C = net.inputsize
        classes = np.arange(len(net.ffb))

        def outputs(x: np.ndarray) -> np.ndarray:
            return dl.cnnff(net, np.moveaxis(x, 0, -1), device=device).o.T

        return _Classifier(Preparation((H, W), C), classes, len(classes) == 10, outputs)
    raise ValueError(f"The network in {path} was not trained to classify pictures. Use it from Python, with dl.load.")


def _pictures_at(path: Path) -> list[Path]:
    files = find_pictures(path) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"There are no pictures in {path}.")
    return files


def _read(file: Path, preparation: Preparation, digit: bool | None) -> tuple[np.ndarray, list[str]]:
    """The network's uint8 input, and a note if it was read as a drawing. None for `digit` lets the picture decide."""
    if digit is None:
        picture = Preparation(channels=1).read(file)
        digit = picture.shape != (28, 28, 1) or bool(np.median(picture) > 255 * DARK)
    if digit:
        return np.rint(255 * dl.read_digit(file)[:, :, None]).astype(np.uint8), ["(read as a drawn digit)"]
    return preparation.read(file), []
