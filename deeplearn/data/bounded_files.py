"""Files for readers that trust what a header says. A damaged one can make them ask for gigabytes."""

import io
import os
from typing import BinaryIO, NoReturn

SMALL_BYTES = 2**18  # a file up to this size is read at once, which is quicker than many short reads


def open_bounded(path: str | os.PathLike) -> BinaryIO:
    """A file from which no read takes more memory than the file's size."""
    raw = io.FileIO(os.path.expanduser(path))
    if os.fstat(raw.fileno()).st_size > SMALL_BYTES:
        return _LargeFile(raw)
    with raw:
        return io.BytesIO(raw.readall())


class _LargeFile(io.BufferedReader):
    def read(self, size: int | None = -1, /) -> bytes:
        """Python makes room for all that it is asked to read."""
        return super().read(min(size, os.fstat(super().fileno()).st_size) if size and size > SMALL_BYTES else size)

    def fileno(self) -> NoReturn:
        raise io.UnsupportedOperation("with a descriptor, NumPy would read past `read`")
