"""Logs in any supported format, as native events in the order in which they apply."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike

from learnstream.formats.documents import documents
from learnstream.formats.files import File
from learnstream.formats.ids import PENDING, fingerprint
from learnstream.formats.rules import load_rules
from learnstream.formats.sheets.profiles import profile_rows
from learnstream.formats.sheets.students import open_students, overlap
from learnstream.formats.sources import Source, json_table, open_source
from learnstream.formats.spool import FIRST, Spool
from learnstream.formats.statements.caliper import Entities
from learnstream.formats.statements.fields import Fields
from learnstream.formats.statements.records import NATIVE, XAPI, format_of, read_members, unwrap
from learnstream.formats.statements.xapi import VoidError
from learnstream.formats.summary import SetAside, Summary, counted, listed, shown
from learnstream.formats.tables.log import HEADER_NAMES, TableLog
from learnstream.formats.tables.table import Table
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event, make_event, parse_event
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.reading import ReadSettings

_DEFAULTS = ReadSettings()
_NO_TIME = -sys.float_info.max


class Reading:
    """Checked events, which can be iterated any number of times."""

    def __init__(self, spool: Spool, summary: Summary) -> None:
        self._spool, self.summary = spool, summary

    def __iter__(self) -> Iterator[Event]:
        return map(parse_event, self.records())

    def records(self) -> Iterator[bytes]:
        """The same events as native JSON."""
        return self._spool.records()


def read_events(
    sources: Iterable[Source] | Source,
    settings: ReadSettings = _DEFAULTS,
    profile: Source | None = None,
) -> Reading:
    """Read files or frames whole, or raise `InputError` with the file, the row and the cause."""
    single = isinstance(sources, str | PathLike) or hasattr(sources, "columns")
    expected = (*HEADER_NAMES, *settings.mapping.values())
    opened = [_open(source, expected, settings) for source in ([sources] if single else sources)]
    tables = [source for source in opened if isinstance(source, Table)]
    reader = _Reader(settings, merging=len(opened) > 1)
    for source in opened:
        if isinstance(source, Table):
            reader.add_table(source, _mapping_for(source, tables, settings.mapping))
        else:
            reader.add_json(source)
    reader.drop_voided()
    if profile is not None:
        reader.add_profiles(profile)
    return reader.finish()


def _open(source: Source, expected: tuple[str, ...], settings: ReadSettings) -> Table | File:
    """JSON objects that are not events are the rows of a table."""
    opened = open_source(source, expected, settings.encoding)
    if isinstance(opened, File):
        first = next((member for _, value in documents(opened) for member in unwrap(value)), None)
        if isinstance(first, dict) and format_of(first) == NATIVE:
            mapped = any(column in first for column in settings.mapping.values())
            if mapped or not ("type" in first and first.keys() & {"student_id", "event_id"}):
                return json_table(opened)
    return opened


def _mapping_for(table: Table, tables: list[Table], mapping: Mapping[str, str]) -> dict[str, str]:
    """Leave out what was meant for another table. A column that none has is then an error."""
    return {
        name: column
        for name, column in mapping.items()
        if not column or table.has(column) or not any(other.has(column) for other in tables)
    }


class _Reader:
    """Gives each event an id and a place in the order."""

    def __init__(self, settings: ReadSettings, *, merging: bool) -> None:
        self._settings, self._rules, self._merging = settings, load_rules(settings), merging
        self._spool, self._summary = Spool(), Summary()
        # Each student's latest place in earlier sources, and previous place and order in this one.
        self._latest: dict[StudentKey, float] = {}
        self._previous: dict[StudentKey, tuple[float, float]] = {}
        self._entities = Entities()
        self._voided: set[str] = set()
        self._statements: list[range] = []

    def add_table(self, table: Table, mapping: Mapping[str, str]) -> None:
        log = TableLog(table, mapping, self._settings, self._summary)
        for number, fields, order in log:
            try:
                self._add(fields, order)
            except InputError as error:
                raise table.error(error, number) from None
        self._end_source(log.order_spans_files)

    def add_json(self, file: File) -> None:
        start, formats = len(self._spool), {}
        for line, document in documents(file):
            members = read_members(document, self._rules.pass_mark, self._entities)
            for number, (kind, fields) in enumerate(members, 1):
                formats[kind] = True
                try:
                    self._add_member(kind, fields)
                except InputError as error:
                    several = next(unwrap(document)) is not document
                    where = f"line {line}, record {number}" if several else f"line {line}"
                    raise InputError(f"{file.name}, {where}: {error}") from None
        if XAPI in formats:
            self._statements.append(range(start, len(self._spool)))
        self._summary.sources.append(f"{file.name} ({listed(formats) or 'empty'})")
        self._end_source()

    def drop_voided(self) -> None:
        for indexes in self._statements if self._voided else ():
            for index in indexes:
                event = parse_event(self._spool.record(index))
                if event.event_id in self._voided:
                    self._spool.drop(index)
                    self._summary.count(event, -1)
                    self._summary.set_aside["voided statements"] += 1

    def add_profiles(self, source: Source) -> None:
        """A profile that names no course goes to each course in which its student played."""
        table, student = open_students(source, self._settings)
        courses: dict[str, list[str]] = {}
        for course, student_id in self._latest:
            courses.setdefault(student_id, []).append(course)
        every = {course for course, _ in self._latest}
        usual = list(every) if len(every) == 1 else [self._rules.course]
        profiled = {}
        for number, fields in profile_rows(table, student, self._settings, self._summary):
            student_id = fields["student_id"]
            profiled[student_id] = True
            try:
                for course in courses.get(student_id, usual)[: 1 if "course" in fields else None]:
                    self._add({"course": course} | fields)
            except InputError as error:
                raise table.error(error, number) from None
        self._summary.sources.append(table.name)
        if profiled.keys() != courses.keys():
            self._summary.note(overlap("profile", profiled, courses)[1])
        self._end_source()

    def finish(self) -> Reading:
        self._summary.students = len(self._latest)
        if len(conflicts := self._spool.conflicts()):
            first = parse_event(self._spool.record(int(conflicts[0])))
            self._summary.note(
                f"Conflict: {counted(len(conflicts), 'event')} reused an id with other content, "
                f"first {shown(first.event_id)} of {shown(first.student_id)}; an id applies once"
            )
        return Reading(self._spool, self._summary)

    def _add_member(self, kind: str, fields: Fields | InputError | None) -> None:
        if isinstance(fields, VoidError):
            self._voided.add(fields.voided_id)
            self._summary.set_aside["voids"] += 1
        elif fields is None or isinstance(fields, SetAside):
            self._summary.set_aside[str(fields or "Caliper entities, which are not events")] += 1
        elif isinstance(fields, InputError):
            raise fields
        else:
            self._add(fields, in_line_order=kind == NATIVE)

    def _add(self, fields: Fields, order: float | None = None, in_line_order: bool = False) -> None:
        needs_id = "event_id" not in fields and not in_line_order
        if needs_id:
            fields["event_id"] = PENDING
        fields.setdefault("course", self._rules.course)
        event = make_event(fields)
        # Taken before the skills are added: a corrected table must not make old answers new.
        stem = fingerprint(event) if needs_id else None
        event = self._rules.with_skills(event)
        self._spool.add(event, stem, *self._place(event, order, in_line_order))
        self._summary.count(event)

    def _place(self, event: Event, order: float | None, in_line_order: bool) -> tuple[float, float]:
        """An event with no time or order of its own follows its student's previous one."""
        student = (event.course, event.student_id)
        previous = self._previous.get(student)
        place, was = previous or (self._latest.get(student, _NO_TIME), 0.0)
        if event.timestamp is None:
            if event.type == "profile" and not in_line_order:
                self._latest.setdefault(student, _NO_TIME)
                return FIRST, 0.0
        elif not in_line_order:
            place = event.timestamp.timestamp()
        elif self._merging:
            place = max(event.timestamp.timestamp(), place if previous else _NO_TIME)
        placed = self._previous[student] = (place, was if order is None else order)
        return placed

    def _end_source(self, order_goes_on: bool = False) -> None:
        self._summary.numbered += self._spool.end_source()
        for student, (place, _) in self._previous.items():
            # An order may restart in the next file, whose undated rows must still come later.
            after = place if order_goes_on else math.nextafter(place, math.inf)
            self._latest[student] = max(after, self._latest.get(student, _NO_TIME))
        self._previous = {}
