"""A table of text cells, found below whatever stands above its header."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath

from learnstream.formats.summary import listed, shown
from learnstream.formats.tables.cells import key
from learnstream.schemas.errors import InputError

Cells = list[str]
Grid = Callable[[], Iterator[tuple[int, Cells]]]
"""Gives all rows from the top, each with the number that its user would see."""

ROWS_SEARCHED = 50
BLOCK_ROWS = 1024
"""How many rows of a log are read together."""


class TableError(InputError):
    """An error that already names its table."""


@dataclass
class Table:
    """Iterate it, as often as needed, for each data row's number and cells."""

    name: str
    columns: Cells
    grid: Grid
    header_row: int = 0

    def __post_init__(self) -> None:
        self.keys = [key(column) for column in self.columns]

    def __iter__(self) -> Iterator[tuple[int, Cells]]:
        columns, width, header_row = self.columns, len(self.columns), self.header_row
        for number, cells in self.grid():
            if number <= header_row or not any(cells):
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
