"""A fingerprint of the source code that a kernel is compiled from.

numba copies the functions and constants that a kernel uses into its machine code. So the fingerprint covers the
kernel's own file and every file of `ops` that it imports, directly or not. Nothing in `dispatch` is compiled.
"""

import functools
import hashlib
import re
import time
from pathlib import Path

from deeplearn.ops.dispatch.originals import IMPORTED_AT

_OPS = Path(__file__).parents[1]
# Every program pays for finding the imports, and parsing the files takes ten times as long as this pattern.
_IMPORT = re.compile(r"^ *(?:from|import) deeplearn\.ops([\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def fingerprint(source: Path) -> str | None:
    """A hash of the text of `source` and of what it imports, or None if that may not be the code that is running."""
    try:
        files = with_imports(source)
        if any(IMPORTED_AT < file.stat().st_mtime <= time.time() for file in files):  # edited since Python read it
            return None
        return hashlib.sha256("\0".join(map(_text, files)).encode()).hexdigest()
    except OSError:  # the code has no file, as in a notebook
        return None


@functools.cache
def with_imports(source: Path) -> list[Path]:
    """`source`, followed by every file of `ops` that it imports, directly or not."""
    files = [source]
    for file in files:  # the list grows as imports are found
        files += [imported for imported in _imported_files(file) if imported not in files]
    return files


@functools.cache
def _imported_files(source: Path) -> list[Path]:
    candidates = []
    for module, names in _IMPORT.findall(_text(source)):
        path = _OPS.joinpath(*module.split("."))
        if path.is_dir():  # the names are modules of that package
            candidates += [path / f"{name}.py" for name in re.findall(r"\w+", names)]
        else:
            candidates.append(path.with_suffix(".py"))
    return [file for file in dict.fromkeys(candidates) if file.is_file() and file.parent.name != "dispatch"]


@functools.cache
def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8")
