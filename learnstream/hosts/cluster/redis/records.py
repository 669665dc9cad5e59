"""What is kept in Redis for a journal partition. A change here is a new `STORE_FORMAT`."""

import secrets
import struct
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from learnstream.hosts.cluster.journal import Edition, Entry, Switch, Version
from learnstream.hosts.cluster.redis.students import Student, dump_student
from learnstream.journal.records import Erasure, Past
from learnstream.schemas.errors import OperationError

STORE_FORMAT = 3
"""Earlier ones are read, and workers replace them. Format 1 has no index and no parameters."""
OFFSET_BYTES = 5

Outbox = dict[str, list[Entry]]
"""Records to publish, by the topic's field in `Topics`."""

_ERASURE = struct.Struct(">qd")
_CHECKSUM = -1
"""In place of an offset, it says that the number beside it is a checksum of the erasure before."""
_OUTBOX = msgspec.msgpack.Decoder(Outbox)


def new_token() -> str:
    """A value for a head's token. A counter would repeat after Redis lost its last writes."""
    return secrets.token_hex(8)


class Audited(NamedTuple):
    """How far a partition of this decisions topic is known to be right."""

    topic_id: str
    offset: int


NEVER_AUDITED = Audited("", 0)


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """How far a partition has been applied, and under what."""

    format: int = STORE_FORMAT
    token: str
    """Changes with every write."""
    space: str
    """Names the keyspace that holds the students. A rebuild or a restore fills a new one."""
    switch: Switch
    journal_id: str
    offset: int = 0
    """Of the next record to apply."""
    fingerprint: tuple[int, int] | None = None
    silent_until: int = 0
    """Outputs for offsets below this were delivered before the keyspace was filled."""
    lives_until: int = 0
    """Below this offset, students may lack the lives that a switch handed over."""
    audited: Audited = NEVER_AUDITED
    version: Version = Version()
    """Of the parameters at `offset`."""
    edition: Edition = Edition()
    """Of the courses at `offset`."""
    unfinished: bool = False
    """Whether a script failed midway, so that the keyspace must be restored."""

    @property
    def is_restoring(self) -> bool:
        return self.offset < max(self.silent_until, self.lives_until) or self.unfinished

    @property
    def has_index(self) -> bool:
        return self.format > 1 and not self.unfinished

    @property
    def delivered(self) -> int:
        """The offset below which all outputs are on their topics or in the outbox."""
        return max(self.offset, self.silent_until)


class Reading(NamedTuple):
    """One partition as it stood under `head`. Students are by their key in the journal."""

    head: Head | None
    outbox: Outbox
    students: dict[bytes, Student]
    pasts: dict[bytes, Past]
    seen: dict[bytes, bytes]
    """The content digest of each event that was asked about and has been applied."""
    unread: Sequence[bytes] = ()
    """The students who were asked for last, and whose states would have been too much at once."""


class Indexed(NamedTuple):
    """The offsets of one student's journal records since their last erasure, in order."""

    applied: list[int]
    """Of the first event with each id."""
    others: list[int]
    """Of repeats, refused records and derive records."""
    past: Past


class Changes(msgspec.Struct, dict=True):
    """What a commit does to a keyspace."""

    students: dict[bytes, Student] = {}
    before: dict[bytes, Student] = {}
    """The students as they were read."""
    seen: list[bytes] = []
    """For each applied event, its name, its content digest and its offset, joined."""
    others: dict[bytes, list[int]] = {}
    derivations: dict[bytes, int] = {}
    settled: list[bytes] = []
    """Those who were derived."""
    reached: list[bytes] = []
    """Those with an answer whose skills a change of the course has changed."""
    answered: dict[bytes, bytes] = {}
    """For each student, the `answer_key`s to add."""
    unserved: set[str] = set()
    parameters: list[bytes] = []
    """Records to add to those of the head's snapshot."""
    replaced: Version | None = None
    """The version that the partition had, if it has moved to another snapshot."""

    @cached_property
    def values(self) -> dict[bytes, bytes]:
        """The students as Redis is to hold them. Ask only once they are all there."""
        return {key: dump_student(student) for key, student in self.students.items()}


class Commit(NamedTuple):
    """A write that happens whole if the head's token is still `expected`, or else not at all."""

    partition: int
    expected: str
    head: Head
    outbox: Outbox
    changes: Changes


class _Format(msgspec.Struct):
    format: int


def load_head(token: bytes, body: bytes, unfinished: bytes | None) -> Head:
    try:
        if msgspec.json.decode(body, type=_Format).format > STORE_FORMAT:
            raise OperationError("Redis is in a later format; upgrade learnstream")
        head = msgspec.json.decode(body, type=Head)
    except msgspec.DecodeError:
        raise OperationError(
            "a head in Redis is damaged; delete this prefix's keys, and a worker restores them"
        ) from None
    # An erasure, or a script that failed, replaces the token without rewriting the body.
    return replace(head, token=token.decode(), unfinished=bool(unfinished))


def dump_outbox(outbox: Outbox) -> bytes:
    return msgspec.msgpack.encode(outbox) if any(outbox.values()) else b""


def load_outbox(stored: bytes | None) -> Outbox:
    return _OUTBOX.decode(stored) if stored else {}


def dump_erasures(erasures: Sequence[Erasure]) -> bytes:
    return b"".join(
        _ERASURE.pack(offset, at) + b"".join(_ERASURE.pack(_CHECKSUM, one) for one in checksums)
        for offset, at, checksums in erasures
    )


def load_erasures(stored: bytes) -> tuple[Erasure, ...]:
    found: list[tuple[int, float, list[int]]] = []
    for offset, number in _ERASURE.iter_unpack(stored):
        if offset == _CHECKSUM:
            found[-1][2].append(int(number))
        else:
            found.append((offset, number, []))
    return tuple(Erasure(offset, at, tuple(checksums)) for offset, at, checksums in found)


def load_past(erasures: bytes, derivations: bytes) -> Past:
    return Past(load_erasures(erasures), int(derivations))


def load_offsets(joined: bytes, stride: int = OFFSET_BYTES) -> list[int]:
    """The offsets that end each `stride` bytes, in order."""
    digits = np.frombuffer(joined, np.uint8).reshape(-1, stride)[:, -OFFSET_BYTES:]
    return [*np.sort(digits @ 256 ** np.arange(OFFSET_BYTES, dtype=np.int64)[::-1]).tolist()]
