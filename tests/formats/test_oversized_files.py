"""Small files that would take a great deal of memory are refused before they do."""

import gzip
import tracemalloc

import pytest
import xlsxwriter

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


def test_an_event_that_is_too_large_as_a_whole_names_its_row(save):
    header = ",".join(f"values.v{n}" for n in range(70))
    with pytest.raises(InputError, match=r"row 2: the event has \d+ bytes"):
        read(save(f"student_id,action,{header}\ns,a" + f",{'x' * 1000}" * 70))
