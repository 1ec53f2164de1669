"""Files for libraries that trust the sizes in a header. A damaged header could make them allocate gigabytes."""

import io
import os
from typing import NoReturn


class BoundedFile(io.BufferedReader):
    """A binary file whose `read` never allocates more memory than the file's size."""

    def __init__(self, path: str | os.PathLike) -> None:
        super().__init__(io.FileIO(os.path.expanduser(path)))
        self.size = os.fstat(super().fileno()).st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self.size))

    def fileno(self) -> NoReturn:
        raise io.UnsupportedOperation("with a file descriptor, NumPy would bypass `read`")
