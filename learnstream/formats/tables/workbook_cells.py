"""Where the filled cells of a sheet stand, in each kind of workbook, without building the sheet."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO
from xml.parsers import expat

_BLOCK = 1024 * 1024
_XLSX_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,12})(\d{1,12})["'][^<>]*(?<!/)>"""
)
_XLSB_ROW, _XLSB_CELLS = 0, range(2, 12)
_XLS_SHEET, _XLS_RUN_OF_NUMBERS, _XLS_PASSWORD = 0x809, 0xBD, 0x2F
_XLS_CELLS = frozenset({0x6, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E})
_ODS_CELLS = ("table:table-cell", "table:covered-table-cell")


@dataclass
class Reach:
    """A sheet's number of filled cells, and its farthest ones. Rows and columns count from 1."""

    filled: int = 0
    lowest: tuple[int, int] = (0, 0)
    """Row and column."""
    widest: tuple[int, int] = (0, 0)
    """Column and row."""

    def add(self, row: int, column: int, cells: int = 1) -> None:
        self.filled += cells
        self.lowest, self.widest = max(self.lowest, (row, column)), max(self.widest, (column, row))


def xlsx_reach(sheet: IO[bytes]) -> Reach:
    reach, rest = Reach(), b""
    while block := sheet.read(_BLOCK):
        whole, end, rest = (rest[-_BLOCK:] + block).rpartition(b">")
        if cells := _XLSX_CELL.findall(whole + end):
            reach.filled += len(cells)
            lowest = max(cells, key=lambda cell: int(cell[1]))
            widest = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
            for letters, row in (lowest, widest):
                places = enumerate(reversed(letters.upper()))
                reach.add(int(row), sum(26**at * (letter - 64) for at, letter in places), 0)
    return reach


def xlsb_reach(sheet: IO[bytes]) -> Reach:
    """Each record is a kind, a size and a body. A row's or a cell's body begins with its place."""
    reach, row = Reach(), 0
    while (kind := _xlsb_number(sheet)) is not None:
        place = int.from_bytes(sheet.read(_xlsb_number(sheet) or 0)[:4], "little") + 1
        if kind == _XLSB_ROW:
            row = place
        elif kind in _XLSB_CELLS:
            reach.add(row, place)
    return reach


def _xlsb_number(sheet: IO[bytes]) -> int | None:
    """Seven bits to a byte, the lowest first; None at the end."""
    number = 0
    for shift in range(0, 28, 7):
        if not (byte := sheet.read(1)):
            return None
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            break
    return number


def xls_reaches(book: bytes) -> Iterator[Reach]:
    """Of each sheet. A record is a kind, a size and a body; a cell's begins with row and column."""
    reach, at = Reach(), 0
    while at + 8 <= len(book):
        kind, size, row, column = struct.unpack_from("<4H", book, at)
        at += 4 + size
        if kind == _XLS_PASSWORD:  # What follows is encrypted.
            return
        if kind == _XLS_SHEET:
            yield reach
            reach = Reach()
        elif kind in _XLS_CELLS:
            reach.add(row + 1, column + 1)
        elif kind == _XLS_RUN_OF_NUMBERS:
            cells = (size - 6) // 6
            reach.add(row + 1, column + cells, cells)
    yield reach


def ods_reaches(content: IO[bytes]) -> list[Reach]:
    """Of each sheet. A repeated cell counts once, since a few bytes can stand for any number."""
    reaches, row, column = [Reach()], 0, 0

    def begin(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        if tag in _ODS_CELLS:
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes or "table:formula" in attributes:
                reaches[-1].add(row, column)
        elif tag == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag == "table:table":
            row = 0
            reaches.append(Reach())

    parser = expat.ParserCreate()
    parser.StartElementHandler = begin
    parser.ParseFile(content)
    return reaches
