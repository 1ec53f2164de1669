"""The pictures that `train` learns from, validates on and tests on."""

from pathlib import Path
from typing import NamedTuple

import deeplearn as dl
from deeplearn.cli.messages import print_error
from deeplearn.cli.options import HOLD_OUT
from deeplearn.data.folders import class_name
from deeplearn.data.labels import listed
from deeplearn.data.picture_files import find_pictures
from deeplearn.data.split_folders import Part, existing_split


class Pictures(NamedTuple):
    training: dl.ImageFolder
    validation: dl.ImageFolder | None  # scored after each epoch
    test: dl.ImageFolder | None  # scored once, after training


def split_pictures(folder: Path, hold_out: float | None, seed: int) -> Pictures:
    """Return the folder's own split if it has one. Otherwise hold out a fraction of each class for validation."""
    root = folder.expanduser().absolute()
    files = find_pictures(root) if root.is_dir() else []
    parts = existing_split(root, files)
    if hold_out and "validation" in parts:
        raise ValueError(f"{_names(parts['validation'])} holds the validation pictures already. Leave out --hold-out.")
    if outside := sorted(set(files).difference(*(part.files for part in parts.values())) if parts else ()):
        print_error(f"Left out {len(outside):,} pictures outside the split's folders, such as {outside[0]}.")

    training = _labelled(parts["training"]) if parts else dl.ImageFolder(folder)
    if len(training.classes) < 2:
        where = _names(parts["training"]) if parts else folder
        raise ValueError(
            f"{where} must hold at least two subfolders of pictures, one for each class, but it has "
            f"{len(training.classes)}.{'' if parts else ' Did you mean the folder above it?'}"
        )
    for role, part in parts.items():
        print(f"Found {role} pictures in {_names(part)}")
    validation, test = (_held_out(parts.get(role), training) for role in ("validation", "test"))
    print(training)
    if hold_out is None:
        hold_out = 0 if validation or test else HOLD_OUT
    if hold_out:
        training, validation = training.split_each_label(1 - hold_out, seed=seed)
    return Pictures(training, validation or None, test)


def _labelled(part: Part) -> dl.ImageFolder:
    """Return those of the part's pictures that have a class."""
    labels = {file: class_name(folder) for file, folder in zip(part.files, part.class_folders, strict=True) if folder}
    if labels and (loose := [file for file in part.files if file not in labels]):
        print_error(f"Left out {len(loose):,} pictures that are in no class's subfolder, such as {loose[0]}.")
    return dl.ImageFolder.of_files(list(labels), list(labels.values()))


def _held_out(part: Part | None, training: dl.ImageFolder) -> dl.ImageFolder | None:
    """Return the part's pictures, or None if they have no labels, like the test pictures of a competition."""
    if part is None:
        return None
    pictures = _labelled(part)
    unknown = sorted(set(pictures.classes.tolist()) - set(training.classes.tolist()))
    if len(unknown) == len(pictures.classes) <= 1:  # no subfolder, or one with a name such as "images"
        print_error(f"Left out {_names(part)}, whose pictures are not in the subfolders of classes.")
        return None
    if unknown:
        raise ValueError(
            f"{_names(part)} has the classes {listed(unknown)}, which no training picture has. "
            f"The training classes are {listed(training.classes)}. Give the subfolders the same names."
        )
    return pictures


def _names(part: Part) -> str:
    return ", ".join(map(str, part.folders[:2])) + (" and others" if len(part.folders) > 2 else "")
