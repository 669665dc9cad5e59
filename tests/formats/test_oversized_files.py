"""Small files that would take a great deal of memory are refused before they do."""

import gzip
import struct
import tracemalloc
from itertools import groupby
from operator import itemgetter
from zipfile import ZipFile

import pytest
import xlsxwriter
import xlwt

from learnstream.schemas.errors import InputError
from tests.formats.samples import read

MEGABYTE = 1024 * 1024
HEADER = ["student_id", "item", "correct"]


@pytest.mark.parametrize(
    ("start", "filling", "cause"),
    [
        (b"", b"x", "line 1: it is longer than 16 MB"),
        (b"student_id,action\ns,a\n", b",", "line 3: it is longer than 16 MB"),
        (b'{"type":"', b"x", "unpacks to over 300 times"),
        (b'[\n{"type":"action"},\n', b" \n", "unpacks to over 300 times"),
        (b"PAR1", b"x", "unpacks to over 300 times"),
    ],
)
def test_a_gzip_file_of_a_gigabyte_is_refused_in_little_memory(save, start, filling, cause):
    path = save(gzip.compress(start) + gzip.compress(filling * (MEGABYTE // len(filling))) * 1024)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 40 * MEGABYTE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stray", ["Z104857", "XFD9000"])
def test_a_stray_cell_is_named_and_spares_the_other_sheets(tmp_path, stray):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", {"constant_memory": True}) as book:
        for name in ("Sound", "Stray"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, HEADER)
            sheet.write_row(1, 0, ["s", "p", 1])
            sheet.write_blank("XFD5000", None, book.add_format({"bold": True}))
        sheet.write(stray, "x")
    with pytest.raises(InputError, match=f"only 7 filled cells, yet reaches as far as {stray};"):
        read(path)
    assert len(read(f"{path}#Sound")) == 1


def save_xls(path, cells):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Log")
    for (row, column), text in cells.items():
        sheet.write(row, column, text)
    sheet.write(60_000, 200, None, xlwt.easyxf("font: bold on"))
    book.save(path)


def save_ods(path, cells):
    def skipped(tag, what, count, inner=""):
        repeated = f'<table:{tag} table:number-{what}-repeated="{count}">{inner}</table:{tag}>'
        return repeated if count else ""

    xml, last_row = "", -1
    for row, own in groupby(cells, key=itemgetter(0)):
        xml += skipped("table-row", "rows", row - last_row - 1, "<table:table-cell/>")
        xml, last_row, last_column = f"{xml}<table:table-row>", row, -1
        for _, column in own:
            xml += skipped("table-cell", "columns", column - last_column - 1)
            text, last_column = f"<text:p>{cells[row, column]}</text:p>", column
            xml += f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        xml += skipped("table-cell", "columns", 16_000) + "</table:table-row>"
    # LibreOffice pads a formatted sheet to its very end.
    xml += skipped("table-row", "rows", 900_000, skipped("table-cell", "columns", 16_000))
    with ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<x><table:table table:name="Log">{xml}</table:table></x>')


def save_xlsb(path, cells):
    def record(kind, body=b""):
        return bytes([kind] if kind < 128 else [kind % 128 + 128, kind // 128]) + bytes(
            [len(body), *body]
        )

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = record(148, struct.pack("<4I", 0, 1, 0, 2)) + record(145)
    for (row, column), text in cells.items():
        sheet += record(0, struct.pack("<I13x", row))
        sheet += record(6, struct.pack("<I4x", column) + wide(text))
    link = '<Relationship Id="r1" Target="worksheets/sheet1.bin"/>'
    root = (
        '<Relationship Target="xl/workbook.bin" Type="http://schemas.openxmlformats.org/'
        'officeDocument/2006/relationships/officeDocument"/>'
    )
    listed = record(156, struct.pack("<2I", 0, 1) + wide("r1") + wide("Log"))
    with ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book.writestr("xl/workbook.bin", listed + record(144) + record(132))
        book.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{link}</Relationships>")
        book.writestr("xl/worksheets/sheet1.bin", sheet + record(146))


@pytest.mark.parametrize("save_book", [save_xls, save_ods, save_xlsb])
def test_a_stray_far_cell_is_refused_in_every_kind_of_workbook(tmp_path, save_book):
    rows = enumerate([HEADER, ["s", "p", "1"]])
    cells = {(row, column): text for row, texts in rows for column, text in enumerate(texts)}
    save_book(path := tmp_path / "book", cells)
    assert [answer.item for answer in read(path)] == ["p"]
    save_book(path, cells | {(65_535, 255): "x"})
    with pytest.raises(InputError, match="only 7 filled cells, yet reaches as far as IV65536;"):
        read(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a workbook"):
        read(path)


def test_an_event_that_is_too_large_as_a_whole_names_its_row(save):
    header = ",".join(f"values.v{n}" for n in range(70))
    with pytest.raises(InputError, match=r"row 2: the event has \d+ bytes"):
        read(save(f"student_id,action,{header}\ns,a" + f",{'x' * 1000}" * 70))
