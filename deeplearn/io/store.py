"""Stored files: a tree of dicts, lists, JSON values and arrays in one .npz. Reading runs no code from the file.

The archive holds `description.json`, and one `.npy` for each array, named by its place in the tree:

    {"format": "deeplearn", "version": 1, "tree": {"w": null}, "arrays": {"0.w.npy": ["w"]}}

So `np.load` opens it too. Tuples come back as lists, and NumPy scalars as Python's.
"""

import contextlib
import itertools
import json
import math
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deeplearn.io.atomic import replacing

FORMAT, VERSION = "deeplearn", 1
DESCRIPTION = "description.json"
MAX_DEPTH = 100
MAX_DESCRIPTION_BYTES = 64 * 2**20
MAX_GROWTH_BYTES = 2**30  # we do not compress, so any file of ours passes, however large

_TOO_DEEP = f"What is stored may be nested {MAX_DEPTH} deep. Does it contain itself?"

Place = list[str | int]  # the keys and indexes that lead to an array


class StoreError(ValueError):
    """A file that is damaged, foreign, too new or too large."""


def write(path: str | os.PathLike, tree: Any) -> None:
    """Store `tree` under exactly this name. An existing file stays whole until the new one is."""
    found: list[tuple[Place, np.ndarray]] = []
    plain = _without_arrays(tree, [], found)
    places = {_member_name(number, place): place for number, (place, _) in enumerate(found)}
    text = json.dumps({"format": FORMAT, "version": VERSION, "tree": plain, "arrays": places})
    if len(text) > MAX_DESCRIPTION_BYTES:
        raise StoreError(f"A description may take {MAX_DESCRIPTION_BYTES:,} bytes, not {len(text):,}. Use arrays.")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), text)
        for name, (_, array) in zip(places, found, strict=True):
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike) -> Any:
    """Return the tree that `write` stored."""
    path = Path(path).expanduser()
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            hint = " Open .mat files with dl.load_mat." if path.suffix.lower() == ".mat" else ""
            raise StoreError(f"{path} is not a file that dl.save wrote: it is not an .npz archive.{hint}")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_tree(archive, _read_description(archive, path))
        except StoreError:
            raise
        except _DAMAGE as error:
            raise StoreError(f"{path} is damaged or incomplete ({error}). Copy or save it again.") from error


@contextlib.contextmanager
def interpreting(path: str | os.PathLike, cause: str = "is damaged") -> Iterator[None]:
    """Report any error in the block, which builds objects from a file's tree, as a StoreError about that file."""
    try:
        yield
    except StoreError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise StoreError(f"{path} {cause}: {problem}") from error


# What zipfile, json and NumPy raise on bytes that are not what they should be.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError),
    *(EOFError, OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError),
)


def _without_arrays(node: Any, place: Place, found: list[tuple[Place, np.ndarray]]) -> Any:
    """Return `node` as JSON values, with None for each array. The arrays are added to `found`."""
    if len(place) > MAX_DEPTH:
        raise StoreError(_TOO_DEEP)
    if isinstance(node, np.generic):
        node = node.item()
    if node is None or isinstance(node, (str, int, float)):
        return node
    if isinstance(node, np.ndarray) and not node.dtype.hasobject:
        found.append((place, node))
        return None
    if isinstance(node, list | tuple):
        return [_without_arrays(item, [*place, index], found) for index, item in enumerate(node)]
    if isinstance(node, dict) and all(isinstance(key, str) for key in node):
        return {key: _without_arrays(item, [*place, key], found) for key, item in node.items()}
    raise TypeError(
        f"Cannot store the {type(node).__name__} at {place}. A file holds numbers, text, None, "
        "arrays of numbers or text, lists, and dicts whose keys are text."
    )


def _member_name(number: int, place: Place) -> str:
    readable = re.sub(r"[^\w.]", "_", ".".join(map(str, place)), flags=re.ASCII)
    return f"{number}.{readable[-80:]}.npy"


def _read_description(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    foreign = StoreError(f"{path} is not a file that dl.save wrote. If it holds plain arrays, open it with np.load.")
    if DESCRIPTION not in archive.namelist():
        raise foreign
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > path.stat().st_size + MAX_GROWTH_BYTES:
        raise StoreError(f"{path} is too large: it unpacks to {unpacked:,} bytes, over 1 GiB more than its size.")
    if archive.getinfo(DESCRIPTION).file_size > MAX_DESCRIPTION_BYTES:
        raise StoreError(f"{path} is too large: its description takes over {MAX_DESCRIPTION_BYTES:,} bytes.")
    with archive.open(DESCRIPTION) as member:
        description = json.loads(member.read(MAX_DESCRIPTION_BYTES))
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise foreign
    if description["version"] > VERSION:
        raise StoreError(
            f"{path} was written by a newer deeplearn: it has format version {description['version']}, "
            f"and this one reads up to {VERSION}. Upgrade deeplearn to open it."
        )
    level = [description["tree"]]
    for _ in range(MAX_DEPTH + 1):
        inner = [node.values() if type(node) is dict else node for node in level if type(node) in (dict, list)]
        if not (level := list(itertools.chain.from_iterable(inner))):
            return description
    raise StoreError(_TOO_DEEP)


def _read_tree(archive: zipfile.ZipFile, description: dict[str, Any]) -> Any:
    for name, place in description["arrays"].items():
        parent, key = description, "tree"
        for step in place:
            parent, key = parent[key], step
        parent[key] = _read_array(archive, name)
    return description["tree"]


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """NumPy allocates whatever an array's header declares, so the header is first compared with the stored size."""
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError("an array has another version of the .npy format than 1.0")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - member.tell():
            raise ValueError(f"{name} does not hold an array of shape {shape}")
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
