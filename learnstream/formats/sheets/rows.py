"""A small table of named columns, saved in any way that logs may be."""

from collections.abc import Sequence
from typing import NamedTuple

from learnstream.formats.marks import is_missing
from learnstream.formats.sources import Source, open_table
from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import TOTALS, row_label
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.errors import InputError


class Row(NamedTuple):
    """One row, read by column name."""

    table: Table
    line: int
    cells: Cells
    numbers: Numbers

    @property
    def where(self) -> str:
        """The file and the row, to begin a message with."""
        return self.table.where(self.line)

    def text(self, column: str) -> str:
        """Empty where the table has no such column."""
        place = self.table.find(column)
        return "" if place is None else self.cells[place]

    def number(self, column: str, default: float | None = None) -> float:
        """`default` stands for an empty cell or a missing column; without one they are errors."""
        text = self.text(column)
        try:
            number = default if is_missing(text) else self.numbers.number(text)
            if number is None:
                raise InputError(f"{column}: {shown(text)} is not a number")
        except InputError as error:
            raise self.table.error(error, self.line) from None
        return number


def read_rows(source: Source, needed: Sequence[str], encoding: str = "utf-8") -> list[Row]:
    """All rows, or an `InputError` that lists the columns if a needed one is missing."""
    table = open_table(source, needed, encoding)
    places = [table.need(name) for name in needed]
    return rows_of(table, places)


def rows_of(table: Table, places: Sequence[int]) -> list[Row]:
    """All rows but a last one of sums. The columns at these places may hold numbers."""
    rows = list(table)
    numbers = Numbers(lambda: (cells[place] for _, cells in rows for place in places))

    def is_sum(place: int) -> bool:
        *above, last = (numbers.number(cells[place]) for _, cells in rows)
        return last is not None and abs(last - sum(filter(None, above))) < 0.01

    if rows and row_label("", rows[-1][1]) in TOTALS:
        _, *filled = (place for place, text in enumerate(rows[-1][1]) if text)
        if not filled or ({*filled} & {*places} and all(map(is_sum, filled))):
            rows.pop()
    return [Row(table, line, cells, numbers) for line, cells in rows]
