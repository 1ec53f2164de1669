"""The parts of `train` and `classify` that are for tables."""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np

import deeplearn as dl
from deeplearn.cli.messages import print_error
from deeplearn.cli.options import HOLD_OUT
from deeplearn.data.labels import listed
from deeplearn.data.splits import split_each_label
from deeplearn.data.table_layout import Table

READING = ("header", "sheet", "decimal", "encoding")
TRAINING = ("label", "ignore", "exact_labels", "method", "units", *READING)


def add_reading_arguments(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("tables")
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a row names the columns; with --no-header they are called 0, 1, 2 and so on "
        "(default: there must be such a row, and it must not look like data)",
    )
    group.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the one with the table's columns)")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help=". or , (default: as the numbers show)")
    group.add_argument("--encoding", metavar="NAME", help="of a text file that is not Unicode, such as cp1252")
    return group


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    add = add_reading_arguments(parser).add_argument
    add("--label", metavar="COLUMN", help="the column that holds each row's class")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave this column out; may be repeated")
    add("--exact-labels", "--exact_labels", action="store_true", help="accept labels that look missing or misspelt")
    add("--method", choices=["mlp", "nnrbf"], help="default: mlp")
    add("--units", type=int, help="hidden units (default: 10), or Gaussian units for each class (default: 5)")


def train(arguments: argparse.Namespace) -> tuple[dl.Pipeline, str]:
    """Train a classifier, and return it with a report of its accuracy on the held-out rows."""
    if arguments.label is None:
        raise ValueError(f"{arguments.data} is a file. To train on a table, name its classes' column with --label.")
    if arguments.size or arguments.reflect or (arguments.epochs and arguments.method == "nnrbf"):
        raise ValueError("--size and --reflect are for pictures, and --method nnrbf has no --epochs. Leave them out.")
    options = {name: getattr(arguments, name) for name in (*READING, "ignore", "exact_labels")}
    x, labels = dl.read_table(arguments.data, arguments.label, **options)
    if counters := [
        name for name, column in zip(x.columns, np.asarray(x).T, strict=True) if _counts_rows(name, column)
    ]:
        print(f"Left out {listed(counters)}, which only numbers the rows")
        x, labels = dl.read_table(arguments.data, arguments.label, **options | {"ignore": arguments.ignore + counters})
    training, held_out = np.arange(len(x)), np.arange(0)
    hold_out = HOLD_OUT if arguments.hold_out is None else arguments.hold_out
    if hold_out:
        rng = np.random.default_rng(arguments.seed)
        training, held_out = split_each_label(labels, [1 - hold_out], rng)

    print(f"Training on {len(training):,} rows of {len(x.columns):,} columns: {listed(x.columns)}", flush=True)
    given = {"units": arguments.units, "iters": arguments.epochs, "seed": arguments.seed}
    given = {name: value for name, value in given.items() if value is not None}
    if arguments.method == "nnrbf":
        p = dl.nnrbf(x[training], labels[training], **given)
    else:
        p = dl.mlp(x[training], labels[training], device=arguments.device, **given)
    if not len(held_out):
        return p, str(p)
    true, predicted = labels[held_out], p.classify(x[held_out], device=arguments.device)
    return p, (
        f"{p}\nAccuracy on the {len(held_out):,} rows held out: {np.mean(predicted == true):.1%} "
        f"(mean error over the classes: {dl.mean_class_error(true, predicted):.1%})"
    )


def _counts_rows(name: str, column: np.ndarray) -> bool:
    """Whether a column only numbers the rows. In a table sorted by class, that would leak the label."""
    if name.casefold().rstrip(".") in ("id", "index", "row", "no", "nr", "#"):
        return len(np.unique(column)) == len(column) and not (column % 1).any()
    return len(column) >= 20 and column[0] in (0, 1) and bool((np.diff(column) == 1).all())


def classify(p: dl.Pipeline, arguments: argparse.Namespace) -> int:
    """Print each row's file and number, its class and that class's soft output."""
    if p.classes is None:
        raise ValueError(f"The pipeline in {arguments.network} has no decision. Use it from Python, with dl.load.")
    options = {name: getattr(arguments, name) for name in READING}
    device = "numpy" if arguments.device == "auto" else arguments.device  # loading numba takes longer than one pass
    for path in arguments.files:
        names = _columns_by_place(p, path, arguments) if arguments.header is False else p.features.names
        x = dl.read_table(path, columns=names, **options)
        scores = p.predict(np.asarray(x), device=device)  # its columns are in the order of training already
        columns = x.rows.tolist(), p.classes[scores.argmax(axis=1)].tolist(), scores.max(axis=1).tolist()
        lines = (f"{path}:{row}\t{label}\t{score:.3f}" for row, label, score in zip(*columns, strict=True))
        print("\n".join(lines))
    return 0


def _columns_by_place(p: dl.Pipeline, path: Path, arguments: argparse.Namespace) -> list[str]:
    """Return the columns to read from a table without a header: all of them, or those with the indexes of training."""
    try:
        present = Table(path, [], False, arguments.sheet, arguments.encoding).names
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    trained, count = p.features.names or [], math.prod(p.features.shape)
    if len(present) == count:
        return present
    if trained and set(trained) < set(present):
        passed_over = [name for name in present if name not in trained]
        print_error(f"{path}: the columns are taken to be as in training, which did not use {listed(passed_over)}.")
        return trained
    raise ValueError(
        f"{path} has {len(present)} columns and no header, but the classifier takes {count}. Keep just those, in the "
        f"order of training{': ' + listed(trained) if trained else ''}."
    )
