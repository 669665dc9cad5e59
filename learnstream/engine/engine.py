"""The engine that workers, `replay`, `evaluate` and `serve` all call."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Self

from learnstream.engine.course import Course, Courses
from learnstream.engine.description import Description, differences, policy_settings
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.outcomes import Step
from learnstream.engine.state import StudentState
from learnstream.engine.step import Stepper
from learnstream.engine.view import View, as_decision
from learnstream.models.bundle import BEST, Bundle, starter_bundle
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.event_structs import EventStruct, ResponseStruct
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import CandidateForecast, Decision, StudentStatus
from learnstream.schemas.settings import EngineSettings, PolicySettings
from learnstream.tutoring.contents import NO_CONTENTS, Contents
from learnstream.tutoring.curriculum import Candidate
from learnstream.tutoring.policies.policy import Policy
from learnstream.tutoring.policies.registry import make_policy


class Engine(Courses):
    """Applies events to students' states, and reads those states. With no bundle, the starter.

    It keeps nothing: states, shared parameters and the time come in as arguments.

    >>> answer = ResponseStruct(event_id="e1", student_id="s1", skills=("slope",), correct=True)
    >>> (outcome,) = Engine().step({}, [answer]).outcomes
    >>> outcome.prediction.skills["slope"].attempts
    1
    """

    def __init__(
        self,
        bundles: Iterable[Bundle] = (),
        *,
        predictor: str = BEST,
        policy: PolicySettings | None = None,
        learn: bool = True,
    ) -> None:
        self._predictor, self._policy = predictor, make_policy(policy or PolicySettings())
        self.learns = learn
        by_course = policy.by_course if isinstance(policy, EngineSettings) else {}
        self._policies = {name: make_policy(own) for name, own in sorted(by_course.items())}
        super().__init__(bundles, predictor, self._policy, self._policies, learn)

    @classmethod
    def from_settings(cls, settings: EngineSettings) -> Self:
        bundles = map(load_bundle, settings.model)
        return cls(bundles, predictor=settings.predictor, policy=settings, learn=settings.learn)

    @classmethod
    def from_description(
        cls, stored: Description, bundles: Iterable[Bundle], *, learn: bool = True
    ) -> Self:
        """The engine described, given its trained bundles. A starter is today's starter."""
        by_course = {name: policy_settings(own) for name, own in stored.get("policies", {}).items()}
        usual = policy_settings(stored["policy"]).model_dump()
        policy = EngineSettings(**usual, by_course=by_course)
        starter = [starter_bundle()] if stored["starter"] else []
        return cls([*bundles, *starter], predictor=stored["predictor"], policy=policy, learn=learn)

    def with_policies(self, changes: Mapping[str, PolicySettings]) -> Self:
        """This engine, but for the settings that are given for these courses."""
        stored = self.describe()
        own = stored.get("policies", {})
        for name, given in changes.items():
            own[name] = own.get(name, stored["policy"]) | given.model_dump(exclude_unset=True)
        bundles = (course.bundle for course in self.courses.values())
        return self.from_description(stored | {"policies": own}, bundles, learn=self.learns)

    def step(
        self,
        states: Mapping[StudentKey, StudentState],
        events: Sequence[EventStruct],
        learnt: Learnt | Learner | None = None,
        arrivals: Sequence[float | None] | None = None,
        journalled: bool = False,
        contents: Contents = NO_CONTENTS,
    ) -> Step:
        """Apply events in order. A student missing from `states` is new.

        Under a `Learnt`, or the priors, no argument changes and the step gives evidence. A
        `Learner` instead learns from each answer before the next is predicted. `arrivals` date
        undated events for display. `journalled` events may be late or misdated: see `admit` in
        `timeline`. No id is checked here: leaving out repeats is the caller's job. A result
        counts only if `contents` has its test.
        """
        stepper = Stepper(self, states, journalled)
        stepper.contents = contents
        outcomes = stepper.step(events, arrivals, learnt)
        return Step(stepper.close(), outcomes, stepper.evidence)

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first real event does not wait."""
        learner = Learner(self)
        for name in filter(self.serves, [*self.courses, ""]):
            answer = ResponseStruct(
                event_id="", student_id="", course=name, skills=("",), correct=True
            )
            for piece in self.step({}, [answer]).evidence:
                learner.fold(piece)
            self.view((name, ""), StudentState()).outlook("").branches()

    def view(
        self,
        key: StudentKey,
        state: StudentState,
        learnt: Learnt | None = None,
        at: datetime | None = None,
    ) -> View:
        """The student at a moment. With none, as for an answer that has no timestamp."""
        return View(
            self._course_of(key, state), key, state, learnt.of(key[0]) if learnt else None, at
        )

    def status(
        self,
        key: StudentKey,
        state: StudentState,
        learnt: Learnt | None = None,
        at: datetime | None = None,
    ) -> StudentStatus:
        return self.view(key, state, learnt, at).status()

    def predict(
        self,
        key: StudentKey,
        state: StudentState,
        candidates: Sequence[Candidate],
        learnt: Learnt | None = None,
        at: datetime | None = None,
    ) -> list[CandidateForecast]:
        """For each candidate, the `response.predicted` that an answer at that time would get."""
        return self.view(key, state, learnt, at).forecasts(candidates)

    def decisions(self, key: StudentKey, state: StudentState) -> list[Decision]:
        """The latest decision on each skill that ever had one, exactly as it was published."""
        course = self._course_of(key, state)
        return [
            as_decision(course, key, state.generation, name, skill.decision)
            for name, skill in state.skills.items()
            if skill.decision
        ]

    def describe(self) -> Description:
        """The layouts and policies, as JSON. With the journal, they decide every output."""
        usual = _described(self._policy)
        own = {name: _described(policy) for name, policy in self._policies.items()}
        policies = {name: policy for name, policy in own.items() if policy != usual}
        return {
            "bundles": {name: course.id for name, course in sorted(self.courses.items())},
            "starter": self._starter and self._starter.id,
            "predictor": self._predictor,
            "policy": usual,
        } | ({"policies": policies} if policies else {})

    def differences(self, stored: Description) -> list[str]:
        """What keeps this engine from going on with the states of the one described."""
        return differences(stored, self.describe())

    def _course_of(self, key: StudentKey, state: StudentState) -> Course:
        course = self.course(key[0])
        state.check_model(course.id)
        return course


def _described(policy: Policy) -> Description:
    own = {"policy", *policy.own_settings.model_fields}
    return policy.settings.model_dump(mode="json", include=own)
