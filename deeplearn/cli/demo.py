"""Train a CNN on handwritten digits for one epoch, recompute one of its maps by hand, and draw its layers."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import deeplearn as dl
from deeplearn.cli.options import add_device
from deeplearn.io.atomic import check_writable

PICTURE = "deeplearn-demo.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="PICTURE", help=f"default: {PICTURE}")
    add_device(parser)


def run(arguments: argparse.Namespace) -> int:
    picture, device = _picture_path(arguments.output), arguments.device
    train_x, train_y, test_x, test_y = dl.datasets.mnist(layout="cnn", dtype=np.uint8)

    print(f"Training the network 6c-2s-12c-2s on {train_x.shape[-1]:,} handwritten digits", flush=True)
    cnn = dl.cnnsetup("6c-2s-12c-2s", train_x, train_y, seed=0)
    started = time.perf_counter()
    cnn = dl.cnntrain(cnn, train_x, train_y, alpha=1, batchsize=50, numepochs=1, seed=0, verbose=False, device=device)
    print(f"One epoch took {time.perf_counter() - started:.2f} s, start-up included")
    error, _ = dl.cnntest(cnn, test_x, test_y, device=device)
    print(f"Test error: {error:.2%} of {test_x.shape[-1]:,} digits")

    x = test_x[:, :, 0] / 255
    cnn = dl.cnnff(cnn, x, device=device)
    c = cnn.layers[1]
    by_hand = dl.sigm(dl.convn(x, c.k[0][0], "valid") + c.b[0])
    difference = np.abs(by_hand - c.a[0][:, :, 0]).max()
    if not difference < 1e-4:
        raise ArithmeticError(f"A map differs by {difference:.1e} from its value by hand. Run `deeplearn check`.")
    print(f'By hand: sigm(convn(x, k[0][0], "valid") + b[0]) equals the first map to within {difference:.0e}')

    cnn.plot_maps(x, title=f"The network reads a {cnn.o.argmax()}", file=picture)
    print(f"Wrote a picture of every layer to {picture}\nNext: deeplearn labs list")
    return 0


def _picture_path(wanted: Path | None) -> Path:
    if wanted is None:
        try:
            check_writable(PICTURE)
        except PermissionError:
            return Path(tempfile.mkdtemp(prefix="deeplearn-"), PICTURE)
        return Path.cwd() / PICTURE
    if wanted.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"The picture's name must end in .png, .pdf or .svg, but it is {wanted}.")
    check_writable(wanted)
    return wanted.expanduser().absolute()
