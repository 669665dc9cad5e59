"""Where a table keeps each field of an event."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import itemgetter

from learnstream.formats.documents import json_cell
from learnstream.formats.summary import listed
from learnstream.formats.tables.cells import key
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.reading import COLUMN_FIELDS, VALUES_PREFIX

Getter = Callable[[Cells], str]


@dataclass
class Layout:
    """Starts with the user's `--column` choices, which a format's own never replace."""

    table: Table
    mapping: Mapping[str, str]
    name: str = ""
    getters: dict[str, Getter] = field(default_factory=dict)
    details: Callable[[Cells], dict[str, object]] | None = None
    """More fields, from a cell that holds several. May raise `SetAside`."""
    american: bool = False
    counts_attempts: bool = False
    """Whether attempts are numbered by their place in the file."""
    order_spans_files: bool = False
    used: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        for name, column in self.mapping.items():
            if column:
                self.getters[name] = self._use(self.table.need(column))

    def take(self, name: str, *columns: str) -> None:
        """Read a field from the first of these columns that the table has."""
        if name not in self.mapping and (place := self.table.find(*columns)) is not None:
            self.getters[name] = self._use(place)

    def take_id(self, name: str, *columns: str) -> None:
        """The same for ids that are known to be whole numbers, which pandas may save as 12.0."""
        self.take(name, *columns)
        if get := self.getters.get(name):
            self.compute(name, lambda cells: get(cells).removesuffix(".0"))

    def compute(self, name: str, getter: Getter) -> None:
        if name not in self.mapping:
            self.getters[name] = getter

    def cell(self, *columns: str) -> Getter:
        """The first of these columns that the table has; always empty if it has none."""
        place = self.table.find(*columns)
        return (lambda _cells: "") if place is None else itemgetter(place)

    def _use(self, place: int) -> Getter:
        self.used.add(place)
        return itemgetter(place)


def native(layout: Layout) -> list[str]:
    """Columns named as the fields are. Returns the columns that are left."""
    table, mapped = layout.table, set(layout.used)
    for name in COLUMN_FIELDS:
        names = ("skills", "skill") if name == "skills" else (name,)
        # `order` is too common a word to reorder a log unasked.
        if name != "order" and table.find(*names) not in mapped:
            layout.take(name, *names)
    for place, column in enumerate(table.columns):
        if key(column).startswith(VALUES_PREFIX) and place not in mapped:
            label = column.partition(".")[2].strip()
            # A header whose prefix changed case had its names changed with it.
            label = label if column.startswith("values") else label.lower()
            layout.take(VALUES_PREFIX + label, column)
    if (packed := table.find("values")) is not None and packed not in mapped:
        layout.used.add(packed)
        layout.details = lambda cells: _packed_values(cells[packed])
    unused = [name for place, name in enumerate(table.columns) if name and place not in layout.used]
    _check_enough(layout, bool(unused))
    return unused


def _packed_values(text: str) -> dict[str, object]:
    """A frame or a JSON row may hold all its values in one cell."""
    values = {name: value for name, value in json_cell(text, "values").items() if value is not None}
    return {"values": values} if values else {}


def _check_enough(layout: Layout, has_unused: bool) -> None:
    names = layout.getters.keys()
    only_profiles = not has_unused and not names & {"item", "skills", "target", "location"}
    needs: list[tuple[str, ...]] = [("student_id",)]
    if "correct" in names and "action" not in names:
        needs.append(("item", "skills"))
    elif not (only_profiles and any(name.startswith(VALUES_PREFIX) for name in names)):
        needs.append(("correct", "action", "type"))
    for choices in needs:
        if not names & set(choices):
            what = listed(choices[:2]).replace(", ", " or ")
            raise layout.table.lacks(what, f"Name it with --column {choices[0]}=COLUMN")
