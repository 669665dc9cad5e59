"""A table of events, read into the spool's rows a block at a time.

The rules for a row's cells are in `RowReader`. Here each is applied once to every distinct set of
cells, which is what makes a long log cheap.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress, repeat
from typing import Any, TypeVar
from zlib import crc32

import numpy as np
from msgspec.structs import replace

from learnstream.formats.event_rows import Rows, by_student, joined
from learnstream.formats.ids import NO_TIME
from learnstream.formats.layouts.producers import lay_out
from learnstream.formats.order import runs_newest_first, settle_repeated_hours
from learnstream.formats.spool import NO_VALUES, Spool, Values, What, Who
from learnstream.formats.summary import SetAside, Summary
from learnstream.formats.tables.cells import NO_ID, SUMMARY_ROWS, row_label
from learnstream.formats.tables.dates import Twice
from learnstream.formats.tables.row_reader import RowReader, check_size
from learnstream.formats.tables.table import Cells, Table, TableError
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.reading import ReadSettings

_REMEMBERED = 1 << 17
_MAYBE_TOTALS = NO_ID | {case(w) for w in SUMMARY_ROWS for case in (str, str.title, str.upper)}
_NOT_OLDEST_FIRST = (
    "this attempt or hint is earlier than the one above it, and the table does not number "
    "attempts; sort the rows oldest first"
)

Columns = dict[str, list[str]]
"""A block's cells, by the field that they give."""
_Read = TypeVar("_Read")


class _Memo(dict[str, _Read]):
    """Reads each distinct set of cells once. As one text, they are quicker to look up."""

    def __init__(self, fields: Sequence[str], read: Callable[[Cells], _Read]) -> None:
        self._fields, self._read = fields, read

    def of(self, columns: Columns) -> Iterator[_Read]:
        rows = zip(*(columns[name] for name in self._fields), strict=True)
        return map(self.__getitem__, map("\0".join, rows))

    def __missing__(self, key: str) -> _Read:
        if len(cells := key.split("\0")) != len(self._fields):
            raise InputError("a cell holds a NUL character, so the file may be damaged")
        if len(self) >= _REMEMBERED:
            self.clear()
        found = self[key] = self._read(cells)
        return found


class TableLog:
    """One table of events, in whichever layout its header shows."""

    def __init__(
        self,
        table: Table,
        mapping: Mapping[str, str],
        settings: ReadSettings,
        spool: Spool,
        summary: Summary,
    ) -> None:
        layout = self._layout = lay_out(table, mapping, settings, summary)
        summary.sources.append(f"{table.name} ({layout.name})" if layout.name else table.name)
        self.order_spans_files = layout.order_spans_files
        self._table, self._spool, self._summary = layout.table, spool, summary
        self._reader = reader = RowReader(layout, settings, summary)
        self._whos = _Memo(reader.owner_fields, lambda cells: spool.who(*reader.owner(cells)))
        self._values = _Memo(reader.value_fields, lambda cells: spool.values(reader.values(cells)))
        self._whats = _Memo([*reader.content_fields, "has values"], self._what)
        self._second_times: dict[int, int] = {}
        self._rows_read = 0
        self.backwards = False
        # Each student's last hint, or wrong answer after one: item, time, attempt, stated one.
        self._hinted: dict[int, tuple[str, int, int, int]] = {}
        self._hints: set[int] = set()

    @property
    def has_clock(self) -> bool:
        """Whether the times that were read are more than days."""
        return self._reader.dates.has_clock

    def rows(self) -> Rows:
        """The table's events, oldest first if it runs the other way."""
        blocks = []
        for numbers, cells in self._table.blocks():
            blocks.append(self._read_block(*self._fields(numbers, cells)))
            self._rows_read += len(blocks[-1])
        rows = joined(blocks)
        self._reader.check_scores()
        clear = np.delete(rows, list(self._second_times)) if self._second_times else rows
        backwards = self.backwards = runs_newest_first(clear)
        if self._hints or self._layout.counts_attempts:
            self._check_oldest_first(rows, backwards)
        second_times = self._second_times
        if backwards:
            rows, last = rows[::-1], len(rows) - 1
            second_times = {last - index: time for index, time in second_times.items()}
        if (doubtful := settle_repeated_hours(rows, second_times)) is not None:
            raise self._table.error(
                "the clocks showed this time twice that night, and the order of the rows does not "
                f"say which is meant; give {option('repeated_hour', 'first')} or second",
                rows["number"][doubtful],
            )
        return rows

    def _fields(self, numbers: Sequence[int], cells: list[Cells]) -> tuple[Sequence[int], Columns]:
        layout = self._layout
        if layout.set_aside:
            reasons = self._each(numbers, map(layout.set_aside, _by_row(cells)))
            if any(reasons):
                numbers, *cells = self._without(reasons, numbers, *cells)
        rows = [] if layout.places.keys() >= set(layout.getters.values()) else list(_by_row(cells))
        columns = {
            name: cells[layout.places[get]]
            if get in layout.places
            else self._each(numbers, map(get, rows))
            for name, get in layout.getters.items()
        }
        if not _MAYBE_TOTALS.isdisjoint(columns["student_id"]):
            numbers, *kept = self._without(_totals(columns, cells), numbers, *columns.values())
            columns = dict(zip(columns, kept, strict=True))
        return numbers, columns

    def _read_block(self, numbers: Sequence[int], columns: Columns) -> Rows:
        whos, values = self._each(numbers, self._whos.of(columns)), [NO_VALUES] * len(numbers)
        if self._reader.value_fields:
            values = self._each(numbers, self._values.of(columns))
        columns["has values"] = ["" if one is NO_VALUES else "1" for one in values]
        read = self._each(numbers, self._whats.of(columns))
        if str in set(map(type, read)):
            reasons = [one if isinstance(one, str) else "" for one in read]
            numbers, whos, values, read, *kept = self._without(
                reasons, numbers, whos, values, read, *columns.values()
            )
            columns = dict(zip(columns, kept, strict=True))
        return self._rows(numbers, columns, whos, read, values)  # type: ignore[arg-type]

    def _rows(
        self,
        numbers: Sequence[int],
        columns: Columns,
        whos: list[Who],
        whats: list[What],
        values: list[Values],
    ) -> Rows:
        times, orders = self._times(numbers, columns)
        if self._reader.met_hint and self._layout.follows_hints:
            self._follow_hints(numbers, columns, whos, whats, times)
        if self._reader.value_fields:
            pairs = zip(whats, values, strict=True)
            values = [one if hasattr(what.event, "values") else NO_VALUES for what, one in pairs]
        given = columns.get("event_id")
        given = given and self._each(numbers, map(self._reader.event_id, given))
        rows = self._spool.rows(numbers, (whos, whats, values), times, orders, given)
        if "occasion" in columns:
            rows["occasion"] = [crc32(text.encode()) & 0xFFFF for text in columns["occasion"]]
        if self._reader.met_long:
            self._each(numbers, map(check_size, self._spool.events(rows)))
        return rows

    def _times(
        self, numbers: Sequence[int], columns: Columns
    ) -> tuple[list[int], list[float] | None]:
        """Each row's time, and its place in the order if a column gives one."""
        dates, texts = self._reader.dates, columns.get("order")
        orders = self._each(numbers, map(self._reader.order, texts)) if texts else None
        if "timestamp" not in columns:
            return [NO_TIME] * len(numbers), orders
        if "time_zone" not in columns and (quick := dates.all_iso(columns["timestamp"])):
            return quick, orders
        zones = columns.get("time_zone", repeat(""))
        times: list[Any] = self._each(numbers, map(dates.microseconds, columns["timestamp"], zones))
        if dates.only_count:
            counts = [time if isinstance(time, float) else math.nan for time in times]
            pairs = zip(orders or counts, counts, strict=True)
            return [NO_TIME] * len(numbers), [b if math.isnan(a) else a for a, b in pairs]
        for index, time in enumerate(times if dates.met_repeated_hour else ()):
            if isinstance(time, Twice):
                self._second_times[self._rows_read + index], times[index] = time.second, int(time)
        return times, orders

    def _what(self, cells: Cells) -> What | str:
        """The row's content, or the reason to set it aside."""
        try:
            return self._spool.what(self._reader.content(cells[:-1], has_values=bool(cells[-1])))
        except SetAside as reason:
            return str(reason)

    def _follow_hints(
        self,
        numbers: Sequence[int],
        columns: Columns,
        whos: list[Who],
        whats: list[What],
        times: list[int],
    ) -> None:
        """What directly follows a hint on the same item is a later attempt, until it is right."""
        for at, (mark, who, time) in enumerate(zip(columns["correct"], whos, times, strict=True)):
            if (answer := whats[at].event).type != "response" or answer.attempt is None:
                continue
            item, since, attempts, said = self._hinted.pop(who.student, ("", NO_TIME, 0, 0))
            follows, attempt = item == answer.item and not 0 <= time < since, answer.attempt
            # Where the table counts attempts itself, its 1 stands.
            if follows and attempt == 1 and not (said > 1 and columns["attempt"][at]):
                attempt = attempts + 1
                whats[at] = self._spool.what(replace(answer, attempt=attempt))
            hint = mark.casefold() == "hint"
            if answer.item and (hint or (follows and not answer.correct)):
                self._hinted[who.student] = (answer.item, time, attempt, answer.attempt)
            if (hint or follows) and "attempt" not in self._layout.getters:
                self._hints.add(numbers[at])

    def _check_oldest_first(self, rows: Rows, backwards: bool) -> None:
        """Attempts are counted down the file, so a retry above its hint would pass for a first."""
        events = [what.event for what in self._spool.whats]
        names = [getattr(event, "item", None) for event in events]
        rows = rows[np.array([name is not None for name in names], bool)[rows["what"]]]
        indexes, starts = by_student(rows["student"])
        rows = rows[indexes]
        items = np.array([hash(name) for name in names])[rows["what"]]
        retries = np.array([getattr(event, "attempt", 1) != 1 for event in events])[rows["what"]]
        times, orders = np.diff(rows["time"]), np.diff(rows["order"])
        earlier = (times < 0) & (rows["time"][1:] >= 0)
        earlier |= (times == 0) & ((orders < 0) | (backwards & ~(orders > 0)))
        counted = retries | np.isin(rows["number"], list(self._hints))
        if (wrong := earlier & (np.diff(items) == 0) & (counted & ~starts)[1:]).any():
            raise self._table.error(_NOT_OLDEST_FIRST, rows["number"][1:][wrong].min())

    def _each(self, numbers: Sequence[int], results: Iterable[_Read]) -> list[_Read]:
        """A result for each row, or an error that names the row."""
        found: list[_Read] = []
        try:
            found.extend(results)
        except TableError:
            raise
        except InputError as error:
            raise self._table.error(error, numbers[len(found)]) from None
        return found

    def _without(self, reasons: Sequence[str], *columns: Sequence[Any]) -> list[list[Any]]:
        """The columns, less the rows that have a reason to be set aside."""
        self._summary.set_aside.update(filter(None, reasons))
        kept = [not reason for reason in reasons]
        return [list(compress(column, kept)) for column in columns]


def _by_row(columns: list[Cells]) -> Iterator[Cells]:
    return map(list, zip(*columns, strict=True))


def _totals(columns: Columns, cells: list[Cells]) -> list[str]:
    named = [columns[name] for name in ("item", "skills", "action", "timestamp") if name in columns]
    return [
        "rows of totals"
        if student in _MAYBE_TOTALS
        and (not student or NO_ID.issuperset(others))
        and row_label(student, row) in SUMMARY_ROWS
        else ""
        for row, student, *others in zip(_by_row(cells), columns["student_id"], *named, strict=True)
    ]
