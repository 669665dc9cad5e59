"""The batch step for one course."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import ints, published, rows_to_bytes
from learnstream.engine.course import Course
from learnstream.engine.ledger import Entry, Ledger, Slot
from learnstream.engine.outcomes import Applied, Refused, Step
from learnstream.engine.skills.trace import trace
from learnstream.engine.state import LastDecision, SkillState, StudentState
from learnstream.engine.views import as_decision
from learnstream.schemas.events import Event, Response, Resume
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT
from learnstream.schemas.outputs import (
    Decision,
    PostTestForecast,
    Prediction,
    Reason,
    ResponseForecast,
    SkillStatus,
)

_TOO_MANY_SKILLS = Refused(
    "too_many_skills", f"the student would have more than {MAX_SKILLS_PER_STUDENT} skills"
)


class _Reading(NamedTuple):
    """One pair just after its question."""

    attempts: int
    p_correct: float
    p_mastery: float | None
    found: Reason | None


def step_course(
    course: Course, states: Mapping[StudentKey, StudentState], events: Sequence[Event]
) -> Step:
    """Keep the books, run each model over the whole batch, then decide event by event."""
    ledger = Ledger(course.bundle, states)
    entries = [ledger.add(event) for event in events]
    for student in ledger.students.values():
        course.check(student.was)
    batch = _Batch(course, ledger)
    outcomes = [batch.apply(entry) if entry else _TOO_MANY_SKILLS for entry in entries]
    return Step(batch.states(events[0].course), outcomes)


class _Batch:
    """The models' numbers for a ledger, handed out in the order of its entries."""

    def __init__(self, course: Course, ledger: Ledger) -> None:
        self._course, self._ledger = course, ledger
        self._knowledge = [student.was.knowledge for student in ledger.students.values()]
        self._play = [student.was.play for student in ledger.students.values()]
        self._forecasts: Iterator[PostTestForecast | None] = repeat(None)
        if ledger.has_questions:
            self._run_skill_models()
        self._run_posttest_model()

    def _run_skill_models(self) -> None:
        course, ledger = self._course, self._ledger
        answers, practice = ledger.answers()
        questions = answers.questions
        stored_skills = [(slot.name, slot.was.knowledge) for slot in ledger.slots]
        # Most events are actions, so only the students who answered are unpacked.
        answering, rows = np.unique(answers.students, return_inverse=True)
        stored_students = [self._knowledge[student] for student in answering.tolist()]
        knowledge = course.knowledge(stored_students, stored_skills)
        before, after, final = trace(course.model, knowledge, answers._replace(students=rows))

        outlook = course.outlook(after.per_pair(questions), questions.skills, practice)
        self._predicted = iter(published(course.model.predict(before, questions)))
        self._readings = map(
            _Reading,
            practice.attempts.tolist(),
            published(outlook.now),
            repeat(None) if outlook.mastery is None else published(outlook.mastery),
            course.policy.reasons(outlook),
        )
        self._skill_knowledge = rows_to_bytes(final.skills)
        for student, row in zip(answering.tolist(), rows_to_bytes(final.students), strict=True):
            self._knowledge[student] = row

    def _run_posttest_model(self) -> None:
        model = self._course.bundle.posttest
        if model is None:
            return
        plays = [
            (entry.student.row, entry.event, entry.gap)
            for entry in self._ledger.entries
            if entry.event.type != "resume"
        ]
        if plays:
            students, events, gaps = zip(*plays, strict=True)
            play = self._course.play(self._play)
            play, forecasts = model.advance(play, ints(students), events, np.array(gaps))
            self._play, self._forecasts = rows_to_bytes(play), iter(forecasts)

    def apply(self, entry: Entry) -> Applied:
        event = entry.event
        response, skills = None, None
        decisions: list[Decision] = []
        if event.type == "response" or event.type == "resume":
            predicted = next(self._predicted)
            if event.type == "response":
                known = self._course.bundle.knows(event.item, event.skills)
                response = ResponseForecast(
                    item=event.item, correct=event.correct, predicted=predicted, known=known
                )
            slots = entry.student.slots
            skills = {
                name: self._decide(entry, event, slots[name], decisions) for name in event.skills
            }
        prediction = Prediction(
            course=event.course,
            student_id=event.student_id,
            group=entry.group,
            event_id=event.event_id,
            generation=entry.student.was.generation,
            seq=entry.seq,
            model=self._course.id,
            late=entry.late,
            response=response,
            skills=skills or None,
            posttest=None if event.type == "resume" else next(self._forecasts),
        )
        return Applied(prediction, tuple(decisions))

    def _decide(
        self, entry: Entry, event: Response | Resume, slot: Slot, decisions: list[Decision]
    ) -> SkillStatus:
        attempts, p_correct, p_mastery, found = next(self._readings)
        held = reason = slot.decision.reason if slot.decision else None
        if event.type == "resume":
            reason, slot.contrary = None, 0
        elif event.attempt == 1:
            settle = self._course.policy.settle
            reason, slot.contrary = settle((held, slot.contrary), found, event.correct)
        if reason != held:
            slot.decision = LastDecision(
                reason, event.event_id, entry.seq, attempts, p_correct, p_mastery, entry.group
            )
            key, generation = (event.course, event.student_id), entry.student.was.generation
            decisions.append(as_decision(self._course, key, generation, slot.name, slot.decision))
        return SkillStatus(
            attempts=attempts,
            p_correct=p_correct,
            p_mastery=p_mastery,
            known=slot.name in self._course.bundle.skills,
            stop=reason is not None,
            reason=reason,
        )

    def states(self, course_name: str) -> dict[StudentKey, StudentState]:
        return {
            (course_name, student_id): StudentState(
                student.was.generation,
                student.seq,
                self._course.id,
                student.group,
                student.clock,
                student.answered_at,
                self._knowledge[student.row],
                self._play[student.row],
                self._skills(student.was.skills, student.slots),
            )
            for student_id, student in self._ledger.students.items()
            if student.seq != student.was.seq
        }

    def _skills(self, was: dict[str, SkillState], slots: dict[str, Slot]) -> dict[str, SkillState]:
        if not slots:
            return was
        return was | {
            name: SkillState(
                self._skill_knowledge[slot.row],
                slot.answered_at,
                slot.attempts,
                slot.history,
                slot.contrary,
                slot.decision,
            )
            for name, slot in slots.items()
        }
