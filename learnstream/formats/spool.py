"""Checked events, held as rows of numbers until they are wanted.

A row names three parts: who (course, student and group), what (the type and its own fields) and
the values. Logs repeat these endlessly, so each distinct part is checked and kept only once.
Values and given ids wait in a temporary file, so that a wide log takes no more memory than a
narrow one.
"""

import math
import tempfile
import weakref
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, get_args

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from learnstream.formats import ids
from learnstream.formats.event_rows import ROW, Rows
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.identity import StudentKey

_IN_MEMORY_BYTES = 64 * 1024 * 1024
_AT_ONCE = 2048
_NOT_OWN = ("event_id", "student_id", "course", "group", "timestamp", "values")
_SHAPES = {
    struct.type: (struct, [name for name in struct.__struct_fields__ if name not in _NOT_OWN])
    for struct in get_args(EventStruct)
}
# The id of a profile or an enrolment depends on its group.
_SHAPES["profile"][1].append("group")
_SHAPES["enrol"][1].append("group")
_read_values = msgspec.json.Decoder(dict[str, float | str]).decode


@dataclass(slots=True, eq=False)
class Who:
    """A student, with the group that an event names."""

    index: int
    spelt: bytes
    student: int
    course: str
    student_id: str
    group: str | None


@dataclass(slots=True, eq=False)
class What:
    """An event's type and own fields, in a struct whose other fields mean nothing."""

    index: int
    spelt_type: bytes
    spelt: bytes
    event: EventStruct


@dataclass(slots=True, eq=False)
class Values:
    """An event's values, which lie in the temporary file."""

    index: int
    spelt: bytes


NO_VALUES = Values(0, ids.spell_values({}))


class Spool:
    """Keeps the parts of valid events, makes rows of them, and makes events of rows again."""

    def __init__(self) -> None:
        self.students: dict[StudentKey, int] = {}
        self.whats: list[What] = []
        self.value_kinds: set[tuple[str, type]] = set()
        self._whos: list[Who] = []
        self._known: dict[tuple[object, ...], Any] = {}
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends, self._unwritten = array("q", [0]), bytearray()

    def who(self, course: str, student_id: str, group: str | None) -> Who:
        found: Who | None = self._known.get(name := (Who, course, student_id, group))
        if found is None:
            # msgspec leaves a field out only if it is the very object that is its default.
            course = DEFAULT_COURSE if course == DEFAULT_COURSE else course
            student = self.students.setdefault((course, student_id), len(self.students))
            spelt = ids.spell_student(course, student_id)
            found = self._known[name] = Who(
                len(self._whos), spelt, student, course, student_id, group
            )
            self._whos.append(found)
        return found

    def what(self, event: EventStruct) -> What:
        struct, own = _SHAPES[event.type]
        fields = {field: getattr(event, field) for field in own}
        # A result's marks cannot be hashed.
        own_name = [repr(fields)] if event.type == "result" else fields.values()
        found: What | None = self._known.get(name := (event.type, *own_name))
        if found is None:
            bare: dict[str, Any] = {"values": {}} if event.type == "profile" else {}
            content = struct(event_id="", student_id="", **bare, **fields)
            spelt = ids.spell_type(content.type), ids.spell_content(content)
            found = self._known[name] = What(len(self.whats), *spelt, content)
            self.whats.append(found)
        return found

    def values(self, values: Mapping[str, float | str]) -> Values:
        if not values:
            return NO_VALUES
        self.value_kinds.update(zip(values, map(type, values.values()), strict=True))
        written = msgspec.json.encode(values, order="sorted")
        return Values(self._keep(written), ids.spell_values(values))

    def rows(
        self,
        numbers: Sequence[int],
        parts: tuple[Sequence[Who], Sequence[What], Sequence[Values]],
        times: Sequence[int],
        orders: Sequence[float] | None,
        given_ids: Sequence[str] | None,
    ) -> Rows:
        """One row for each number. A row whose given id is empty gets the stem of a derived one."""
        rows = np.zeros(len(numbers), ROW)
        columns: Sequence[Sequence[Who | What | Values]] = parts
        rows["number"], rows["time"] = array("I", numbers), array("q", times)
        rows["order"] = math.nan if orders is None else orders
        for name, column in zip(("who", "what", "values"), columns, strict=True):
            rows[name] = [part.index for part in column]
        rows["student"] = [who.student for who in parts[0]]
        if not (given_ids and all(given_ids)):
            students, contents, values = ([part.spelt for part in column] for column in columns)
            kinds = [what.spelt_type for what in parts[1]]
            rows["stem"] = np.frombuffer(ids.stems(kinds, students, contents, values, times), ">u8")
        if given_ids:
            rows["given_id"] = [self._keep(text.encode()) if text else 0 for text in given_ids]
            hashes = np.fromiter(map(hash, given_ids), "i8", len(rows)).view("u8")
            rows["stem"] = np.where(rows["given_id"], hashes, rows["stem"])
        return rows

    def rows_of(
        self, numbers: Sequence[int], events: Sequence[EventStruct], orders: Sequence[float] | None
    ) -> Rows:
        """The rows of whole events. One whose id is `PENDING` gets the stem of a derived one."""
        parts = (
            [self.who(event.course, event.student_id, event.group) for event in events],
            [self.what(event) for event in events],
            [self.values(getattr(event, "values", {})) for event in events],
        )
        times = [ids.microseconds(event.timestamp) for event in events]
        given = [event.event_id if event.event_id != ids.PENDING else "" for event in events]
        return self.rows(numbers, parts, times, orders, given)

    def of_type(self, kind: str, rows: Rows) -> NDArray[np.bool_]:
        """Which rows are of this type."""
        fits: NDArray[np.bool_] = np.array([what.event.type == kind for what in self.whats], bool)
        return fits.take(rows["what"])

    def events(
        self, rows: Rows, contents: Sequence[EventStruct] | None = None
    ) -> Iterator[EventStruct]:
        """The rows' events. `contents` stands in for the event of each `What`."""
        contents = contents or [what.event for what in self.whats]
        blocks = (rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE))
        return chain.from_iterable(self._events(block, contents) for block in blocks)

    def _events(self, rows: Rows, contents: Sequence[EventStruct]) -> list[EventStruct]:
        since = np.where(rows["time"] < 0, np.timedelta64("NaT"), rows["time"].astype("m8[us]"))
        events = [
            replace(
                contents[what],
                event_id=event_id,
                student_id=who.student_id,
                course=who.course,
                group=who.group,
                timestamp=None if elapsed is None else ids.EPOCH + elapsed,
            )
            for what, who, event_id, elapsed in zip(
                rows["what"].tolist(),
                map(self._whos.__getitem__, rows["who"].tolist()),
                self._ids(rows),
                since.tolist(),
                strict=True,
            )
        ]
        pieces = rows["values"].tolist()
        values = {piece: _read_values(self.piece(piece)) for piece in set(pieces) - {0}}
        for event, piece in zip(events, pieces if values else (), strict=False):
            if piece:
                event.values = values[piece]
        return events

    def _ids(self, rows: Rows) -> list[str]:
        derived = ids.derived_ids(rows["stem"].astype(">u8").tobytes(), rows["rank"].tolist())
        if not rows["given_id"].any():
            return derived
        pairs = zip(rows["given_id"].tolist(), derived, strict=True)
        return [self.piece(given).decode() if given else other for given, other in pairs]

    def _keep(self, piece: bytes) -> int:
        self._unwritten += piece
        self._ends.append(self._ends[-1] + len(piece))
        if len(self._unwritten) > _IN_MEMORY_BYTES // 64:
            self._write()
        return len(self._ends) - 1

    def piece(self, index: int) -> bytes:
        """A row's values as JSON, or its given id."""
        if not index:
            return b""
        if self._unwritten:
            self._write()
        self._file.seek(self._ends[index - 1])
        return self._file.read(self._ends[index] - self._ends[index - 1])

    def _write(self) -> None:
        self._file.seek(self._ends[-1] - len(self._unwritten))
        self._file.write(self._unwritten)
        self._unwritten.clear()
