"""The engine that workers, `replay`, `evaluate` and `serve` all call."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from learnstream.engine import views
from learnstream.engine.batch import step_course
from learnstream.engine.bundle import BEST, Bundle
from learnstream.engine.bundle_files import load_bundle
from learnstream.engine.course import Course
from learnstream.engine.outcomes import Applied, Refused, Step
from learnstream.engine.policies.registry import make_policy
from learnstream.engine.state import StudentState
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import AnyPlay
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import CandidateForecast, Decision, StudentStatus
from learnstream.schemas.settings import EngineSettings, PolicySettings


class Engine:
    """Serves each bundle's course; with no bundle, the starter serves any course.

    >>> from learnstream.schemas.events import Response
    >>> answer = Response(event_id="e1", student_id="s1", skills=("slope",), correct=True)
    >>> states, (outcome,) = Engine().step({}, [answer])
    >>> outcome.prediction.response.predicted
    0.4125
    """

    def __init__(
        self,
        bundles: Iterable[Bundle] = (),
        *,
        predictor: str = BEST,
        policy: PolicySettings | None = None,
    ) -> None:
        self._predictor, self._policy = predictor, make_policy(policy or PolicySettings())
        self.courses: dict[str, Course] = {}
        for bundle in bundles:
            if bundle.course in self.courses:
                raise InputError(f"two bundles are for course {bundle.course!r}; give one")
            self.courses[bundle.course] = Course(bundle, predictor, self._policy)
        self._starter = None if self.courses else Course(Bundle(), predictor, self._policy)

    @classmethod
    def from_settings(cls, settings: EngineSettings) -> Self:
        return cls(map(load_bundle, settings.model), predictor=settings.predictor, policy=settings)

    def step(self, states: Mapping[StudentKey, StudentState], events: Sequence[AnyPlay]) -> Step:
        """Apply events in order. A student missing from `states` is new. Arguments are unchanged.

        Repeats are not noticed here; `step_once` leaves them out.
        """
        places: defaultdict[str, list[int]] = defaultdict(list)
        for place, event in enumerate(events):
            places[event.course].append(place)
        if len(places) == 1 and self.serves(events[0].course):
            return step_course(self.course(events[0].course), states, events)
        changed: dict[StudentKey, StudentState] = {}
        outcomes: dict[int, Applied | Refused] = {}
        for name, own in places.items():
            if course := self.courses.get(name, self._starter):
                step = step_course(course, states, [events[place] for place in own])
                changed |= step.states
                outcomes.update(zip(own, step.outcomes, strict=True))
            else:
                outcomes |= dict.fromkeys(own, Refused("unknown_course", self._no_bundle(name)))
        return Step(changed, [outcomes[place] for place in range(len(events))])

    def serves(self, course: str) -> bool:
        return self._starter is not None or course in self.courses

    def course(self, name: str) -> Course:
        """What serves this course; `InputError` if nothing does."""
        course = self.courses.get(name, self._starter)
        if course is None:
            raise InputError(self._no_bundle(name))
        return course

    def status(self, key: StudentKey, state: StudentState) -> StudentStatus:
        return views.student_status(self._course_of(key, state), key, state)

    def predict(
        self, key: StudentKey, state: StudentState, candidates: Sequence[views.Candidate]
    ) -> list[CandidateForecast]:
        return views.candidate_forecasts(self._course_of(key, state), state, candidates)

    def decisions(self, key: StudentKey, state: StudentState) -> list[Decision]:
        """The latest decision on each skill that ever had one, exactly as it was published."""
        course = self._course_of(key, state)
        return [
            views.as_decision(course, key, state.generation, name, skill.decision)
            for name, skill in state.skills.items()
            if skill.decision
        ]

    def describe(self) -> dict[str, Any]:
        """All that decides the outputs, as JSON: equal descriptions mean equal results."""
        return {
            "bundles": {name: course.id for name, course in sorted(self.courses.items())},
            "starter": self._starter and self._starter.id,
            "predictor": self._predictor,
            "policy": self._policy.settings.model_dump(include=set(PolicySettings.model_fields)),
        }

    def _course_of(self, key: StudentKey, state: StudentState) -> Course:
        course = self.course(key[0])
        course.check(state)
        return course

    def _no_bundle(self, name: str) -> str:
        served = ", ".join(map(repr, self.courses))
        return f"no bundle serves course {name!r}; there are bundles for {served}"
