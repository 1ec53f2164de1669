"""The cells of an Excel or OpenDocument workbook.

calamine allocates every cell up to the last, and any length that a damaged file declares. If it runs out of memory, it
aborts the whole process. So an .xlsx file is checked first, and the other kinds are read in a child process.
"""

import io
import os
import pickle
import re
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Any

from deeplearn.data import workbook_reader
from deeplearn.data.table_cells import Sheet
from deeplearn.data.workbook_reader import MAX_SHEET_CELLS, check_span, read_rows, unreadable

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_UNPACKED_BYTES = 2**30


def workbook_sheets(data: bytes) -> list[Sheet]:
    try:
        is_xlsx = data.startswith(b"PK") and _check_archive(data)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise unreadable(error) from None
    return [Sheet(name, rows) for name, rows in (read_rows if is_xlsx else _read_in_child_process)(data).items()]


def _check_archive(data: bytes) -> bool:
    """Check the size of a zipped workbook and of its sheets, and return whether it is an .xlsx file."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError("A workbook can unpack to 1 GiB, but this one is larger. Save the table as .csv.")
        sheets = [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/.*\.xml", name)]
        for xml in map(archive.read, sheets):
            filled = re.findall(rb' r="([A-Z]{1,4})(\d{1,10})"[^<>/]*>', xml)  # the column and row of each filled cell
            letters = max({column for column, _ in filled}, key=lambda column: (len(column), column), default=b"")
            columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
            check_span(max((int(row) for _, row in filled), default=0), columns)
        return bool(sheets)


def _read_in_child_process(data: bytes) -> dict[str, list[list[Any]]]:
    """The child sees only the standard library and calamine, so that no file of the user's can shadow a module."""
    import python_calamine

    command = [sys.executable, "-P", "-S", workbook_reader.__file__, str(Path(python_calamine.__file__).parents[1])]
    environment = os.environ | {"PYTHONPATH": "", "RUST_BACKTRACE": "0"}  # out of memory, a backtrace would hang
    finished = subprocess.run(command, input=data, capture_output=True, env=environment)
    if finished.returncode:
        raise unreadable(f"it is damaged, or a stray cell makes a sheet span over {MAX_SHEET_CELLS:,} cells")
    if isinstance(answer := pickle.loads(finished.stdout), str):
        raise ValueError(answer)
    return answer
