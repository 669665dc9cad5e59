"""Logs in any supported format, read as native events."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike

import numpy as np
from pydantic import ValidationError

from learnstream.formats.documents import documents
from learnstream.formats.event_rows import Rows, equal_rows, joined
from learnstream.formats.files import File
from learnstream.formats.ids import PENDING, digest
from learnstream.formats.layouts.producers import HEADINGS
from learnstream.formats.order import Places, runs_newest_first
from learnstream.formats.reading import Reading
from learnstream.formats.rules import load_rules
from learnstream.formats.sheets.profiles import profile_rows
from learnstream.formats.sheets.students import open_students, overlap
from learnstream.formats.sources import Source, json_table, open_source
from learnstream.formats.spool import Spool
from learnstream.formats.statements.fields import Fields
from learnstream.formats.statements.records import NATIVE, Members, format_of, unwrap
from learnstream.formats.summary import SetAside, Summary, listed
from learnstream.formats.tables.log import TableLog
from learnstream.formats.tables.repeats import merge_repeats
from learnstream.formats.tables.table import Table
from learnstream.schemas.canonical import as_struct, canonical_json
from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import make_event, within_limit
from learnstream.schemas.marks import MARK_ADAPTER, AnyMark
from learnstream.schemas.reading import ReadSettings

__all__ = ["Reading", "read_events"]

_DEFAULTS = ReadSettings()
_AT_ONCE = 1024


def read_events(
    sources: Iterable[Source] | Source,
    settings: ReadSettings = _DEFAULTS,
    profile: Source | None = None,
) -> Reading:
    """Read files or frames whole, or raise `InputError` with the file, the row and the cause."""
    single = isinstance(sources, str | PathLike) or hasattr(sources, "columns")
    expected = (*HEADINGS, *settings.mapping.values())
    opened = [_open(source, expected, settings) for source in ([sources] if single else sources)]
    tables = [source for source in opened if isinstance(source, Table)]
    reader = _Reader(settings, opened)
    for source in opened:
        if isinstance(source, Table):
            reader.add_table(source, _mapping_for(source, tables, settings.mapping))
        else:
            reader.add_json(source)
    if profile is not None:
        reader.add_profiles(profile)
    return reader.finish()


def _open(source: Source, expected: tuple[str, ...], settings: ReadSettings) -> Table | File:
    """JSON objects that are not events are the rows of a table."""
    opened = open_source(source, expected, settings.encoding)
    if isinstance(opened, File):
        first = next((member for _, value in documents(opened) for member in unwrap(value)), None)
        if isinstance(first, dict) and format_of(first) == NATIVE and not _is_mark(first):
            mapped = any(column in first for column in settings.mapping.values())
            if mapped or not ("type" in first and first.keys() & {"student_id", "event_id"}):
                return json_table(opened)
    return opened


def _is_mark(fields: Fields) -> bool:
    return fields.get("type") == "mark" and bool(
        fields.keys() & {"generation", "parameters", "content", "revoked"}
    )


def _mapping_for(table: Table, tables: list[Table], mapping: Mapping[str, str]) -> dict[str, str]:
    """Leave out what was meant for another table. A column that none has is then an error."""
    return {
        name: column
        for name, column in mapping.items()
        if not column or table.has(column) or not any(other.has(column) for other in tables)
    }


class _Reader:
    """Turns each source into rows, and gives every row an id and a place in the order."""

    def __init__(self, settings: ReadSettings, sources: list[Table | File]) -> None:
        self._settings, self._rules = settings, load_rules(settings)
        self._spool, self._summary = Spool(), Summary()
        self._places = Places(self._spool, merging=len(sources) > 1)
        self._sources: list[Rows] = []
        self._marks: list[AnyMark] = []
        files = [source for source in sources if isinstance(source, File)]
        self._members = Members(
            lambda: (document for file in files for _, document in documents(file)),
            self._rules,
            self._summary,
            from_files=True,
        )

    def add_table(self, table: Table, mapping: Mapping[str, str]) -> None:
        log = TableLog(table, mapping, self._settings, self._spool, self._summary)
        rows = log.rows()
        # Ids go by the file's own order, and are given before any rows are merged.
        self._give_ids(rows[::-1] if log.backwards else rows)
        rows = merge_repeats(rows, self._spool, table, self._summary, has_clock=log.has_clock)
        self._end_source(rows, order_goes_on=log.order_spans_files)

    def add_json(self, file: File) -> None:
        formats: dict[str, None] = {}
        blocks, events = [], self._json_events(file, formats)
        while block := list(islice(events, _AT_ONCE)):
            lines, checked, orders, native = zip(*block, strict=True)
            blocks.append(self._spool.rows_of(lines, checked, orders))
            blocks[-1]["native"] = native
        self._summary.sources.append(f"{file.name} ({listed(formats) or 'empty'})")
        rows = joined(blocks)
        self._give_ids(rows)
        self._end_source(rows[::-1] if runs_newest_first(rows) else rows)

    def add_profiles(self, source: Source) -> None:
        """A profile that names no course goes to each course in which its student played."""
        table, student = open_students(source, self._settings)
        played = {at for rows in self._sources for at in np.unique(rows["student"]).tolist()}
        courses: dict[str, list[str]] = {}
        for (course, student_id), at in self._spool.students.items():
            if at in played:
                courses.setdefault(student_id, []).append(course)
        every = {course for own in courses.values() for course in own}
        usual = list(every) if len(every) == 1 else [self._rules.course]
        numbers, events = [], []
        for number, fields in profile_rows(table, student, self._settings, self._summary):
            own = courses.get(fields["student_id"], usual)
            try:
                for course in own[:1] if "course" in fields else own:
                    events.append(self._checked({"course": course, "event_id": PENDING} | fields))
                    numbers.append(number)
            except InputError as error:
                raise table.error(error, number) from None
        self._summary.sources.append(table.name)
        if (profiled := {event.student_id: None for event in events}).keys() != courses.keys():
            self._summary.note(overlap("profile", profiled, courses)[1])
        rows = self._spool.rows_of(numbers, events, None)
        self._give_ids(rows)
        self._end_source(rows)

    def finish(self) -> Reading:
        rows = joined(self._sources)
        self._sources.clear()
        keys = (rows["order"], rows["place"]) if rows["order"].any() else (rows["place"],)
        rows = rows.take(np.lexsort(keys))
        return Reading(self._spool, rows, self._rules, self._summary, self._marks)

    def _json_events(
        self, file: File, formats: dict[str, None]
    ) -> Iterator[tuple[int, EventStruct, float, bool]]:
        for line, document in documents(file):
            for number, (kind, _, fields, stored) in enumerate(self._members.read(document), 1):
                formats[kind] = None
                try:
                    if event := self._event(kind, fields):
                        yield line, event, stored, kind == NATIVE
                except InputError as error:
                    several = next(unwrap(document)) is not document
                    where = f"line {line}, record {number}" if several else f"line {line}"
                    raise InputError(f"{file.name}, {where}: {error}") from None

    def _event(self, kind: str, fields: Fields | InputError | None) -> EventStruct | None:
        if fields is None or isinstance(fields, SetAside):
            self._summary.set_aside[str(fields or "Caliper entities, which are not events")] += 1
        elif isinstance(fields, InputError):
            raise fields
        elif _is_mark(fields):
            try:
                self._marks.append(MARK_ADAPTER.validate_python(fields))
            except ValidationError as error:
                raise InputError(describe(error)) from None
        else:
            return self._checked(fields if kind == NATIVE else {"event_id": PENDING} | fields)
        return None

    def _checked(self, fields: Fields) -> EventStruct:
        event = as_struct(make_event({"course": self._rules.course} | fields))
        within_limit(canonical_json(self._rules.contents.tagged(event)))
        return event

    def _give_ids(self, rows: Rows) -> None:
        """Rank equal rows. One with no id or time is named by all such rows and its number."""
        derived = rows["given_id"] == 0
        by_content = derived & ((rows["time"] >= 0) | self._spool.of_type("profile", rows))
        indexes = np.flatnonzero(by_content)
        rows["rank"][indexes] = 1
        for same in equal_rows(rows["stem"][indexes]):
            rows["rank"][indexes[same]] = range(1, len(same) + 1)
        # Rows that have a time stay out of this, so that more of them change no other row's id.
        by_row = derived & ~by_content
        rows["stem"][by_row] = digest(rows["stem"][by_row].astype(">u8").tobytes())
        rows["rank"][by_row] = np.arange(1, by_row.sum() + 1)
        self._summary.numbered += int(by_row.sum())

    def _end_source(self, rows: Rows, *, order_goes_on: bool = False) -> None:
        self._places.add(rows, order_goes_on=order_goes_on)
        self._sources.append(rows)
