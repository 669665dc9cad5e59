"""A check of a workbook before it is opened, since its reader fills in every empty cell."""

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from learnstream.formats.files import File, check_growth
from learnstream.formats.tables.workbook_cells import (
    Reach,
    ods_reaches,
    xls_reaches,
    xlsb_reach,
    xlsx_reach,
)
from learnstream.schemas.errors import InputError

# A sheet may span this many cells, or more if one in twenty is filled.
_FREE_CELLS, _CELLS_FOR_EACH_FILLED = 2_000_000, 20


def check_workbook(file: File, content: bytes) -> None:
    """Refuse a workbook that would take far more memory than its contents need."""
    reaches: list[Reach] = []
    if content.startswith(b"PK"):
        check_growth(file.name, len(content), _unpacked_size(content))
    # A damaged workbook is left to the reader, which says what is wrong with it.
    with suppress(BadZipFile, zlib.error, ExpatError, OSError, ValueError):
        reaches += _zipped(file, content) if content.startswith(b"PK") else _compound(content)
    for reach in reaches:
        allowed = max(_FREE_CELLS, reach.filled * _CELLS_FOR_EACH_FILLED)
        if reach.lowest[0] * reach.widest[0] > allowed:
            cells = (reach.lowest, reach.widest[::-1])
            far = dict.fromkeys(f"{_letters(column)}{row}" for row, column in cells)
            raise InputError(
                f"{file.name}: a sheet has only {reach.filled:,} filled cells, yet reaches as far "
                f"as {' and '.join(far)}; clear the stray cell"
            )


def _unpacked_size(content: bytes) -> int:
    with suppress(BadZipFile), ZipFile(io.BytesIO(content)) as book:
        return sum(part.file_size for part in book.infolist())
    return 0


def _zipped(file: File, content: bytes) -> Iterator[Reach]:
    with ZipFile(io.BytesIO(content)) as book:
        unread = _other_sheets(book, file.sheet) if file.sheet else ()
        for part in book.namelist():
            with book.open(part) as stream:
                if part == "content.xml":
                    yield from ods_reaches(stream)
                elif part.endswith(".xml") and not part.endswith(unread):
                    yield xlsx_reach(stream)
                elif part.endswith(".bin") and part.rpartition("/")[0] == "xl/worksheets":
                    yield xlsb_reach(io.BytesIO(stream.read()))


def _compound(content: bytes) -> Iterator[Reach]:
    from olefile import OleFileIO

    with OleFileIO(io.BytesIO(content)) as book:
        for name in filter(book.exists, ("Workbook", "Book")):
            yield from xls_reaches(book.openstream(name).read())


def _other_sheets(book: ZipFile, name: str) -> tuple[str, ...]:
    try:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ElementTree.ParseError):
        return ()
    others = {part for one in sheets if one.get("name") != name for part in one.attrib.values()}
    return tuple(link.attrib["Target"].lstrip("/") for link in links if link.get("Id") in others)


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""
