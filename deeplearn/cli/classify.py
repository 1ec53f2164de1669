"""Print the class of each picture, and its probability, by a saved network."""

import argparse
from pathlib import Path

import numpy as np

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.cli.messages import complain
from deeplearn.data import Preparation
from deeplearn.data.picture_files import find_pictures
from deeplearn.ops.devices import DEVICES

BATCH_SIZE = 64
MNIST_SIZE = (28, 28, 1)
DARK = 0.25  # MNIST's mean pixel is 0.13


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", type=Path, metavar="NETWORK", help="a file from `deeplearn train` or dl.save")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="a picture, or a folder of them")
    parser.add_argument(
        "--digit",
        action=argparse.BooleanOptionalAction,
        help="treat each picture as a drawn digit, and bring it into MNIST's form "
        "(default: if the network was trained on digits in that form, and the picture is not in it)",
    )
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")


def run(arguments: argparse.Namespace) -> int:
    net = _load(arguments.network)
    if arguments.digit and net[0].size != MNIST_SIZE:
        raise ValueError(f"--digit needs a network for grey pictures of 28x28, but this one takes {net[0].size}.")
    digit = arguments.digit if arguments.digit is not None or _knows_mnist(net) else False
    files = [file for given in arguments.files for file in _pictures_at(given)]
    status = 0
    for start in range(0, len(files), BATCH_SIZE):
        batch = []
        for file in files[start : start + BATCH_SIZE]:
            try:
                batch.append((file, *_read(net, file, digit)))
            except (ValueError, OSError) as error:  # one bad file does not cost the answers for the others
                complain(error)
                status = 1
        if batch:
            names, pictures, notes = zip(*batch, strict=True)
            scores = net.predict(np.stack(pictures), device=arguments.device)
            for name, score, note in zip(names, scores, notes, strict=True):
                print(name, net.classes[score.argmax()], f"{score.max():.1%}", *note, sep="\t")
    return status


def _load(path: Path) -> dl.Network:
    net = dl.load(path)
    if not isinstance(net, dl.Network):
        raise TypeError(f"{path} holds a {type(net).__name__}, but this command takes a dl.Network. Use it in Python.")
    if not (isinstance(net[0], L.ImageInput) and net[0].size[2] in (1, 3) and isinstance(net.classes, np.ndarray)):
        raise ValueError(f"The network in {path} was not trained to classify pictures. Use it in Python.")
    return net


def _pictures_at(path: Path) -> list[Path]:
    files = find_pictures(path) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"There are no pictures in {path}.")
    return files


def _knows_mnist(net: dl.Network) -> bool:
    """Whether the network was trained on light digits on a dark ground, at MNIST's size."""
    digits = all(str(label).removesuffix(".0").isdecimal() and float(label) < 10 for label in net.classes)
    return digits and net[0].size == MNIST_SIZE and net[0].mean[0] < DARK


def _read(net: dl.Network, file: Path, digit: bool | None) -> tuple[np.ndarray, list[str]]:
    """The network's uint8 input, and a note if it was read as a drawing. None for `digit` lets the picture decide."""
    if digit is None:
        picture = Preparation(channels=1).read(file)
        digit = picture.shape != MNIST_SIZE or np.median(picture) > 255 * DARK
    if digit:
        return np.rint(255 * dl.read_digit(file)).astype(np.uint8).reshape(MNIST_SIZE), ["(read as a drawn digit)"]
    H, W, C = net[0].size
    return (net[0].preparation or Preparation((H, W), C)).read(file), []
