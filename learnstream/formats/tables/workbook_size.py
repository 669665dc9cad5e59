"""A check of an xlsx file before it is opened, since its reader fills in every empty cell."""

import io
import re
import zlib
from contextlib import suppress
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from learnstream.formats.files import File, check_growth
from learnstream.schemas.errors import InputError

_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)(\d{1,12})["'][^<>]*(?<!/)>"""
)
_BLOCK = 1024 * 1024
# A sheet may span this many cells, or more if one in twenty is filled.
_FREE_CELLS, _CELLS_FOR_EACH_FILLED = 2_000_000, 20


def check_workbook(file: File, content: bytes) -> None:
    """Refuse a workbook that would take far more memory than its contents need."""
    # What is no zip at all is left to the reader, which knows older workbooks too.
    with suppress(BadZipFile, zlib.error), ZipFile(io.BytesIO(content)) as book:
        check_growth(file.name, len(content), sum(part.file_size for part in book.infolist()))
        unread = _other_sheets(book, file.sheet) if file.sheet else ()
        for part in book.namelist():
            if part.endswith(".xml") and not part.endswith(unread):
                _check_sheet(file, book, part)


def _other_sheets(book: ZipFile, name: str) -> tuple[str, ...]:
    try:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ElementTree.ParseError):
        return ()
    others = {part for one in sheets if one.get("name") != name for part in one.attrib.values()}
    return tuple(link.attrib["Target"].lstrip("/") for link in links if link.get("Id") in others)


def _check_sheet(file: File, book: ZipFile, part: str) -> None:
    filled, lowest, widest, rest = 0, (0, b""), (0, b"", b""), b""
    with book.open(part) as stream:
        while block := stream.read(_BLOCK):
            whole, end, rest = (rest[-_BLOCK:] + block).rpartition(b">")
            if cells := _FILLED_CELL.findall(whole + end):
                filled += len(cells)
                lowest = max(lowest, *((int(row), column) for column, row in cells))
                widest = max(widest, *((len(column), column, row) for column, row in cells))
    width = sum(26**at * (letter - 64) for at, letter in enumerate(reversed(widest[1].upper())))
    if lowest[0] * width > max(_FREE_CELLS, filled * _CELLS_FOR_EACH_FILLED):
        far = dict.fromkeys((b"%b%d" % lowest[::-1], widest[1] + widest[2]))
        raise InputError(
            f"{file.name}: a sheet has only {filled:,} filled cells, yet reaches as far as "
            f"{b' and '.join(far).decode()}; clear the stray cell"
        )
