"""What the routes need from the place where students are kept."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Literal, NamedTuple, Protocol

from prometheus_client import CollectorRegistry

from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Refused
from learnstream.engine.state import StudentState
from learnstream.runtime.bell import Bell
from learnstream.schemas.events import Event
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Output

Outcome = list[Output] | Refused | Literal["pending", "erased"] | None
"""An applied event has its prediction, then its decisions. None is a repeat. A pending event is
safely stored, and its outputs have not come yet."""


class Member(NamedTuple):
    """A student who has at least one event."""

    student_id: str
    state: StudentState
    trail: bytes


class Audience(NamedTuple):
    """Some of a course's students. None puts no limit on the student or on the groups."""

    course: str
    student_id: str | None = None
    groups: tuple[str, ...] | None = None


class Announcement(NamedTuple):
    """A decision as JSON, and the cursor from which a stream goes on after it."""

    cursor: str
    record: bytes


class Host(Protocol):
    """Its methods raise `OperationError` while the storage behind it cannot be used."""

    engine: Engine
    bell: Bell
    registry: CollectorRegistry

    def running(self) -> AbstractAsyncContextManager[None]:
        """Everything else is called inside this."""

    async def check(self) -> None:
        """Return if requests can be served."""

    async def submit(self, events: Sequence[Event]) -> list[Outcome]:
        """Apply events in order. Once it returns, a crash loses none that were not refused."""

    async def members(self, audience: Audience) -> list[Member]: ...

    async def groups(self) -> dict[tuple[str, str | None], int]:
        """The number of students by course and group."""

    async def decisions(
        self, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        """Decisions after a cursor, oldest first, and the cursor to ask with next.

        With no cursor, or one that is no longer known, they are the current decisions.
        """


async def member(host: Host, key: StudentKey) -> Member | None:
    """One student, unless they have no events."""
    return next(iter(await host.members(Audience(*key))), None)
