"""CSV and TSV, with any usual separator."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, islice, starmap

from learnstream.formats.files import LONGEST_LINE, File
from learnstream.formats.tables.cells import plain
from learnstream.formats.tables.table import (
    BLOCK_ROWS,
    ROWS_SEARCHED,
    Block,
    Cells,
    Table,
    TableError,
    find_header,
    stripped,
)
from learnstream.schemas.errors import option

_SEPARATORS = ",;\t|"
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_HEAD_CHARACTERS = 512 * 1024

# Game logs keep whole JSON documents in a cell, beyond the module's own limit.
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


def delimited_table(file: File, expected: Collection[str]) -> Table:
    """Take the separator under which a header fits best."""
    head, room = [], _HEAD_CHARACTERS
    for line in islice(file.lines(plain), 2 * ROWS_SEARCHED):
        head.append(line[:room])
        if (room := room - len(line)) <= 0:
            break
    tables = {
        separator: find_header(
            file.name, partial(_rows, file, separator), _head_rows(head, separator), expected
        )
        for separator in _SEPARATORS
    }
    separator = max(tables, key=lambda separator: tables[separator][0])
    table = tables[separator][1]
    if any("\0" in column for column in table.columns):
        raise table.error(f"this is not a table, or it needs {option('encoding', 'utf-16')}")
    if separator == "\t" and table.has("Anon Student Id"):
        table.grid = partial(_datashop_rows, file)
    else:
        table.raw_blocks = partial(_blocks, file, separator)
    return table


def _head_rows(head: list[str], separator: str) -> Iterator[tuple[int, Cells]]:
    with suppress(TableError):
        for block in _parse("", head, separator, strict=False):
            yield from stripped(*block)


def _rows(file: File, separator: str) -> Iterator[tuple[int, Cells]]:
    return chain.from_iterable(starmap(stripped, _blocks(file, separator)))


def _blocks(file: File, separator: str) -> Iterator[Block]:
    return _parse(file.name, file.lines(plain), separator, strict=True)


def _parse(name: str, lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[Block]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    while True:
        first, rows, fault = reader.line_num + 1, list[Cells](), None
        try:
            rows.extend(islice(reader, BLOCK_ROWS))
        except csv.Error as error:
            fault = f"a quoted cell is not closed properly ({error})"
        numbers: Sequence[int] = range(first, reader.line_num + 2)
        if fault or len(numbers) != len(rows) + 1:
            heights = ("".join(cells).count("\n") + 1 for cells in rows)
            numbers = list(accumulate(heights, initial=first))
        if rows:
            yield numbers[:-1], rows
        if fault:
            raise TableError(f"{name}, row {numbers[-1]}: {fault}")
        if not rows:
            return


def _datashop_rows(file: File) -> Iterator[tuple[int, Cells]]:
    """DataShop quotes nothing, so a quote that a student typed must not swallow the next rows."""
    for number, line in enumerate(file.lines(plain), 1):
        cells = list(map(str.strip, line.split("\t")))
        yield number, [_unquoted(cell) for cell in cells] if '"' in line else cells


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell
