"""The journal's records. They are stored for good, so a change here is a new format number.

A key is the student's key, a colon and a value unique to the append. A value is `LS`, the format
number, a letter for the kind, and JSON: an event (`E`), an erasure (`X`) or a switch (`S`).
"""

import secrets
from collections.abc import Iterator
from itertools import count
from typing import Protocol
from zlib import crc32

import msgspec

from learnstream.runtime.erasure import Erasure
from learnstream.runtime.switches import Switch
from learnstream.schemas.canonical import read_canonical
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import event_digest, json_digest

EVENT, ERASURE, SWITCH = b"LS1E", b"LS1X", b"LS1S"
STUDENT_KEY_LENGTH = 32
SWITCH_PARTITION = 0
"""Switches are all in one partition, so that one append decides for the whole installation."""

_HEADER = len(EVENT)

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


class _ErasedAt(msgspec.Struct):
    at: float


def partition_of(student: bytes, partitions: int) -> int:
    return int(student[:8], 16) % partitions


def unique_suffixes() -> Iterator[bytes]:
    """Endings that keep compaction from ever taking one append for another."""
    run = secrets.token_hex(8).encode()
    return (b":%b%x" % (run, number) for number in count())


def erasure_entry(student: bytes, at: float) -> Entry:
    return student + next(unique_suffixes()), ERASURE + msgspec.json.encode(_ErasedAt(at))


def switch_entry(switch: Switch) -> Entry:
    return b"switch" + next(unique_suffixes()), SWITCH + msgspec.json.encode(switch)


def student_of(record: Record) -> bytes:
    return (record.key or b"")[:STUDENT_KEY_LENGTH]


def event_json(record: Record) -> bytes | None:
    """The native event that a record holds; all of its value if it is not an event of ours."""
    value = record.value
    return value[_HEADER:] if value and value.startswith(EVENT) else value


class Journaled(msgspec.Struct, gc=False):
    """An event in the journal. `name` stands for its student and id together."""

    record: Record
    event: EventStruct
    student: bytes
    name: bytes
    content: bytes


def read_record(record: Record) -> Journaled | Erasure | Switch | InputError | None:
    """None for a tombstone, and the cause for a record that learnstream did not write."""
    value = record.value
    if value is None:
        return None
    kind, body, student = value[:_HEADER], value[_HEADER:], (record.key or b"")[:STUDENT_KEY_LENGTH]
    try:
        if kind == EVENT and len(student) == STUDENT_KEY_LENGTH:
            event = read_canonical(body)
            name = student + event_digest(event.event_id)
            return Journaled(record, event, student, name, json_digest(body))
        if kind == ERASURE and len(student) == STUDENT_KEY_LENGTH:
            return Erasure(record.offset, msgspec.json.decode(body, type=_ErasedAt).at)
        if kind == SWITCH:
            return msgspec.json.decode(body, type=Switch)
    except ValueError as error:
        return InputError(f"the journal record is damaged: {error}")
    if kind[:2] == b"LS" and b"2" <= kind[2:3] <= b"9":
        raise OperationError(
            f"the journal's record at offset {record.offset} is in a later format; "
            "upgrade learnstream"
        )
    return InputError("the record was written straight to the journal; send it to an input topic")


def fingerprint(record: Record) -> tuple[int, int]:
    """The offset and a checksum, which tell this record from another at the same place."""
    return record.offset, crc32(record.value or b"", crc32(record.key or b""))
