"""The journal's records. They are stored for good, so a change here is a new format number.

A key is the student's key (or a word, where the record is no student's), a colon and a value
unique to the append. A value is `LS`, the format that brought its kind, a letter, and a body.
"""

import secrets
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, Protocol
from zlib import crc32

import msgspec

from learnstream.engine.description import Changed, Description
from learnstream.engine.state import SkillState
from learnstream.journal.lives import Lives
from learnstream.journal.records import Erasure, EventRecord, Past, plausible_reach
from learnstream.schemas.canonical import read_canonical
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.identity import event_digest, json_digest

JOURNAL_FORMAT = 3
EVENT, ERASURE, DERIVATION = b"LS1E", b"LS1X", b"LS2D"
LIVES, SWITCH = b"LS3L", b"LS3S"
SWITCHES = (SWITCH, b"LS2S", b"LS1S")
SNAPSHOT_PART, PARAMETERS = b"LS2B", b"LS2P"
COURSE_PIECE, EDITION = b"LS3I", b"LS3C"
TAUGHT = b":taught"
"""In the key of an event that the parameters have learnt from elsewhere."""
STUDENT_KEY_LENGTH = 32
SWITCH_PARTITION = 0
"""Holds switches and editions, so that one append decides for all, and what they name."""

_HEADER = len(EVENT)
_BYTES_PER_UNIT_OF_WORK = 256

Entry = tuple[bytes | None, bytes | None]
"""(key, value) of a record to send. No value makes a tombstone."""


class Record(Protocol):
    """A record as it was read from Kafka. `timestamp` is in milliseconds."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


class Switch(msgspec.Struct, frozen=True):
    """The models and settings that serve. Number 0 is the first worker's; a rebuild adds one."""

    number: int
    engine: Description
    partitions: int
    snapshot: tuple[int, ...] = ()
    """The parameters that every partition starts from, as in `Version`."""
    format: int = 1
    id: str = ""
    """Tells it from a switch of the same number that was begun and never made."""
    begun_at: tuple[int, ...] = ()
    """How far each partition had been served when the rebuild began."""
    changed: Changed = Changed()
    """The courses whose stops were decided under other models or settings."""
    bundles: dict[str, int] = {}
    """For each course that has a bundle, where `bundles.py` has put it."""


class Version(NamedTuple):
    """One exact value of the learnt parameters. A later one compares higher."""

    snapshot: tuple[int, ...] = ()
    """Where the parts of a snapshot are in the switches' partition. With none, the priors hold."""
    changes: int = 0
    """How many parameter records were applied on top of it."""


class Edition(NamedTuple):
    """One exact value of the courses. A later one compares higher."""

    number: int = 0
    at: int = 0
    """Where the list of its changes is in the switches' partition."""


class HeadStart(msgspec.Struct, frozen=True, array_like=True):
    """The state of a student's events before the offset `until`, as a worker has derived it.

    It counts only under the switch and the edition that it names.
    """

    switch_id: str
    edition: Edition
    until: int
    versions: list[tuple[int, Version]]
    """The parameters from each of these steps of the history on, by which it can be checked."""
    state: bytes
    """Compressed with zlib."""


class Journaled(EventRecord, gc=False):
    """An event in the journal."""

    student: bytes
    name: bytes
    record: Record
    work: int
    """A unit for the event, one for each of its skills, and more for its bytes."""


class _Control(msgspec.Struct, gc=False):
    record: Record

    @property
    def offset(self) -> int:
        return self.record.offset


class ErasureRecord(_Control):
    """An erasure mark. It keeps the number of derivations, whose records go with the events."""

    student: bytes
    erasure: Erasure
    derivations: int

    @property
    def past(self) -> Past:
        return Past((self.erasure,), self.derivations)


class DeriveRecord(_Control):
    """The order to derive a student. It counts only if they have had fewer than `number`.

    With `lives` it is a `Handover` instead, and those count only under the switch that it names.
    """

    student: bytes
    number: int
    switch_id: str = ""
    lives: Lives | None = None
    is_foreign: bool = False
    head_start: HeadStart | None = None

    @property
    def past(self) -> Past:
        return Past((), self.number)


class ParameterRecord(_Control):
    """The learner's step to a version: a change, or with no changes the move to a new snapshot."""

    switch: int
    version: Version
    change: bytes | int
    """Its offset in the switches' partition, where it is stored once. 0.2.0 gave it whole."""

    def follows(self, switch: Switch, version: Version) -> bool:
        """Whether it is next. Repeats, and the records of a learner that was replaced, are not."""
        if self.version.changes:
            is_next = self.version == (version.snapshot, version.changes + 1)
        else:
            is_next = self.version > version
        return is_next and self.switch == switch.number


class EditionRecord(_Control):
    """The move to an edition. It counts only if its number is higher than the partition's."""

    edition: Edition


class Unusable(_Control):
    """A record that is damaged, or that learnstream did not write."""

    error: InputError


Found = (
    Journaled | ErasureRecord | DeriveRecord | ParameterRecord | EditionRecord | Switch | Unusable
)


class _ErasureBody(msgspec.Struct, omit_defaults=True):
    at: float
    derivations: int = 0
    checksums: tuple[int, ...] = ()


class _DeriveBody(msgspec.Struct, omit_defaults=True):
    number: int
    head_start: HeadStart | None = None


_PARAMETER_BODY = msgspec.msgpack.Decoder(tuple[int, Version, bytes | int])
_LIVES_BODY = msgspec.msgpack.Decoder(tuple[int, str, dict[str, SkillState], bool])


def partition_of(student: bytes, partitions: int) -> int:
    return int(student[:8], 16) % partitions


def unique_suffixes() -> Iterator[bytes]:
    """Endings that keep compaction from ever taking one append for another."""
    run = secrets.token_hex(8).encode()
    return map((b":%b%%x" % run).__mod__, count())


def erasure_entry(
    student: bytes, at: float, derivations: int, checksums: tuple[int, ...] = ()
) -> Entry:
    return _entry(student, ERASURE, msgspec.json.encode(_ErasureBody(at, derivations, checksums)))


def derive_entry(student: bytes, number: int, head_start: HeadStart | None = None) -> Entry:
    return _entry(student, DERIVATION, msgspec.json.encode(_DeriveBody(number, head_start)))


def lives_entry(
    student: bytes, number: int, switch: Switch, lives: Lives, is_foreign: bool
) -> Entry:
    body = msgspec.msgpack.encode((number, switch.id, lives, is_foreign))
    return _entry(student, LIVES, body)


def switch_entry(switch: Switch) -> Entry:
    return _entry(b"switch", SWITCH, msgspec.json.encode(switch))


def snapshot_entry(part: bytes) -> Entry:
    return _entry(b"snapshot", SNAPSHOT_PART, part)


def parameter_entry(switch: Switch, version: Version, change: bytes | int) -> Entry:
    body = msgspec.msgpack.encode((switch.number, version, change))
    return _entry(b"parameters", PARAMETERS, body)


def course_entry(piece: bytes) -> Entry:
    return _entry(b"course", COURSE_PIECE, piece)


def edition_entry(edition: Edition) -> Entry:
    return _entry(b"edition", EDITION, msgspec.json.encode(edition))


def _entry(key: bytes, kind: bytes, body: bytes) -> Entry:
    return key + next(unique_suffixes()), kind + body


def student_of(record: Record) -> bytes:
    return (record.key or b"")[:STUDENT_KEY_LENGTH]


def body_of(record: Record, kind: bytes) -> bytes | None:
    """What follows the header in a record of this kind; all of the value in any other."""
    value = record.value
    return value[_HEADER:] if value and value.startswith(kind) else value


def read_record(record: Record) -> Found | None:
    """None for a tombstone, and for a piece of a snapshot or a course, which counts where named."""
    value = record.value
    if value is None:
        return None
    kind, body, student = value[:_HEADER], value[_HEADER:], (record.key or b"")[:STUDENT_KEY_LENGTH]
    try:
        if kind == EVENT and len(student) == STUDENT_KEY_LENGTH:
            event = read_canonical(body)
            name = student + event_digest(event.event_id)
            work = 1 + len(getattr(event, "skills", ())) + len(body) // _BYTES_PER_UNIT_OF_WORK
            content, at = json_digest(body), record.timestamp / 1000
            return Journaled(event, student, name, content, at, record.offset, record, work)
        return _read_control(record, kind, body, student)
    except ValueError as error:
        return Unusable(record, InputError(f"the journal record is damaged: {error}"))


def _read_control(record: Record, kind: bytes, body: bytes, student: bytes) -> Found | None:
    if kind == PARAMETERS:
        return ParameterRecord(record, *_PARAMETER_BODY.decode(body))
    if kind == DERIVATION and len(student) == STUDENT_KEY_LENGTH:
        order = msgspec.json.decode(body, type=_DeriveBody)
        return DeriveRecord(record, student, order.number, head_start=order.head_start)
    if kind == LIVES and len(student) == STUDENT_KEY_LENGTH:
        return DeriveRecord(record, student, *_LIVES_BODY.decode(body))
    if kind == ERASURE and len(student) == STUDENT_KEY_LENGTH:
        mark = msgspec.json.decode(body, type=_ErasureBody)
        reach = plausible_reach(mark.at, record.timestamp / 1000)
        erasure = Erasure(record.offset, reach, mark.checksums)
        return ErasureRecord(record, student, erasure, mark.derivations)
    if kind in SWITCHES:
        return msgspec.json.decode(body, type=Switch)
    if kind == EDITION:
        return EditionRecord(record, msgspec.json.decode(body, type=Edition))
    if kind in (SNAPSHOT_PART, COURSE_PIECE):
        return None
    if kind[:2] == b"LS" and b"2" <= kind[2:3] <= b"9" and kind not in (DERIVATION, LIVES):
        raise OperationError(
            f"the journal's record at offset {record.offset} is in a later format; "
            "upgrade learnstream"
        )
    cause = "the record was written straight to the journal; send it to an input topic"
    return Unusable(record, InputError(cause))


def fingerprint(record: Record) -> tuple[int, int]:
    """The offset and a checksum, which tell this record from another at the same place."""
    return record.offset, crc32(record.value or b"", crc32(record.key or b""))
