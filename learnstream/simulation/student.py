"""One simulated student, played an event at a time."""

import math
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from learnstream.schemas.events import DEFAULT_COURSE, Action, Profile, Response
from learnstream.schemas.posttest import PostTestResult
from learnstream.simulation.game import ACTIVITIES, MOVE, PRACTICE, SKILLS, TEST, Activity, Item

LESSON_START = datetime(2026, 1, 12, 9, tzinfo=UTC)

_GUESS, _SLIP = 0.18, 0.04
_SHARE_OF_ANSWERS = 0.2
_CHANGES_TOPIC = 0.12
_GAIN_FROM_ANSWER, _GAIN_FROM_ACTIVITY = 0.2, 0.04
_HIGHEST_LEVEL = 5.0


class SimulatedStudent:
    """Has a level in each skill, which answers and attentive play raise unless `learns` is false.

    Levels grow smoothly and items differ, so none of learnstream's models is the true one. The
    same id and seed give the same student and the same event ids.

    >>> student = SimulatedStudent("sim-001")
    >>> student.answer("microbes").event_id
    'sim-001-1'
    """

    def __init__(
        self,
        student_id: str,
        seed: int = 0,
        *,
        learns: bool = True,
        group: str | None = None,
        course: str = DEFAULT_COURSE,
        start: datetime = LESSON_START,
    ) -> None:
        self.student_id, self.learns, self.group, self.course = student_id, learns, group, course
        self.now = start
        self._random = random = Random(f"{seed}/{student_id}")
        ability, interest = random.gauss(), random.gauss()
        self._focus = sigmoid(0.8 + 0.7 * interest + 0.3 * ability - 0.8 * (not learns))
        self._pace = math.exp(0.25 * ability + random.gauss(0, 0.3)) if learns else 0.0
        usual = -0.7 + 0.8 * ability if learns else -2.4 + 0.3 * ability
        self._levels = {skill: random.gauss(usual, 0.6) for skill in SKILLS}
        self._survey = {f"pretest_{item.name}": float(self._gets_right(item)) for item in TEST}
        self._survey["interest"] = min(max(round(3 + interest + random.gauss(0, 0.7)), 1), 5)
        self._topic, self._location = random.choice(SKILLS), "camp"
        self._plan: Activity | None = None
        self._events = 0

    def profile(self) -> Profile:
        """The pre-test and the survey, both taken before play."""
        return Profile(**self._names("profile"), values=dict(self._survey))

    def step(self, stopped: Collection[str] = ()) -> Action | Response:
        """Free play: about four actions to one answer, and no answer on a `stopped` skill."""
        open_skills = [skill for skill in SKILLS if skill not in stopped]
        if open_skills and (self._topic in stopped or self._random.random() < _CHANGES_TOPIC):
            self._topic = self._random.choice(open_skills)
        if open_skills and self._random.random() < _SHARE_OF_ANSWERS:
            return self.answer(self._topic)
        return self.act()

    def play_up_to(self, skill: str, item: str) -> list[Action | Response]:
        """Free play on a skill, which ends with the answer to the item that a tutor chose."""
        self._topic, events = skill, []
        while self._random.random() >= _SHARE_OF_ANSWERS:
            events.append(self.act())
        return [*events, self.answer(skill, item)]

    def act(self) -> Action:
        """Do something, or first walk to where it is done."""
        plan, self._plan = self._plan or self._choose_activity(), None
        if plan.location != self._location:
            self._plan, self._location = plan, plan.location
            seconds = self._spend(8.0)
            return Action(**self._next_event(), action=MOVE, values={"seconds": seconds})
        seconds = self._spend(plan.usual_seconds * (0.4 + self._focus if plan.skill else 1))
        if plan.skill:
            self._learn(plan.skill, _GAIN_FROM_ACTIVITY * min(seconds / plan.usual_seconds, 2))
        return Action(
            **self._next_event(),
            action=plan.action,
            target=plan.target,
            values={"seconds": seconds},
        )

    def answer(self, skill: str, item: str | None = None) -> Response:
        """Answer one of `ITEMS[skill]`, by default any, and learn from the feedback."""
        by_name = {question.name: question for question in PRACTICE[skill]}
        question = by_name[item] if item else self._random.choice(PRACTICE[skill])
        correct = self._gets_right(question)
        self._spend(18.0)
        self._learn(skill, _GAIN_FROM_ANSWER)
        return Response(**self._next_event(), item=question.name, skills=(skill,), correct=correct)

    def take_posttest(self) -> PostTestResult:
        """One mark for each of the test's items, by what the student knows now."""
        marks = tuple(float(self._gets_right(item)) for item in TEST)
        return PostTestResult(marks, sum(marks))

    def _choose_activity(self) -> Activity:
        choices = ACTIVITIES[self._topic if self._random.random() < self._focus else None]
        nearby = [activity for activity in choices if activity.location == self._location]
        return self._random.choice(nearby if nearby and self._random.random() < 0.85 else choices)

    def _gets_right(self, item: Item) -> bool:
        knows = sigmoid(1.5 * (self._levels[item.skill] - item.difficulty))
        return self._random.random() < _GUESS + (1 - _GUESS - _SLIP) * knows

    def _learn(self, skill: str, gain: float) -> None:
        self._levels[skill] = min(self._levels[skill] + self._pace * gain, _HIGHEST_LEVEL)

    def _spend(self, usual_seconds: float) -> int:
        seconds = math.ceil(usual_seconds * self._random.lognormvariate(0, 0.45))
        self.now += timedelta(seconds=seconds)
        return seconds

    def _next_event(self) -> dict[str, Any]:
        self._events += 1
        return self._names(self._events) | {"timestamp": self.now, "location": self._location}

    def _names(self, event: int | str) -> dict[str, Any]:
        return {
            "event_id": f"{self.student_id}-{event}",
            "student_id": self.student_id,
            "course": self.course,
            "group": self.group,
        }


def sigmoid(logit: float) -> float:
    """The chance that a logit stands for."""
    return 1 / (1 + math.exp(-logit))
