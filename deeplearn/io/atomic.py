"""Writing a file so that it is always either the whole old one or the whole new one."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends without an error.

    The bytes go to a hidden file beside `path`, which is then renamed: a crash or a kill never leaves half a file.
    """
    target = Path(path).expanduser().resolve()  # a link goes on pointing to the new file
    check_writable(target)
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename is None:  # as when the disk is full
            error.filename = str(target)
        raise
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike) -> None:
    """Raise now what `replacing` would raise later. Call this before long work whose result goes to `path`."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {target}: it is a folder. Add a file name.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {target.parent}. Make it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {target}: it is not an ordinary file. Choose another name.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot write {target}: it or its folder is read-only. Choose another place.")
