"""What the routes need from the place where students are kept."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Literal, NamedTuple, Protocol

from prometheus_client import CollectorRegistry

from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Refused
from learnstream.engine.state import StudentState, load_state
from learnstream.runtime.audience import Audience as Audience
from learnstream.runtime.bell import Bell
from learnstream.schemas.events import Event
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Output

Outcome = list[Output] | Refused | Literal["pending", "erased"] | None
"""An applied event has its prediction, then its decisions. None is a repeat. A pending event is
safely stored, and its outputs have not come yet."""


class Student(NamedTuple):
    """A student who has at least one event. Equal `stored` bytes mean an unchanged state."""

    student_id: str
    stored: bytes
    trail: bytes = b""

    @property
    def state(self) -> StudentState:
        """Decoded at each use, so that a whole class can be held in little memory."""
        return load_state(self.stored)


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

    async def apply(self, events: Sequence[Event]) -> list[Outcome]:
        """Apply events in order. Once it returns, a crash loses none that were not refused."""

    async def read(self, audience: Audience) -> list[Student]: ...

    async def student(self, key: StudentKey) -> Student | None:
        """One student, unless they have no events."""
        return next(iter(await self.read(Audience(*key))), None)

    async def groups(self) -> dict[tuple[str, str | None], int]:
        """The number of students by course and group."""

    async def decisions(
        self, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        """Decisions after a cursor, oldest first, and the cursor to ask with next.

        With no cursor, or one that is no longer known, they are the current decisions.
        """
