"""What a tutor calls: the methods that `live()` and `connect()` share."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

from pydantic import BaseModel, TypeAdapter, ValidationError

from learnstream.schemas.course import Course, CourseChange
from learnstream.schemas.errors import InputError, describe, naming_keywords
from learnstream.schemas.events import Event, Identifier, Response, Timestamp, make_event
from learnstream.schemas.forecasts import Check, StudentForecast
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.list_order import in_list_order
from learnstream.schemas.outputs import CandidateForecast, Output, StudentStatus
from learnstream.schemas.questions import Candidate, Candidates, NextQuestion, NextRequest

Given = Event | Mapping[str, Any]
"""An event, or a dict of its fields. A dict with no `event_id` gets a new one."""
Document = Course | Mapping[str, Any]
"""A course, or a dict of some of its parts. Each engine checks it."""

_Value = TypeVar("_Value")
_MOMENT: TypeAdapter[datetime] = TypeAdapter(Timestamp)
_NAME: TypeAdapter[str] = TypeAdapter(Identifier)
_CANDIDATES: TypeAdapter[list[Candidate]] = TypeAdapter(Candidates)
_REQUEST = TypeAdapter(NextRequest)
_FAILURES_KEPT = 100


class RefusedError(InputError):
    """Some events were refused, and all the others applied.

    `refused` has the id and the cause of each, and `outputs` what the others gave.
    """

    def __init__(self, refused: list[tuple[str, str]], outputs: list[Output]) -> None:
        super().__init__(refused, outputs)
        self.refused, self.outputs = refused, outputs

    def __str__(self) -> str:
        return "event {!r}: {}".format(*self.refused[0])


class Turn(NamedTuple):
    """What some events gave, and the question to ask after them."""

    outputs: list[Output]
    next: NextQuestion


class TutorEngine(ABC):
    """Students' states, moved on event by event. Use it from one thread at a time.

    `at` is a time with a zone; now by default.
    """

    def __init__(self) -> None:
        # A simulation tells its time only to `next`, and its events must not pass for misdated.
        self._asked_at: dict[StudentKey, float] = {}
        self._owed: deque[tuple[set[tuple[str, str, str]], list[Output]]]
        self._owed = deque(maxlen=_FAILURES_KEPT)
        """For each call that raised, the events that it applied and their outputs."""

    def apply(
        self, events: Given | Iterable[Given], *, at: datetime | str | None = None
    ) -> list[Output]:
        """Apply one event or several, and give each one's prediction and then its decisions.

        They arrive `at` that time: by default now, or the `at` of their student's latest `next`.
        A repeat gives nothing. An invalid event raises `InputError` before any is applied; a
        refused one raises `RefusedError` after the rest, whose outputs a retry gives again.
        """
        checked = self._events(events)
        return self._deliver(checked, at, None)[0]

    def turn(
        self, events: Given | Iterable[Given], *, at: datetime | str | None = None, **choice: Any
    ) -> Turn:
        """`apply`, and then `next` for the last event's student.

        A gateway does both in one request, unless there is an `at` or a long choice.
        """
        request = _checked(_REQUEST, choice, "next")
        choice = dict(request)  # An iterator among them is now spent.
        if not (checked := self._events(events)):
            raise InputError("a turn needs an event, to say whose it is")
        last = checked[-1]
        outputs, question = self._deliver(checked, at, request if at is None else None)
        self._asked_at.pop((last.course, last.student_id), None)
        try:
            question = question or self.next(last.student_id, at=at, course=last.course, **choice)
        except Exception:
            self._owed.append((_names(checked), outputs))
            raise
        return Turn(outputs, question)

    def state(
        self, student_id: str, *, at: datetime | str | None = None, course: str | None = None
    ) -> StudentStatus:
        """Every skill that the student has practised, and the post-test forecast."""
        return self._state(self._key(student_id, course), _moment(at))

    def predict(
        self,
        student_id: str,
        candidates: Iterable[Candidate | Mapping[str, Any]],
        *,
        at: datetime | str | None = None,
        course: str | None = None,
    ) -> list[CandidateForecast]:
        """The chance of each question, given by `item` and `skills`, if it were asked next."""
        questions = _checked(_CANDIDATES, list(candidates), "candidates")
        return self._predict(self._key(student_id, course), questions, _moment(at))

    @naming_keywords()
    def next(
        self,
        student_id: str,
        *,
        at: datetime | str | None = None,
        course: str | None = None,
        **choice: Any,
    ) -> NextQuestion:
        """The question to ask. The other keywords are the fields of `NextRequest`."""
        request = _checked(_REQUEST, choice, "next")
        key, moment = self._key(student_id, course), _moment(at)
        if moment is None:
            self._asked_at.pop(key, None)
        else:
            self._asked_at[key] = moment.timestamp()
        return self._next(key, request, moment)

    def test(
        self,
        student_id: str,
        test: str,
        *,
        at: datetime | str | None = None,
        course: str | None = None,
    ) -> StudentForecast:
        """The forecast for a test taken `at` that time, by default its date, with no more practice.

        Once there is a result, it comes with the forecast from just before the test.
        """
        return self._test(self._key(student_id, course), _checked(_NAME, test, "test"), _moment(at))

    def check(self, *, group: str | None = None, course: str | None = None) -> list[Check]:
        """For each test that has results, what was forecast just before it and what happened."""
        return self._check(_checked(_NAME, course or self._default_course(), "course"), group)

    def course(self, *, course: str | None = None) -> Course:
        """The course's items, prerequisites, tests and placement."""
        return self._course_of(_checked(_NAME, course or self._default_course(), "course"))

    def set_course(
        self,
        parts: Document,
        *,
        course: str | None = None,
        dry_run: bool = False,
        if_match: str | None = None,
    ) -> CourseChange:
        """Replace the parts that are named, and say what that changes.

        With `if_match`, it raises `InputError` unless that is the `etag` of the latest change.
        """
        name = _checked(_NAME, course or self._default_course(), "course")
        return self._set_course(name, parts, dry_run, if_match)

    @abstractmethod
    def _test(self, key: StudentKey, test: str, at: datetime | None) -> StudentForecast: ...

    @abstractmethod
    def _check(self, course: str, group: str | None) -> list[Check]: ...

    @abstractmethod
    def _course_of(self, course: str) -> Course: ...

    @abstractmethod
    def _set_course(
        self, course: str, parts: Document, dry_run: bool, if_match: str | None
    ) -> CourseChange: ...

    @abstractmethod
    def _default_course(self) -> str: ...

    @abstractmethod
    def _apply(
        self, events: list[Event], arrived_at: float, request: NextRequest | None
    ) -> tuple[list[Output], NextQuestion | None]:
        """The outputs, and the `next` for any `request` if that can come with them."""

    @abstractmethod
    def _state(self, key: StudentKey, at: datetime | None) -> StudentStatus: ...

    @abstractmethod
    def _predict(
        self, key: StudentKey, candidates: list[Candidate], at: datetime | None
    ) -> list[CandidateForecast]: ...

    @abstractmethod
    def _next(self, key: StudentKey, request: NextRequest, at: datetime | None) -> NextQuestion: ...

    def _deliver(
        self, events: list[Event], at: datetime | str | None, request: NextRequest | None
    ) -> tuple[list[Output], NextQuestion | None]:
        """`_apply`, with the outputs that an earlier call with any of these events still owes."""
        try:
            outputs, question = self._apply(events, self._arrival(events, at), request)
        except RefusedError as error:
            error.outputs[:0] = self._take_owed(events)
            refused = {event_id for event_id, _ in error.refused}
            if error.outputs:
                applied = _names(one for one in events if one.event_id not in refused)
                self._owed.append((applied or _names(events), [*error.outputs]))
            raise
        return self._take_owed(events) + outputs if self._owed else outputs, question

    def _take_owed(self, events: list[Event]) -> list[Output]:
        names = _names(events)
        due = [one for one in self._owed if not names.isdisjoint(one[0])]
        for one in due:
            self._owed.remove(one)
        return [output for _, outputs in due for output in outputs]

    def _events(self, given: Given | Iterable[Given]) -> list[Event]:
        if isinstance(given, (Response, dict, BaseModel, Mapping)):
            return [self._event(given)]
        return in_list_order(list(map(self._event, given)))

    def _event(self, given: Given) -> Event:
        if not isinstance(given, Event):
            fields = {"course": self._default_course(), **given}
            if "event_id" not in fields:
                fields["event_id"] = uuid4().hex
            return make_event(fields)
        if "course" in given.model_fields_set or given.course == self._default_course():
            return given
        return given.model_copy(update={"course": self._default_course()})

    def _arrival(self, events: list[Event], at: datetime | str | None) -> float:
        if moment := _moment(at):
            return moment.timestamp()
        keys = [(event.course, event.student_id) for event in events] if self._asked_at else ()
        if not (asked := [self._asked_at[key] for key in keys if key in self._asked_at]):
            return time.time()
        return max(*asked, min(time.time(), latest_date(events)))

    def _key(self, student_id: str, course: str | None) -> StudentKey:
        if not isinstance(student_id, str):
            raise InputError("student_id must be text")
        _checked(_NAME, student_id, "student_id")
        return _checked(_NAME, course or self._default_course(), "course"), student_id


def latest_date(events: Iterable[Event]) -> float:
    """The highest timestamp, as Unix time; 0 if there is none."""
    return max((one.timestamp.timestamp() for one in events if one.timestamp), default=0.0)


def _names(events: Iterable[Event]) -> set[tuple[str, str, str]]:
    return {(one.course, one.student_id, one.event_id) for one in events}


def _moment(at: datetime | str | None) -> datetime | None:
    return None if at is None else _checked(_MOMENT, at, "at")


def _checked(adapter: TypeAdapter[_Value], value: object, name: str) -> _Value:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InputError(f"{name}: {describe(error)}") from None
