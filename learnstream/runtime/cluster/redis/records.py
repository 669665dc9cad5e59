"""What is kept in Redis for a journal partition. A change here is a new `STORE_FORMAT`."""

import secrets
import struct
from typing import NamedTuple

import msgspec

from learnstream.engine.state import StudentState, dump_state, load_state
from learnstream.runtime.cluster.journal import Entry
from learnstream.runtime.erasure import Erasure
from learnstream.runtime.switches import Switch
from learnstream.schemas.errors import OperationError
from learnstream.schemas.identity import StudentKey

STORE_FORMAT = 1

Student = tuple[StudentKey, StudentState]
"""A stored state with its owner, whom its key does not name."""
Outbox = dict[str, list[Entry]]
"""Records to publish, by the topic's field in `Topics`."""

_ERASURE = struct.Struct(">qd")
_STUDENT = msgspec.msgpack.Decoder(tuple[StudentKey, memoryview])
_encode = msgspec.msgpack.Encoder().encode
_OUTBOX = msgspec.msgpack.Decoder(Outbox)


def new_token() -> str:
    """Random, because a counter would repeat after Redis lost its last writes."""
    return secrets.token_hex(8)


class Audited(NamedTuple):
    """The partition of this decisions topic is known to be right up to this offset."""

    topic_id: str
    offset: int


NEVER_AUDITED = Audited("", 0)


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """How far a partition has been applied, and under what."""

    format: int = STORE_FORMAT
    token: str
    """Changes with every write."""
    space: str
    """Names the keys that hold the students. A rebuild or a restore fills a new space."""
    switch: Switch
    journal_id: str
    offset: int = 0
    """Of the next record to apply."""
    fingerprint: tuple[int, int] | None = None
    silent_until: int = 0
    """Outputs for offsets below this were delivered before the space was filled."""
    audited: Audited = NEVER_AUDITED

    @property
    def is_restoring(self) -> bool:
        return self.offset < self.silent_until

    @property
    def delivered(self) -> int:
        """Outputs for offsets below this are on their topics or in the outbox."""
        return max(self.offset, self.silent_until)


class Reading(NamedTuple):
    """One partition as it stood under `head`. Students are by their key in the journal."""

    head: Head | None
    outbox: Outbox
    students: dict[bytes, Student]
    erasures: dict[bytes, list[Erasure]]
    seen: dict[bytes, bytes]
    """The content digest of each event that was asked about and has been applied."""


class Commit(NamedTuple):
    """Written whole if the stored head's token is still `expected`, and otherwise not at all."""

    partition: int
    expected: str
    head: Head
    outbox: Outbox
    students: dict[bytes, Student]
    seen: dict[bytes, bytes]
    regrouped: list[bytes]
    """Those of `students` who are new or have changed group."""


class _Format(msgspec.Struct):
    format: int


def load_head(token: bytes, body: bytes) -> Head:
    try:
        if msgspec.json.decode(body, type=_Format).format != STORE_FORMAT:
            raise OperationError("Redis is in a later format; upgrade learnstream")
        head = msgspec.json.decode(body, type=Head)
    except msgspec.DecodeError:
        raise OperationError(
            "a head in Redis is damaged; delete this prefix's keys, and a worker restores them"
        ) from None
    # An erasure replaces the token without rewriting the body.
    return msgspec.structs.replace(head, token=token.decode())


def dump_student(student: Student) -> bytes:
    key, state = student
    return _encode((key, dump_state(state)))


def load_student(stored: bytes) -> Student:
    try:
        key, state = _STUDENT.decode(stored)
    except msgspec.DecodeError:
        raise OperationError(
            "a stored state is damaged; run `learnstream rebuild` with the workers' options"
        ) from None
    return key, load_state(state)


def dump_outbox(outbox: Outbox) -> bytes:
    return _encode(outbox) if any(outbox.values()) else b""


def load_outbox(stored: bytes) -> Outbox:
    return _OUTBOX.decode(stored) if stored else {}


def dump_erasures(erasures: list[Erasure]) -> bytes:
    return b"".join(_ERASURE.pack(*erasure) for erasure in erasures)


def load_erasures(stored: bytes) -> list[Erasure]:
    return [Erasure(*fields) for fields in _ERASURE.iter_unpack(stored)]
