"""Where a table keeps each field of an event."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from learnstream.formats.summary import Summary
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.reading import ReadSettings

Getter = Callable[[Cells], str]


@dataclass
class Layout:
    """A getter for each field. It starts with the user's `--column` choices, which always win."""

    table: Table
    mapping: Mapping[str, str]
    settings: ReadSettings
    summary: Summary
    name: str = ""
    getters: dict[str, Getter] = field(default_factory=dict)
    set_aside: Getter | None = None
    """Why a row is not to be read, or nothing."""
    american: bool = False
    skill_separator: str | None = None
    """Given where the producer's way to list skills is known."""
    follows_hints: bool = True
    """Whether the answer after a hint is still to be made a later attempt."""
    counts_attempts: bool = False
    """Whether attempts are numbered by their place in the file."""
    leaves_attempts_open: bool = False
    """Whether an answer with no stated attempt may be a retry."""
    order_spans_files: bool = False
    used: set[int] = field(default_factory=set)
    places: dict[Getter, int] = field(default_factory=dict)
    """The column of each getter that only picks one."""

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

    def unfold(
        self, fields: Sequence[str], events: Callable[[], Iterable[tuple[int, Cells, Cells]]]
    ) -> None:
        """For a table with several events in a row.

        `events` gives each one's row number, that row's cells, and its own cell for each field.
        """
        table = self.table

        def grid() -> Iterator[tuple[int, Cells]]:
            return ((number, cells + own) for number, cells, own in events())

        self.table = Table(table.name, table.columns + [""] * len(fields), grid)
        for place, name in enumerate(fields, len(table.columns)):
            self.compute(name, self._use(place))

    def _use(self, place: int) -> Getter:
        self.used.add(place)
        self.places[getter := itemgetter(place)] = place
        return getter
