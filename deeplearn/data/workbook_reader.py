"""Reading a workbook with calamine. Run as a program, this reads standard input and writes the rows as a pickle.

Its argument is the folder that calamine is installed in. It imports nothing of deeplearn, so that it starts at once.
"""

import contextlib
import io
import pickle
import sys

MAX_SHEET_CELLS = 10_000_000  # from A1 to the last row and column that hold anything
MAX_MEMORY = 2**30  # as a program, beside 500 bytes for each byte of the workbook


def read_rows(data: bytes) -> dict[str, list[list]]:
    """Return the rows of each sheet, from A1 on."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        book, rows = CalamineWorkbook.from_filelike(io.BytesIO(data)), {}
        for name in (sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet):
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            last_row, last_column = sheet.end or (0, 0)
            check_span(last_row + 1, last_column + 1)
            rows[name] = sheet.to_python(skip_empty_area=False)
        return rows
    except BaseException as error:
        if isinstance(error, CalamineError) or type(error).__name__ == "PanicException":  # which cannot be imported
            raise unreadable(error) from None
        raise


def check_span(rows: int, columns: int) -> None:
    if rows * columns > MAX_SHEET_CELLS:
        letters = ""
        while columns:
            columns, letter = divmod(columns - 1, 26)
            letters = chr(ord("A") + letter) + letters
        raise ValueError(
            f"A sheet can span {MAX_SHEET_CELLS:,} cells, but one reaches row {rows} and column {letters}. "
            "Clear any stray cell there, or save the table as .csv."
        )


def unreadable(cause: object) -> ValueError:
    return ValueError(f"It cannot be read as a workbook ({cause}). Save it again, as .xlsx or .csv.")


def main() -> None:
    sys.path.append(sys.argv[1])
    data = sys.stdin.buffer.read()
    with contextlib.suppress(ImportError, ValueError, OSError):  # no such limit here, or a lower one is in force
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY + 500 * len(data),) * 2)
    try:
        pickle.dump(read_rows(data), sys.stdout.buffer)
    except ValueError as error:
        pickle.dump(str(error), sys.stdout.buffer)


if __name__ == "__main__":
    main()
