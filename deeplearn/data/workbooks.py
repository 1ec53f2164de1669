"""The cells of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib

from deeplearn.data.table_cells import Sheet

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_SHEET_CELLS = 10_000_000  # from A1 to the last row and column that hold anything
MOST_UNPACKED_BYTES = 2**30


def workbook_sheets(data: bytes) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        _check_size(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        return [Sheet(sheet.name, sheet.to_python(skip_empty_area=False)) for sheet in sheets]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"It cannot be read as a workbook ({error}). Save it again, as .xlsx or .csv.") from None


def _check_size(workbook: bytes) -> None:
    """One stray cell in a far corner would make the reader fill gigabytes with the empty ones before it."""
    if not workbook.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise ValueError("A workbook can unpack to 1 GiB, but this one is larger. Save the table as .csv.")
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            filled = re.findall(rb'<c r="([A-Z]{1,4})(\d{1,10})"[^<>/]*>', archive.read(name))
            last_row = max((int(row) for _, row in filled), default=0)
            letters = max({column for column, _ in filled}, key=lambda column: (len(column), column), default=b"")
            columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
            if last_row * columns > MOST_SHEET_CELLS:
                raise ValueError(
                    f"A sheet can span {MOST_SHEET_CELLS:,} cells, but one reaches row {last_row} and column "
                    f"{letters.decode()}. Clear any stray cell there, or save the table as .csv."
                )
