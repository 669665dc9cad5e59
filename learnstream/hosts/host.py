"""The host: the place where students are kept, as the routes and the commands use it."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from secrets import token_hex
from typing import Any, Literal, NamedTuple, TypeVar

from prometheus_client import CollectorRegistry

from learnstream.engine.dating import Dating
from learnstream.engine.description import Description, models_digest, options_digest
from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival
from learnstream.engine.learning import Learnt
from learnstream.engine.outcomes import Refused
from learnstream.engine.state import StudentState, is_unsettled, load_state
from learnstream.hosts.announcing import Announcement as Announcement
from learnstream.hosts.announcing import Audience as Audience
from learnstream.hosts.announcing import Notifier
from learnstream.hosts.memory import Chances
from learnstream.journal.courses import tagged_history
from learnstream.journal.lives import Lives, lives_of, masteries_to_copy
from learnstream.journal.moving import lives_marks, parameters_marks, read_lives, records_to_add
from learnstream.journal.retention import Retention
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.course import CourseChange
from learnstream.schemas.dead_letters import DeadLetter
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import EventStruct, PlayStruct
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.marks import (
    AnyMark,
    CourseMark,
    LivesMark,
    Mark,
    ParametersMark,
    RevocationMark,
)
from learnstream.tutoring.contents import NO_CONTENTS, Change, Contents, Given
from learnstream.tutoring.editing import Flags, carried, course_marks, edit


class Published(NamedTuple):
    """What an applied event gave."""

    outputs: list[bytes]
    """Its prediction, then its decisions, as JSON."""
    state: StudentState | None = None
    """Its student's, after it and any events that were applied along with it. Only read it."""


Outcome = Published | Refused | Literal["pending", "erased"] | None
"""None is a repeat. A pending event is safely stored, and its outputs have not come yet."""

Plan = Callable[[Contents], Sequence[Change]]
"""The changes to make to the courses as they are. It may be asked again, and may raise."""

STUDENTS_AT_ONCE = 100
REJECTED_AT = "gateway"
"""In the origin of a dead letter that came over HTTP, this stands for the topic."""

_SETTLING_SECONDS = 3.0
_SETTLING_POLL_SECONDS = 0.05

_Result = TypeVar("_Result")


class Student(NamedTuple):
    """A student who has at least one event. Equal `stored` bytes mean an unchanged state."""

    student_id: str
    stored: bytes
    decoded: StudentState | None = None

    @property
    def state(self) -> StudentState:
        """As a rule decoded at each use, so that a whole class can be held in little memory."""
        return self.decoded or load_state(self.stored)


class Rejected(NamedTuple):
    """A record that its sender cannot be told of, to keep as a dead letter."""

    kind: str
    cause: str
    record: bytes
    student: StudentKey | None = None


class Revocation(NamedTuple):
    """Ends the tokens under a digest that were issued by `at`, and that expire by any `until`."""

    id: str
    name: str
    at: float
    until: float | None

    @classmethod
    def now(cls, name: str, until: float | None) -> "Revocation":
        return cls(token_hex(8), name, time.time(), until)

    def as_mark(self) -> RevocationMark:
        return RevocationMark(id=self.id, revoked=self.name, at=self.at, until=self.until)


class Inheritance(NamedTuple):
    """Lives for the student with this digest, and whether other models or settings decided them."""

    student: bytes
    lives: Lives
    is_foreign: bool


class Rebuilt(NamedTuple):
    """What a rebuild did. `changed_decisions` leaves out any that a worker announced first."""

    students: int
    changed_decisions: int


class Host(ABC):
    """Students on SQLite, or on Kafka and Redis. `opening.open_host` chooses between the two.

    Operators call it inside `connected`, and need no engine. A gateway calls it inside `running`.
    Methods raise `OperationError` while the storage cannot be used.
    """

    engine: Engine
    """A rebuild may replace it while the host runs: see `under_one_engine`."""
    place: str
    """Where the students are, for a message."""

    def __init__(self, engine: Engine | None, flags: Flags) -> None:
        if engine:
            self.engine = engine
        self.flags = flags
        """They set the courses when the host starts to serve, or rebuilds."""
        self.contents = NO_CONTENTS
        """The courses, which a running host keeps current."""
        self.notifier, self.registry = Notifier(), CollectorRegistry()

    @abstractmethod
    def connected(self) -> AbstractAsyncContextManager[None]: ...

    @abstractmethod
    def running(self) -> AbstractAsyncContextManager[None]:
        """Connected, and serving with the active engine, or in a new folder with the one given."""

    # Serving

    @abstractmethod
    async def check(self) -> None:
        """Return if events can be accepted."""

    @abstractmethod
    async def apply(self, events: Sequence[EventStruct]) -> list[Outcome]:
        """Apply events in order. Once it returns, a crash loses none that were not refused."""

    @abstractmethod
    async def conflicts(self, events: Sequence[EventStruct]) -> list[EventStruct]:
        """Those whose student is known to have other content under their id. Changes nothing."""

    @abstractmethod
    async def decisions(
        self, audience: Audience, cursor: str | None
    ) -> tuple[list[Announcement], str]:
        """What was announced after a cursor, oldest first, and the cursor to ask with next.

        With no cursor these are the current decisions; with an unknown one, a reset comes first.
        """

    @abstractmethod
    async def keep_rejected(self, rejected: Sequence[Rejected]) -> None:
        """Store records as dead letters."""

    @abstractmethod
    async def revoke(self, revocations: Sequence[Revocation]) -> None:
        """Store them, for every gateway to read. Storing one again changes nothing."""

    @abstractmethod
    async def revocations(self, position: int) -> tuple[list[Revocation], int]:
        """Those stored since a position, at first 0, in order; and the next position."""

    @abstractmethod
    async def drop_revocations(self, revocations: Sequence[Revocation]) -> None: ...

    # Reading

    async def under_one_engine(self, read: Callable[[], Awaitable[_Result]]) -> _Result:
        """Run `read`, and again if a rebuild replaced `engine` meanwhile.

        States and parameters are always those of `engine` at some moment of the call that gives
        them. So whatever this returns was made from one engine's alone.
        """
        while True:
            engine = self.engine
            try:
                result = await read()
            except Exception:
                if self.engine is engine:
                    raise
            else:
                if self.engine is engine:
                    return result

    @abstractmethod
    async def student(self, key: StudentKey) -> Student | None:
        """One student at this instant, unless they have no events."""

    async def students(self, keys: Sequence[StudentKey]) -> dict[StudentKey, Student]:
        """Those of a few students who have events."""
        return {key: found for key in keys if (found := await self.student(key))}

    @abstractmethod
    def in_class(self, course: str, group: str | None) -> AsyncIterator[list[Student]]:
        """A group's students, or with None those in no group, `STUDENTS_AT_ONCE` at a time."""

    async def in_parts(self, audience: Audience) -> AsyncIterator[list[Student]]:
        """The audience's students, a few at a time, so that a large class needs little memory."""
        course, student_id, groups = audience
        if student_id is None:
            known = groups or [group for own, group in await self.groups() if own == course]
            for group in dict.fromkeys(known):
                async for part in self.in_class(course, group):
                    yield part
        elif (found := await self.student((course, student_id))) and (
            groups is None or found.state.group in groups
        ):
            yield [found]

    async def settled(self, key: StudentKey) -> Student | None:
        """As `student`, but it waits a moment for a derivation that is due."""
        deadline = time.monotonic() + _SETTLING_SECONDS
        while found := await self.student(key):
            if not is_unsettled(state := found.state) or time.monotonic() > deadline:
                return Student(found.student_id, found.stored, state)
            await asyncio.sleep(_SETTLING_POLL_SECONDS)
        return None

    async def read(self, audience: Audience) -> list[Student]:
        """The audience's students. A read of one waits until they are `settled`."""
        if audience.student_id is not None:
            await self.settled((audience.course, audience.student_id))
        return [student async for part in self.in_parts(audience) for student in part]

    @abstractmethod
    async def learnt(self) -> Learnt:
        """The shared parameters now, for `engine`. Only read them."""

    @abstractmethod
    async def parameter_records(self) -> list[bytes]:
        """The same as they are stored, which needs no engine."""

    @abstractmethod
    async def active(self) -> Description:
        """The description of the models and settings that serve."""

    @abstractmethod
    async def active_engine(self, learn: bool) -> Engine:
        """The engine of that description, made from the bundles that the host keeps."""

    @abstractmethod
    async def groups(self) -> dict[tuple[str, str | None], int]:
        """The number of students by course and group."""

    async def courses(self) -> set[str]:
        """Those that have students, and any others that the host knows to have had some."""
        return {course for course, _ in await self.groups()}

    @abstractmethod
    async def history(self, key: StudentKey) -> list[Arrival]:
        """One student's events in the journal's order, corrections included."""

    @abstractmethod
    def journal(self) -> AsyncIterator[list[Arrival]]:
        """Every student's history, in parts."""

    @abstractmethod
    async def marks(self, keys: Sequence[StudentKey] | None = None) -> list[Mark]:
        """The marks of these students, or of all. One in their first generation has none."""

    @abstractmethod
    async def courses_of(self, student_id: str) -> set[str]:
        """The courses that have events of this id."""

    @abstractmethod
    async def live_chances(self, log: Sequence[PlayStruct]) -> Chances:
        """What the active models predict for the answers of the corrected journal, where known."""

    @abstractmethod
    def dead_letters(self) -> AsyncIterator[DeadLetter]: ...

    @abstractmethod
    async def status(self) -> dict[str, Any]:
        """What the host holds, as JSON. `problems` are the things that a person should act on."""

    @abstractmethod
    async def read_courses(self) -> Contents:
        """The courses at the journal's end."""

    # Operating

    @abstractmethod
    async def change_courses(self, plan: Plan) -> None:
        """Journal the plan's changes, all or none, whether or not anything is serving."""

    async def set_courses(
        self, given: Mapping[str, Given], if_match: str | None = None, dry_run: bool = False
    ) -> dict[str, CourseChange]:
        """Replace these parts of each course, and say what that changes."""
        outcomes = {}

        def plan(contents: Contents) -> list[Change]:
            changes = []
            for course, parts in given.items():
                own, outcomes[course] = edit(contents, course, parts, if_match)
                changes += own
            return changes

        if dry_run:
            await asyncio.to_thread(plan, await self.read_courses())
        else:
            await self.change_courses(plan)
        return outcomes

    async def export(
        self, keys: Sequence[StudentKey] | None = None, warn: Callable[[str], None] = lambda _: None
    ) -> AsyncIterator[list[bytes]]:
        """The marks and then the events of these students, or of all, as lines of JSON."""
        yield _as_lines(await self.marks(keys))
        try:
            revoked = (await self.revocations(0))[0] if keys is None else []
            yield _as_lines([one.as_mark() for one in revoked])
        except OperationError as error:
            warn(f"Warning: the export lacks any revocations of tokens, since {error}.")
        contents = NO_CONTENTS
        try:
            contents = await self.read_courses()
            if keys is None:
                yield _as_lines([*course_marks(contents)])
            async for marks in self._decided_and_learnt(keys):
                yield _as_lines(marks)
        except OperationError as error:  # An export is the way out of a damaged host.
            warn(f"Warning: the export lacks courses, stops or learnt parameters, since {error}.")
        # Elsewhere an event arrives at another time, so its date is settled here.
        dating = Dating()
        if keys is None:
            async for arrivals in self.journal():
                yield [canonical_json(dating(one)) for one in arrivals]
        for key in keys or ():
            # With no course beside them, the answers carry their skills.
            history = tagged_history(contents, await self.history(key))
            yield [canonical_json(dating(one)) for one in history]

    async def _decided_and_learnt(
        self, keys: Sequence[StudentKey] | None
    ) -> AsyncIterator[Sequence[AnyMark]]:
        audiences = [Audience(*key) for key in keys or ()]
        if keys is None:
            audiences = [*map(Audience, sorted({course for course, _ in await self.groups()}))]
        if not audiences:
            return
        active = await self.active()
        if keys is None:
            yield [*parameters_marks(await self.parameter_records(), models_digest(active))]
        for audience in audiences:
            options = options_digest(active, audience.course)
            async for part in self.in_parts(audience):
                for student in part:
                    key, state = (audience.course, student.student_id), student.state
                    yield lives_marks(key, state.generation, lives_of(state), options)

    @abstractmethod
    async def amend(self, events: Sequence[EventStruct]) -> None:
        """Journal an operator's events, in order, whether or not anything is serving."""

    @abstractmethod
    async def erase(
        self, keys: Sequence[StudentKey], unless_kept: Retention | None = None
    ) -> dict[StudentKey, int]:
        """Remove students for good, and count the events of each who was.

        A rule is checked at the last moment, and the erasure then admits play since its date.
        With no keys, it finishes any erasure that was cut short.
        """

    async def carry(self, marks: Sequence[AnyMark]) -> None:
        """Take over the marks of another host's export. Safe to call again.

        Lives count only for the events that `carry_events` was given before.
        """
        if revoked := [mark for mark in marks if isinstance(mark, RevocationMark)]:
            await self.revoke([Revocation(x.id, x.revoked, x.at, x.until) for x in revoked])
        if plain := [mark for mark in marks if isinstance(mark, Mark)]:
            await self._carry_marks(plain)
        if courses := [mark for mark in marks if isinstance(mark, CourseMark)]:
            await self.change_courses(lambda contents: carried(contents, courses))
        if len(revoked) + len(plain) + len(courses) == len(marks):
            return
        active = await self.active()
        models = models_digest(active)
        learnt = [one for one in marks if isinstance(one, ParametersMark) and one.options == models]
        if learnt:
            await self._add_parameters(records_to_add(learnt, await self.parameter_records()))
        if inheritances := [
            Inheritance(
                bytes.fromhex(one.student),
                read_lives(one),
                one.options != options_digest(active, one.course),
            )
            for one in marks
            if isinstance(one, LivesMark) and one.lives
        ]:
            await self.hand_over(inheritances)

    async def adopt(self, source: StudentKey, into: str, copies: Sequence[EventStruct]) -> None:
        """Give a student the copies of another account's events, and its masteries with them."""
        other = await self.student(source)
        check_accepted(await self.carry_events(copies, teach=False))
        if other and (masteries := masteries_to_copy(other.state)):
            await self.hand_over([Inheritance(student_digest(source[0], into), masteries, False)])

    @abstractmethod
    async def carry_events(self, events: Sequence[EventStruct], teach: bool) -> list[Outcome]:
        """Journal events from another host or account, in order and ahead of any later handover."""

    @abstractmethod
    async def hand_over(self, inheritances: Sequence[Inheritance]) -> None:
        """Give students these lives in a new generation, unless they have them already."""

    @abstractmethod
    async def _carry_marks(self, marks: Sequence[Mark]) -> None: ...

    @abstractmethod
    async def _add_parameters(self, records: Sequence[bytes]) -> None: ...

    @abstractmethod
    async def rebuild(
        self, engine: Engine, drop_courses: bool, report: Callable[[str], None]
    ) -> Rebuilt:
        """Switch every student to this engine, by applying the journal again."""


def check_accepted(outcomes: Sequence[Outcome]) -> None:
    """Raise if any of an operator's events was refused."""
    for outcome in outcomes:
        if isinstance(outcome, Refused):
            raise OperationError(f"a correction was refused: {outcome.cause}")


def _as_lines(marks: Sequence[AnyMark]) -> list[bytes]:
    return [mark.model_dump_json().encode() for mark in marks]
