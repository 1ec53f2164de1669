"""The cells of an Excel or OpenDocument workbook.

calamine makes room for every cell up to the last, and for any length that a damaged file declares. If the memory is not
there, it ends the whole process. So an .xlsx file is checked first, and the other kinds are read in a child process.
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
from deeplearn.data.workbook_reader import MOST_SHEET_CELLS, check_span, read_rows, unreadable

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_UNPACKED_BYTES = 2**30
BEYOND = (rb' r="(?:[A-Z]{2}|[A-Z]\d{6})', rb' r="(?:[A-Z]{3}|[A-Z]+\d{5})')  # cells beyond Z99999, and beyond ZZ9999


def workbook_sheets(data: bytes) -> list[Sheet]:
    try:
        is_xlsx = data.startswith(b"PK") and _check_archive(data)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise unreadable(error) from None
    return [Sheet(name, rows) for name, rows in (read_rows if is_xlsx else _read_apart)(data).items()]


def _check_archive(data: bytes) -> bool:
    """Whether it is an .xlsx file."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise ValueError("A workbook can unpack to 1 GiB, but this one is larger. Save the table as .csv.")
        sheets = [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/.*\.xml", name)]
        for xml in map(archive.read, sheets):
            if all(re.search(pattern, xml) for pattern in BEYOND):  # which is quicker than listing the cells
                filled = re.findall(rb' r="([A-Z]{1,4})(\d{1,10})"[^<>/]*>', xml)
                letters = max({column for column, _ in filled}, key=lambda column: (len(column), column), default=b"")
                columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
                check_span(max((int(row) for _, row in filled), default=0), columns)
        return bool(sheets)


def _read_apart(data: bytes) -> dict[str, list[list[Any]]]:
    """The child sees only the standard library and calamine, so no file of the user's can stand in for a module."""
    import python_calamine

    command = [sys.executable, "-P", "-S", workbook_reader.__file__, str(Path(python_calamine.__file__).parents[1])]
    environment = os.environ | {"PYTHONPATH": "", "RUST_BACKTRACE": "0"}  # out of memory, a backtrace would hang
    finished = subprocess.run(command, input=data, capture_output=True, env=environment)
    if finished.returncode:
        raise unreadable(f"it is damaged, or a stray cell makes a sheet span over {MOST_SHEET_CELLS:,} cells")
    if isinstance(answer := pickle.loads(finished.stdout), str):
        raise ValueError(answer)
    return answer
