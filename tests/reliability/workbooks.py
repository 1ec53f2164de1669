"""One small table in each kind of workbook. `far` is the row and the column, from 0, of one more cell."""

import io
import struct
import zipfile

import pytest

ROWS = [("size", "class"), (1.5, "a"), (2.0, "b")]
OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def cells(far):
    return [(i, j, value) for i, row in enumerate(ROWS) for j, value in enumerate(row)] + [(*far, 7.0)] * bool(far)


def xlsx(far=()):
    book, file = pytest.importorskip("openpyxl").Workbook(), io.BytesIO()
    for i, j, value in cells(far):
        book.active.cell(i + 1, j + 1, value)
    book.save(file)
    return file.getvalue()


def xls(far=()):
    book, file = pytest.importorskip("xlwt").Workbook(), io.BytesIO()
    sheet = book.add_sheet("table")
    for cell in cells(far):
        sheet.write(*cell)
    book.save(file)
    return file.getvalue()


def xlsb(far=()):
    def record(kind, body=b""):
        return (bytes([kind]) if kind < 128 else bytes([kind % 128 + 128, kind // 128])) + bytes([len(body)]) + body

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    body = b""
    for i, j, value in cells(far):
        body += record(0, struct.pack("<I13x", i))
        place = struct.pack("<II", j, 0)
        body += (
            record(6, place + text(value)) if isinstance(value, str) else record(5, place + struct.pack("<d", value))
        )
    sheet = record(129) + record(148, struct.pack("<4I", 0, 2, 0, 1)) + record(145) + body + record(146) + record(130)
    sheets = record(143) + record(156, struct.pack("<II", 0, 1) + text("rId1") + text("table")) + record(144)

    def link(kind, target):
        return f'<Relationships><Relationship Id="rId1" Type="{OFFICE}/{kind}" Target="{target}"/></Relationships>'

    return zipped(
        {
            "_rels/.rels": link("officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": record(131) + sheets + record(157, bytes(26)) + record(132),
            "xl/_rels/workbook.bin.rels": link("worksheet", "worksheets/sheet1.bin"),
            "xl/worksheets/sheet1.bin": sheet,
            "xl/sharedStrings.bin": record(159, struct.pack("<II", 1, 1)) + record(19, b"\0" + text("a")) + record(160),
        }
    )


def ods(far=()):
    def cell(value):
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}><text:p>{value}</text:p></table:table-cell>"

    def gap(columns):
        return f'<table:table-cell table:number-columns-repeated="{columns}"/>'

    def row(content, repeats=1):
        return f'<table:table-row table:number-rows-repeated="{repeats}">{content}</table:table-row>'

    body = "".join(row("".join(map(cell, values)) + gap(16382)) for values in ROWS)
    if far:
        body += row(gap(16384), far[0] - len(ROWS)) + row(gap(far[1]) + cell(7.0))
    else:
        body += row(gap(16384), 2**20 - len(ROWS))  # as LibreOffice ends a sheet that has a background colour
    table = f'<office:spreadsheet><table:table table:name="table">{body}</table:table></office:spreadsheet>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content><office:body>{table}</office:body></office:document-content>",
        }
    )


WORKBOOKS = {"xlsx": xlsx, "xls": xls, "xlsb": xlsb, "ods": ods}
