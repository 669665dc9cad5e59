"""What a journal holds, as the processor takes it from any host.

A host chooses how it names a student and an event. The processor only compares those names.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import msgspec

from learnstream.engine.dating import CLOCK_ERROR_SECONDS, Dating, seconds_of
from learnstream.engine.history import Arrival
from learnstream.engine.state import StudentState
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey

END = 2**63 - 1
"""The offset of an event that is not in the journal yet."""
ERASED_CAUSE = (
    "the student was erased, and the event is not dated after the erasure; "
    "if they have come back, give their new events the present time as `timestamp`"
)
_RECENT_SECONDS = 24 * 3600
_MOST_CHECKSUMS = 50_000  # A mark must fit in one Kafka record.


class EventRecord(msgspec.Struct, gc=False):
    """An event, with the Unix time at which it arrived. One from a file has none."""

    event: EventStruct
    student: Hashable
    name: Hashable
    """Stands for the student and the event's id together."""
    content: bytes
    """The digest that tells a repeat from another event under the same id."""
    arrived_at: float | None
    offset: int

    @property
    def arrival(self) -> Arrival:
        return Arrival(self.event, self.arrived_at)


class Derivation(NamedTuple):
    """The order to work a student out again. It counts if they have had fewer than `number`."""

    student: Hashable
    number: int
    key: StudentKey | None
    """None for a student with no events, whose next generation is all that changes."""
    history: Sequence[Arrival] | None
    """None if the journal has lost some of it."""
    head_start: StudentState | None = None
    """The state of the events before `history`, if a host has worked ahead."""


class Erasure(NamedTuple):
    """Where an erasure stands in the journal, and the Unix time that it reaches to."""

    offset: int
    at: float
    checksums: tuple[int, ...] = ()
    """Of the erased events that a wrong clock could date after `at`."""


class Past(msgspec.Struct, frozen=True, gc=False):
    """What has raised a student's generation. It outlasts their events and their state."""

    erasures: tuple[Erasure, ...] = ()
    derivations: int = 0

    def generation(self, switches: int) -> int:
        """The student's generation. Nothing lowers these counts, so it never goes backwards."""
        return 1 + switches + len(self.erasures) + self.derivations

    def shuts_out(self, record: EventRecord) -> bool:
        """Whether an erasure keeps this event from counting."""
        if not self.erasures:
            return False
        return record.offset <= max(self.erasures).offset or not self.admits(record.arrival)

    def admits(self, arrival: Arrival) -> bool:
        """Whether an event is new play after every erasure, of which there must be one."""
        return admits(arrival.event, max(self.erasures).at, arrival.at, self.checksums)

    @property
    def checksums(self) -> tuple[int, ...]:
        return sum((erasure.checksums for erasure in self.erasures), ())

    def merged(self, other: "Past") -> "Past":
        """Both pasts together. What they share counts once."""
        erasures = tuple(sorted({*self.erasures, *other.erasures}))
        return Past(erasures, max(self.derivations, other.derivations))


NO_PAST = Past()


def admits(
    event: EventStruct, erased_at: float, arrived_at: float | None, checksums: Collection[int] = ()
) -> bool:
    """Whether an event that arrived after an erasure is new play, rather than a late upload.

    An event with no date, or with one in the future, could be of any age, so it is shut out.
    """
    moment = seconds_of(event)
    if moment is None or moment <= erased_at or _checksum(event) in checksums:
        return False
    return arrived_at is None or moment <= arrived_at + CLOCK_ERROR_SECONDS


def reach(now: float, erased: Iterable[Arrival]) -> float:
    """The time up to which an erasure shuts events out.

    It covers a game's fast clock. A date far ahead counts as its arrival, and locks nobody out.
    """
    return max([now, *(seconds_of(event) or now for event in map(Dating(), erased))])


def erased_checksums(erased_at: float, erased: Iterable[Arrival]) -> tuple[int, ...]:
    """What shuts out erased events that `reach` may not, and yet locks out no new play.

    A date ahead passes for new once its time has come, and so may a recent one that is corrected.
    """
    since = erased_at - _RECENT_SECONDS
    found = [
        _checksum(event)
        for event, _ in erased
        if any(at and at.timestamp() > since for at in (event.timestamp, event.sender_timestamp))
    ]
    return tuple(sorted(set(found[-_MOST_CHECKSUMS:])))


def plausible_reach(erased_at: float, marked_at: float) -> float:
    """The reach of a mark from an export or an older release, which may lie years ahead."""
    return min(erased_at, marked_at + CLOCK_ERROR_SECONDS)


def _checksum(event: EventStruct) -> int:
    """With the time in it, a returning student may use an old id again."""
    stated = event.sender_timestamp or event.timestamp
    return crc32(f"{event.event_id} {stated and stated.timestamp()}".encode())
