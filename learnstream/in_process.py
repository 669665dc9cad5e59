"""The engine in the caller's own process: `learnstream.live()`."""

import warnings
from datetime import UTC, datetime
from os import PathLike
from typing import Any

from learnstream.engine.engine import Engine
from learnstream.engine.forecasts import forecast
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.formats.rules import Rules
from learnstream.formats.sheets.course import Tables, read_flags
from learnstream.hosts.memory import MemoryHost
from learnstream.journal.checking import Sitting, checks, forecast_before, sittings
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.course import Course, CourseChange
from learnstream.schemas.errors import naming_keywords
from learnstream.schemas.events import Event
from learnstream.schemas.forecasts import Check, StudentForecast
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import CandidateForecast, Output, StudentStatus
from learnstream.schemas.questions import Candidate, NextQuestion, NextRequest
from learnstream.schemas.reading import RecordSettings
from learnstream.schemas.settings import EngineSettings
from learnstream.training.api import Model, load, settings_from
from learnstream.tutor_engine import Document, RefusedError, TutorEngine
from learnstream.tutoring.editing import document_of, edit, read_course
from learnstream.tutoring.next_question import next_question


class Live(TutorEngine):
    """Students in memory. Late events and corrections cost one derivation of their student in
    each `apply`, and the decisions that it changes come last. Those that `set_course` changes come
    first in the next `apply`.

    >>> engine = live()
    >>> answer = {"type": "response", "event_id": "e1", "student_id": "s1", "correct": True}
    >>> [prediction] = engine.apply(answer | {"skills": ["slope"]})
    >>> engine.state("s1").skills["slope"].attempts
    1
    """

    def __init__(self, engine: Engine, rules: Rules) -> None:
        super().__init__()
        self._engine, self._rules = engine, rules
        self._host = MemoryHost(engine, rules.contents)
        self._unannounced: list[Output] = []
        self._sittings: dict[str, list[Sitting]] = {}

    def _default_course(self) -> str:
        return self._rules.course

    def _apply(
        self, events: list[Event], arrived_at: float, request: NextRequest | None
    ) -> tuple[list[Output], None]:
        for event in events:
            if event.type == "result":
                self._host.contents.of(event.course).check_result(event)
        structs, self._sittings = [*map(as_struct, events)], {}
        outputs, self._unannounced = self._unannounced, []
        refused: list[tuple[str, str]] = []
        for place, outcome in enumerate(self._host.step(structs, arrived_at)):
            if isinstance(outcome, Applied):
                outputs.append(outcome.prediction)
                outputs += outcome.decisions
            elif isinstance(outcome, Refused):
                refused.append((events[place].event_id, outcome.cause))
        outputs += self._host.settle()
        if refused:
            raise RefusedError(refused, outputs)
        return outputs, None

    def _state(self, key: StudentKey, at: datetime | None) -> StudentStatus:
        state = self._student(key)
        return self._engine.status(key, state, self._host.learnt, at or datetime.now(UTC))

    def _predict(
        self, key: StudentKey, candidates: list[Candidate], at: datetime | None
    ) -> list[CandidateForecast]:
        questions = self._host.contents.of(key[0]).curriculum.questions(candidates)
        state, moment = self._student(key), at or datetime.now(UTC)
        return self._engine.predict(key, state, questions, self._host.learnt, moment)

    def _next(self, key: StudentKey, request: NextRequest, at: datetime | None) -> NextQuestion:
        state, moment = self._student(key), at or datetime.now(UTC)
        view = self._engine.view(key, state, self._host.learnt, moment)
        return next_question(view, self._host.contents.of(key[0]).curriculum, request, moment)

    def _test(self, key: StudentKey, test: str, at: datetime | None) -> StudentForecast:
        state, content = self._student(key), self._host.contents.of(key[0])
        found = content.test(test)
        if test in state.results and (before := forecast_before(self._sat(key[0]), key[1], test)):
            return before.model_copy(deep=True)
        view = self._engine.view(key, state, self._host.learnt, at or found.at or datetime.now(UTC))
        return forecast(view, content, found)

    def _check(self, course: str, group: str | None) -> list[Check]:
        self._host.settle()
        states = self._host.states.items()
        groups = {
            key[1]: one.group
            for key, one in states
            if key[0] == course and group in (None, one.group)
        }
        return checks(self._sat(course), groups)

    def _sat(self, course: str) -> list[Sitting]:
        if course not in self._sittings:
            journal = self._host.journal(course)
            self._sittings[course] = sittings(self._engine, self._host.contents, journal)
        return self._sittings[course]

    def _course_of(self, course: str) -> Course:
        return Course(**document_of(self._host.contents.of(course)))

    def _set_course(
        self, course: str, parts: Document, dry_run: bool, if_match: str | None
    ) -> CourseChange:
        self._engine.course(course)
        changes, outcome = edit(self._host.contents, course, read_course(parts), if_match)
        if not dry_run:
            self._sittings = {}
            self._host.change_courses(changes)
            self._unannounced += self._host.settle()
        return outcome

    def _student(self, key: StudentKey) -> StudentState:
        self._host.learner.meet(key[0])
        self._host.settle()  # In case `apply` was interrupted before it could.
        return self._host.states.get(key) or StudentState()


@naming_keywords()
def live(
    model: Model | str | PathLike[str] | None = None,
    *,
    item_skills: Tables = None,
    prerequisites: Tables = None,
    tests: Tables = None,
    placement: bool = False,
    **flags: Any,
) -> Live:
    """An engine with no students yet: the starter, or a `Model` or the folder of one.

    The tables are paths or frames, or lists of them. Flags are those of `learnstream serve`
    that concern the engine, such as `policy="mastery"`, `learn=False` or `course="maths"`.
    """
    bundle = (model if isinstance(model, Model) else load(model or "starter")).bundle
    if flags.get("course") is None:
        flags["course"] = bundle.course
    reading, settings = settings_from(flags, RecordSettings, EngineSettings)
    tables = read_flags(reading, item_skills, prerequisites, placement or None, tests)
    engine = Engine([bundle], predictor=settings.predictor, policy=settings, learn=settings.learn)
    for note in tables.notes:
        warnings.warn(note, stacklevel=3)
    return Live(engine, Rules.of(reading)._replace(contents=tables.contents))
