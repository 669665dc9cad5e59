"""A table of text cells, found below whatever stands above its header."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import PurePath

from learnstream.formats.summary import listed, shown
from learnstream.formats.tables.cells import key
from learnstream.schemas.errors import InputError

Cells = list[str]
Grid = Callable[[], Iterator[tuple[int, Cells]]]
"""Gives all rows from the top, each with the number that its user would see."""

Block = tuple[Sequence[int], list[Cells]]
"""Some rows' numbers, and their cells: by row when raw, and by column from `Table.blocks`."""

ROWS_SEARCHED = 50
BLOCK_ROWS = 512
"""How many rows of a log are read together. More would set off the garbage collector."""


class TableError(InputError):
    """An error that already names its table."""


@dataclass
class Table:
    """A header and its rows. Iterate it, as often as needed, for each row's number and cells."""

    name: str
    columns: Cells
    grid: Grid
    header_row: int = 0
    raw_blocks: Callable[[], Iterator[Block]] | None = None
    """The grid at less cost: in blocks, with spaces not yet stripped."""

    def __post_init__(self) -> None:
        self.keys = [key(column) for column in self.columns]

    def __iter__(self) -> Iterator[tuple[int, Cells]]:
        return self._data_rows(self.grid())

    def blocks(self) -> Iterator[Block]:
        """The data rows again, some hundred at a time and by column."""
        if self.raw_blocks is None:
            rows = iter(self)
            yield from map(_by_column, iter(lambda: list(islice(rows, BLOCK_ROWS)), []))
            return
        width = len(self.columns)
        for numbers, raw in self.raw_blocks():
            if numbers[0] > self.header_row and set(map(len, raw)) == {width}:
                cells = list(map(str.strip, chain.from_iterable(raw)))
                columns = [cells[place::width] for place in range(width)]
                pairs = zip(self.columns, columns, strict=True)
                # One such column shows that no row is empty, or the header again.
                if any(name not in column and all(column) for name, column in pairs):
                    yield numbers, columns
                    continue
            if kept := list(self._data_rows(stripped(numbers, raw))):
                yield _by_column(kept)

    def _data_rows(self, rows: Iterable[tuple[int, Cells]]) -> Iterator[tuple[int, Cells]]:
        columns, width, header_row = self.columns, len(self.columns), self.header_row
        for number, cells in rows:
            if number <= header_row or not any(cells):
                continue
            # A table that was copied from a chat ends in a code fence.
            if cells[0] == "```" and not any(cells[1:]):
                continue
            if len(cells) != width:
                if any(cells[width:]):
                    raise self.error(
                        f"it has {len(cells)} cells and the header has {width}; "
                        "a cell that holds the separator needs quotes",
                        number,
                    )
                cells = (cells + [""] * width)[:width]
            # Exports that were joined end to end repeat their header.
            if cells != columns:
                yield number, cells

    @property
    def stem(self) -> str:
        """The file's name, without its folder and endings."""
        return PurePath(self.name.removesuffix(".gz")).stem

    def has(self, *names: str) -> bool:
        return all(key(name) in self.keys for name in names)

    def find(self, *names: str) -> int | None:
        """The place of the first of these names that the table has."""
        for name in names:
            places = [place for place, found in enumerate(self.keys) if found == key(name)]
            if len(places) > 1:
                places = [place for place in places if self.columns[place] == name]
                if len(places) != 1:
                    raise self.error(f"more than one column is named {shown(name)}; rename one")
            if places:
                return places[0]
        return None

    def need(self, *names: str, remedy: str = "") -> int:
        place = self.find(*names)
        if place is None:
            raise self.lacks(shown(names[0]), remedy)
        return place

    def lacks(self, what: str, remedy: str = "") -> InputError:
        cause = f"there is no column {what}; the columns are {listed(self.columns)}"
        return self.error(f"{cause}. {remedy}" if remedy else cause)

    def where(self, number: int) -> str:
        return f"{self.name}, row {number}"

    def error(self, cause: object, number: int | None = None) -> InputError:
        return TableError(f"{self.name if number is None else self.where(number)}: {cause}")


def stripped(numbers: Sequence[int], raw: list[Cells]) -> Iterator[tuple[int, Cells]]:
    """The rows of a raw block."""
    return zip(numbers, (list(map(str.strip, cells)) for cells in raw), strict=True)


def _by_column(rows: list[tuple[int, Cells]]) -> Block:
    numbers, cells = zip(*rows, strict=True)
    return numbers, list(map(list, zip(*cells, strict=True)))


def find_header(
    name: str, grid: Grid, head: Iterable[tuple[int, Cells]], expected: Collection[str]
) -> tuple[tuple[int, int], Table]:
    """The table whose header is the first row with the most expected names, and its fit."""
    keys = {key(column) for column in expected} - {""}
    best, table = (0, 0), Table(name, [], grid)
    for number, cells in islice(head, ROWS_SEARCHED):
        known = len(keys.intersection(map(key, cells)))
        fit = (known, sum(map(bool, cells)))
        # Between rows with as many known names, a later one wins only over a title or a label.
        if fit > best and (known > best[0] or best[1] <= 2):
            best, table = fit, Table(name, cells, grid, number)
    return best, table
