"""Data sets that come already split, into folders such as train/, val/ and test/."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

SPELLINGS = {
    "training": ("train", "training"),
    "validation": ("val", "valid", "validate", "validation", "dev"),
    "test": ("test", "tests", "testing", "eval", "evaluation", "holdout"),
}


class Part(NamedTuple):
    """The training, validation or test part of a data set."""

    folders: list[Path]
    files: list[Path]
    class_folders: list[Path | None]  # for each file, the folder that names its class, if there is one


def existing_split(root: Path, files: Sequence[Path]) -> dict[str, Part]:
    """Return the parts of the data set below `root`, under the keys of SPELLINGS, or {} if it is not split.

    The files may lie in train/cat/ or in cat/train/. Those that are in no part's folder are left out.
    """
    parents = dict.fromkeys(file.parent for file in files)
    part_folder_of = {parent: _part_folder(root, parent) for parent in parents}
    folders = [folder for folder in dict.fromkeys(part_folder_of.values()) if folder]
    training = [folder for folder in folders if _role(folder.name) == "training"]
    places = {folder.parent for folder in training}
    folders = [folder for folder in folders if folder.parent in places]
    if len(folders) == len(training) and not _classes_recur(training, parents):
        return {}
    has_class_folders = any(folder in training and folder != parent for parent, folder in part_folder_of.items())
    if not has_class_folders and any(part_folder_of[parent] not in folders for parent in parents if parent != root):
        return {}  # "train" and "test tube" are two classes among others
    if not has_class_folders and len(places) == 1:
        training_names = [_other_words(folder.name) for folder in training]
        if not any(_other_words(folder.name) in training_names for folder in folders if folder not in training):
            return {}  # seg_train and seg_test are a pair, but training_set and covid_test_pos are two classes

    parts: dict[str, Part] = defaultdict(lambda: Part([], [], []))
    for folder in folders:
        parts[_role(folder.name)].folders.append(folder)
    part_at = {folder: parts[_role(folder.name)] for folder in folders}
    for file in files:
        home = part_folder_of[file.parent]
        if home is None or home not in part_at:
            continue
        if has_class_folders:  # as in train/cat/
            class_folder = None if file.parent == home else file.parent
        else:  # as in cat/train/
            class_folder = home.parent if len(places) > 1 else None
        part_at[home].files.append(file)
        part_at[home].class_folders.append(class_folder)
    return {role: parts[role] for role in SPELLINGS if role in parts}


def _classes_recur(training: list[Path], parents: Collection[Path]) -> bool:
    """Whether a folder beside a training folder has some of the same class folders, as unseen/cat/ and train/cat/."""
    classes = {(folder.parent.parent, folder.name) for folder in parents if folder.parent in training}
    return any((folder.parent.parent, folder.name) in classes for folder in parents if folder.parent not in training)


def _part_folder(root: Path, folder: Path) -> Path | None:
    """Return the first folder on the way from `root` down to `folder` that is named like a part."""
    place = root
    for name in folder.relative_to(root).parts:
        place /= name
        if _role(name):
            return place
    return None


def _role(name: str) -> str:
    """Return the part that a folder's name stands for, or "".

    >>> [_role(name) for name in ("Train", "seg_test", "ValidationSet", "val2017", "trainers")]
    ['training', 'test', 'validation', 'validation', '']
    """
    roles = [role for role, spellings in SPELLINGS.items() if _words(name).intersection(spellings)]
    return roles[0] if len(roles) == 1 else ""


def _words(name: str) -> set[str]:
    return {re.sub(r"(set|data|images)$", "", word) for word in re.findall(r"[^\W\d_]+", name.casefold())} - {""}


def _other_words(name: str) -> set[str]:
    """Return the words of a folder's name, apart from those that name a part."""
    return _words(name).difference(*SPELLINGS.values())
