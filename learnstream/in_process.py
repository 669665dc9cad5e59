"""The engine in the caller's own process: `learnstream.live()`."""

import time
import warnings
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from os import PathLike
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from learnstream.engine.dating import seconds_of
from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.formats.rules import Rules, load_rules
from learnstream.formats.sheets.course import read_prerequisites
from learnstream.formats.sources import Source
from learnstream.hosts.memory import MemoryHost
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError, describe, naming_keywords
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import Event, Response, Timestamp, make_event
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.list_order import in_list_order
from learnstream.schemas.outputs import CandidateForecast, Output, StudentStatus
from learnstream.schemas.questions import Candidate, Candidates, NextQuestion, NextRequest
from learnstream.schemas.reading import RecordSettings
from learnstream.schemas.settings import EngineSettings
from learnstream.training.api import Model, load, settings_from
from learnstream.tutoring.curriculum import Curriculum
from learnstream.tutoring.next_question import next_question

Given = Event | Mapping[str, Any]
"""An event, or a dict of its fields."""

_Name = tuple[str, str, str]
_Value = TypeVar("_Value")
_MOMENT: TypeAdapter[datetime] = TypeAdapter(Timestamp)
_CANDIDATES: TypeAdapter[list[Candidate]] = TypeAdapter(Candidates)
_REQUEST = TypeAdapter(NextRequest)


class RefusedError(InputError):
    """Some events were refused, and all the others applied.

    `refused` has the id and the cause of each, and `outputs` what the others gave. A retry of
    those others gives their outputs too.
    """

    def __init__(self, refused: list[tuple[str, str]], outputs: list[Output]) -> None:
        super().__init__(refused, outputs)
        self.refused, self.outputs = refused, outputs

    def __str__(self) -> str:
        return "event {!r}: {}".format(*self.refused[0])


class Live:
    """Students' states in memory, moved on event by event. Use it from one thread at a time.

    Its methods give what the gateway's routes give. `at` is a time with a zone; now by default.

    >>> engine = live()
    >>> answer = {"type": "response", "event_id": "e1", "student_id": "s1", "correct": True}
    >>> [prediction] = engine.apply(answer | {"skills": ["slope"]})
    >>> engine.state("s1").skills["slope"].attempts
    1
    """

    def __init__(self, engine: Engine, rules: Rules, curriculum: Curriculum) -> None:
        self._engine, self._rules, self._curriculum = engine, rules, curriculum
        self._host = MemoryHost(engine, rules.items)
        self._asked_at: dict[StudentKey, float] = {}
        self._withheld: dict[_Name, list[Output]] = {}

    def apply(
        self, events: Given | Iterable[Given], *, at: datetime | str | None = None
    ) -> list[Output]:
        """Apply one event or several, and give each one's prediction and then its decisions.

        They arrive `at` that time: by default now, or the `at` of their student's latest `next`.
        A repeat gives nothing. Late events and corrections cost one derivation of their student
        in each call, and the decisions that it changes come last. An invalid event raises
        `InputError` before any is applied; a refused one raises `RefusedError` after the rest.
        """
        if isinstance(events, (Response, dict, BaseModel, Mapping)):
            checked = [self._completed(events)]
        else:
            checked = in_list_order(list(map(self._completed, events)))
        arrived_at = self._now(checked) if at is None else _moment(at).timestamp()
        outputs: list[Output] = []
        refused: list[tuple[str, str]] = []
        for place, outcome in enumerate(self._host.step(checked, arrived_at)):
            if isinstance(outcome, Applied):
                outputs.append(outcome.prediction)
                outputs += outcome.decisions
            elif isinstance(outcome, Refused):
                refused.append((checked[place].event_id, outcome.cause))
            else:
                outputs += self._withheld.pop(_name(checked[place]), ())
        outputs += self._host.settle()
        if refused:
            self._withhold(outputs)
            raise RefusedError(refused, outputs)
        return outputs

    def state(
        self, student_id: str, *, at: datetime | str | None = None, course: str | None = None
    ) -> StudentStatus:
        """Every skill that the student has practised, and the post-test forecast."""
        return self._engine.status(
            *self._student(student_id, course), self._host.learnt, _moment(at)
        )

    def predict(
        self,
        student_id: str,
        candidates: Iterable[Candidate | Mapping[str, Any]],
        *,
        at: datetime | str | None = None,
        course: str | None = None,
    ) -> list[CandidateForecast]:
        """The chance of each question, given by `item` and `skills`, if it were asked next."""
        questions = self._curriculum.questions(
            _checked(_CANDIDATES, list(candidates), "candidates")
        )
        key, state = self._student(student_id, course)
        return self._engine.predict(key, state, questions, self._host.learnt, _moment(at))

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
        key, state = self._student(student_id, course)
        moment = _moment(at)
        if at is None:
            self._asked_at.pop(key, None)
        else:
            self._asked_at[key] = moment.timestamp()
        view = self._engine.view(key, state, self._host.learnt, moment)
        return next_question(view, self._curriculum, request, moment)

    def _now(self, events: list[EventStruct]) -> float:
        """The real time, unless a simulation has asked one of these students at another."""
        keys = [(event.course, event.student_id) for event in events] if self._asked_at else ()
        if not (asked := [self._asked_at[key] for key in keys if key in self._asked_at]):
            return time.time()
        return max(*asked, min(time.time(), max(seconds_of(event) or 0.0 for event in events)))

    def _withhold(self, outputs: list[Output]) -> None:
        """Keep outputs for a retry. A decision goes with its student's latest event before it."""
        latest: dict[StudentKey, _Name] = {}
        for output in outputs:
            key = output.course, output.student_id
            if output.type == "prediction" or key not in latest:
                latest[key] = _name(output)
            self._withheld.setdefault(latest[key], []).append(output)

    def _completed(self, given: Given) -> EventStruct:
        event = given if isinstance(given, Event) else make_event(dict(given))
        return self._rules.with_skills(as_struct(self._rules.with_course(event)))

    def _student(self, student_id: str, course: str | None) -> tuple[StudentKey, StudentState]:
        if not isinstance(student_id, str):
            raise InputError("student_id must be text")
        key = course or self._rules.course, student_id
        self._host.learner.meet(key[0])
        self._host.settle()  # In case `apply` was interrupted before it could.
        return key, self._host.states.get(key) or StudentState()


@naming_keywords()
def live(
    model: Model | str | PathLike[str] | None = None,
    *,
    item_skills: Source | None = None,
    prerequisites: Source | None = None,
    placement: bool = False,
    **flags: Any,
) -> Live:
    """An engine with no students yet: the starter, or a `Model` or the folder of one.

    The two tables are paths or frames. Flags are those of `learnstream serve` that concern the
    engine, such as `policy="mastery"`, `learn=False` or `course="maths"`.
    """
    bundle = (model if isinstance(model, Model) else load(model or "starter")).bundle
    if flags.get("course") is None:
        flags["course"] = bundle.course
    reading, settings = settings_from(flags, RecordSettings, EngineSettings)
    rules = load_rules(reading, item_skills)
    requires = {} if prerequisites is None else read_prerequisites(prerequisites, reading)
    engine = Engine([bundle], predictor=settings.predictor, policy=settings, learn=settings.learn)
    curriculum = Curriculum(rules.item_skills, requires, placement, rules.choices)
    if note := curriculum.note:
        warnings.warn(note, stacklevel=3)
    return Live(engine, rules, curriculum)


def _name(about: EventStruct | Output) -> _Name:
    return about.course, about.student_id, about.event_id


def _moment(at: datetime | str | None) -> datetime:
    return datetime.now(UTC) if at is None else _checked(_MOMENT, at, "at")


def _checked(adapter: TypeAdapter[_Value], value: object, name: str) -> _Value:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InputError(f"{name}: {describe(error)}") from None
