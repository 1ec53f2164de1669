"""Listing a folder of pictures or recordings, whose subfolders are their classes."""

import os
import unicodedata
import warnings
from pathlib import Path

from deeplearn.data.split_folders import existing_split

SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def find_files(root: Path, suffixes: set[str]) -> list[Path]:
    """Return the files of these kinds in `root` and below it, sorted by name, without hidden ones."""

    def refuse(error: OSError) -> None:
        raise error

    found: list[Path] = []
    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # a link leads back, or to a folder that we have listed
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name not in SYSTEM_FOLDERS)
        found += map(Path(folder).joinpath, sorted(name for name in names if _is_wanted(name, suffixes)))
    return found


def labelled_files(
    root: Path, suffixes: set[str], things: str, for_one_file: str
) -> tuple[list[Path], list[str] | None]:
    """Return the files and their labels, which are their folders' names. Without subfolders, the labels are None.

    The messages call the files `things`, and suggest the call `for_one_file` if `root` is no folder.
    """
    if root.is_file():
        raise NotADirectoryError(f"{root} is a file. Give a folder (unpack an archive), or use {for_one_file}.")
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {root}.")
    files = find_files(root, suffixes)
    if not files:
        raise ValueError(f"There are no {things} in {root}. It should hold a subfolder of {things} for each class.")
    if parts := existing_split(root, files):
        folders = [part.folders[0] for part in parts.values()]
        names = " and ".join(str(folder.relative_to(root)) for folder in folders)
        names += " and another folder of the same classes" if len(parts) == 1 else ""
        raise ValueError(
            f"{root} is already split into {names}, and reading it whole would mix {things} for testing with those for "
            f"training. Open each part by itself, starting with {folders[0]}. Each needs a subfolder for each class."
        )
    depth = len(root.parts) + 1
    loose = [file for file in files if len(file.parts) == depth]
    if len(loose) == len(files):
        return files, None
    if loose:
        message = f"Left out {len(loose)} {things} that are in no class's subfolder, such as {loose[0]}."
        warnings.warn(message, stacklevel=4)
    files = [file for file in files if len(file.parts) > depth]
    return files, [class_name(file.parent) for file in files]


def class_name(folder: Path) -> str:
    return unicodedata.normalize("NFC", folder.name)  # macOS spells é as e and an accent


def _is_wanted(name: str, suffixes: set[str]) -> bool:
    return name[0] != "." and os.path.splitext(name)[1].lower() in suffixes
