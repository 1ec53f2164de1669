"""Atomic writes: a file is always either the whole old one or the whole new one."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` when the block ends without an error.

    The bytes go to a hidden file beside `path`, which is then renamed: a crash or a kill never leaves half a file.
    """
    target = Path(path).expanduser().resolve()  # a link goes on pointing to the new file
    with _temporary_beside(target) as temporary:
        with open(temporary, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        try:
            os.replace(temporary, target)
        except PermissionError as error:  # Windows does not replace a file that is open
            raise PermissionError(
                f"Cannot replace {target}: it is protected, or open in another program. "
                "Close it there, or choose another name."
            ) from error


def check_writable(path: str | os.PathLike) -> None:
    """Raise now what `replacing` would raise later. Call this before long work whose result goes to `path`."""
    with _temporary_beside(Path(path).expanduser().resolve()):
        pass


@contextlib.contextmanager
def _temporary_beside(target: Path) -> Iterator[Path]:
    """Yield an empty hidden file beside `target`, and remove it after the block. Errors name `target` instead."""
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {target}: it is a folder. Add a file name.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {target.parent}. Make it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {target}: it is not an ordinary file. Choose another name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot write {target}: it is read-only. Choose another name.")

    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        _create(temporary, target)
        yield temporary
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):  # as when the disk is full
            error.filename = str(target)
        raise
    finally:
        with contextlib.suppress(OSError):  # it has been renamed, or could not be created
            temporary.unlink()


def _create(temporary: Path, target: Path) -> None:
    """Create the file. Only trying shows whether a folder is writable: on Windows, os.access always says yes."""
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise PermissionError(f"Cannot write {target}: its folder is read-only. Choose another place.") from error
