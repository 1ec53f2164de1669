"""Keeping compiled kernels in the user's cache folder, so that later programs need not compile them.

Each kernel is one file: a checksum, then the machine code as numba serialises it. The file's name is a hash of all that
the machine code depends on, so a file never goes out of date and all installations can share the folder.

numba's own cache is not used. It writes inside the installed package, and raises on a damaged file or a full disk.
"""

import contextlib
import hashlib
import os
import pickle
import secrets
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

NAME_LENGTH = 20  # hexadecimal digits. Names are short because Windows limits a whole path to 260 characters.
CHECKSUM_BYTES = hashlib.sha256().digest_size

_announced: set[str] = set()


def folder() -> Path:
    if numba.config.CACHE_DIR:  # from NUMBA_CACHE_DIR
        return Path(numba.config.CACHE_DIR) / "deeplearn"
    return platformdirs.user_cache_path("deeplearn") / "kernels"


def entry_name(*description: str) -> str:
    """The name under which the code that `description` identifies is kept, for this compiler and this CPU."""
    compiler = (numba.__version__, llvmlite.__version__, sys.implementation.cache_tag, getattr(sys, "abiflags", ""))
    settings = (numba.config.OPT, numba.config.BOUNDSCHECK)
    target = cpu_target.target_context.codegen().magic_tuple()  # the system, the CPU's model and its features
    return hashlib.sha256(repr((description, compiler, settings, target)).encode()).hexdigest()[:NAME_LENGTH]


class Entry(NullCache):
    """The cache of one function. numba calls `load_overload` before it compiles, and `save_overload` afterwards."""

    def __init__(self, name: str) -> None:
        self.name = name

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """The compiled function, or None if numba must compile it."""
        target_context.refresh()
        if (code := self._read()) is None:
            return None
        return CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds an address that is valid in this process alone
            return
        try:
            self._write(serialize.dumps(compiled._reduce()))
        except (OSError, RuntimeError) as error:  # platformdirs raises RuntimeError for a user without a home folder
            if self._read() is None:  # Windows refuses to replace a file that another process has saved and is reading
                _announce_failure(error)
                return
        _announce_success()

    def _read(self) -> bytes | None:
        """The stored code, or None if it is missing or damaged. Damaged machine code could crash Python."""
        try:
            content = (folder() / self.name).read_bytes()
        except (OSError, RuntimeError):
            return None
        checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        return code if checksum == self._checksum(code) else None

    def _write(self, code: bytes) -> None:
        """Write a draft and rename it, so that other processes see the whole file or none."""
        folder().mkdir(parents=True, exist_ok=True)
        draft = folder() / f"{secrets.token_hex(8)}.tmp"  # in a read-only folder on Windows, tempfile retries for hours
        try:
            draft.write_bytes(self._checksum(code) + code)
            os.replace(draft, folder() / self.name)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self.name.encode() + code).digest()


def _announce_success() -> None:
    if not _announced:  # after a failure it would not be true
        _announce("success", f"They are kept in {folder()}, so each is compiled only once.")


def _announce_failure(error: Exception) -> None:
    if "failure" not in _announced:
        cause = f"in {folder()} ({error.strerror})" if isinstance(error, OSError) else f"({error})"
        advice = "Set NUMBA_CACHE_DIR to a folder that can be written to."
        _announce("failure", f"They cannot be kept {cause}, so the next program will compile them again. {advice}")


def _announce(outcome: str, message: str) -> None:
    _announced.add(outcome)
    with contextlib.suppress(OSError):  # the log may lie on the disk that is full
        print(f"deeplearn: compiling kernels for this CPU. {message}", file=sys.stderr)
