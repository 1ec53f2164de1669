"""What several commands share: the option --device, and not overwriting existing files."""

import argparse
import itertools
from pathlib import Path

from deeplearn.io.atomic import check_writable
from deeplearn.ops.dispatch.devices import DEVICES

HOLD_OUT = 0.15  # the share of each class that `train` tests on, unless it is told otherwise


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")


def check_output(path: Path, overwrite: bool) -> None:
    """Raise before the work starts if its result could not, or may not, be written."""
    check_writable(path)
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists already. Choose another name, or add --overwrite to replace it.")


def free_name(path: Path) -> Path:
    """Return `path` if nothing has that name, or else the first of name-2, name-3, ... that is free."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())
