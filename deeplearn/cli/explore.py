"""Write one HTML page on which to look inside a saved network."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.cli.classify import cnn_and_images, picture_files, preparation_for
from deeplearn.conversion import as_network
from deeplearn.data.picture_reader import PictureReader
from deeplearn.toolbox.cnn.network import CNN

MARK = b'content="deeplearn explorer"'
MAX_READ = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", type=Path, metavar="NETWORK", help="a file from `deeplearn train` or dl.save")
    parser.add_argument(
        "files",
        type=Path,
        nargs="*",
        metavar="FILE",
        help="a picture, or a folder of them (default: MNIST test digits)",
    )
    parser.add_argument("-o", "--output", type=Path, help="default: the network's name, with .html")
    parser.add_argument("--most", type=int, help="how many pictures (default: up to 20, as fit into about 2 MB)")


def run(arguments: argparse.Namespace) -> int:
    output = arguments.output or arguments.network.with_suffix(".html")
    if output.is_file():
        with output.open("rb") as stream:
            if MARK not in stream.read(500):
                raise FileExistsError(f"{output} exists, and is no explorer page. Choose another name with -o.")
    net = dl.load(arguments.network)
    start = as_network(net)[0][0]
    if not isinstance(start, L.ImageInput):
        raise ValueError(f"The network in {arguments.network} does not take pictures. Use dl.explore from Python.")
    most = arguments.most or MAX_READ
    x: Any
    x, labels = (picture_files(arguments.files)[:most], None) if arguments.files else _digits(start, most)
    if isinstance(net, CNN):
        net, x = cnn_and_images(net, PictureReader(x, preparation_for(net))[:] if arguments.files else x)
    page = dl.explore(net, x, labels, most=arguments.most, title=arguments.network.name, file=output)
    print(f"Wrote {output}, with {page.samples} of the pictures. Open it in a browser.")
    return 0


def _digits(start: L.ImageInput, most: int) -> tuple[Any, Any]:
    if start.size != (28, 28, 1):
        raise ValueError("MNIST's digits do not fit this network. Name some pictures after its file.")
    _, _, x, labels = dl.datasets.mnist(layout="images", dtype=np.uint8)
    return x[:most], labels[:most]
