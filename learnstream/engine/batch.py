"""The batch step for one course."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat

import numpy as np

from learnstream.engine.arrays import ints, published, rows_to_bytes
from learnstream.engine.course import Course
from learnstream.engine.ledger import Entry, Ledger, Slot
from learnstream.engine.outcomes import Applied, Refused, Step
from learnstream.engine.posttest.model import PostTestModel
from learnstream.engine.records import PostTestRecord, PredictionRecord, ResponseRecord, SkillRecord
from learnstream.engine.skills.trace import trace
from learnstream.engine.state import LastDecision, SkillState, StudentState
from learnstream.engine.views import as_decision
from learnstream.engine.vocabulary import UNKNOWN
from learnstream.schemas.event_structs import AnyPlay, AnyResponse, AnyResume
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT

_TOO_MANY_SKILLS = Refused(
    "too_many_skills", f"the student would have more than {MAX_SKILLS_PER_STUDENT} skills"
)


def step_course(
    course: Course, states: Mapping[StudentKey, StudentState], events: Sequence[AnyPlay]
) -> Step:
    """Keep the books, run each model over the whole batch, then decide event by event."""
    ledger = Ledger(course.bundle, states)
    entries = [ledger.add(event) for event in events]
    for student in ledger.students.values():
        course.check(student.was)
    batch = _Batch(course, ledger, [entry for entry in entries if entry])
    outcomes = [batch.apply(entry) if entry else _TOO_MANY_SKILLS for entry in entries]
    return Step(batch.states(events[0].course), outcomes)


class _Batch:
    """The models' numbers for a ledger, handed out in the order of its entries."""

    def __init__(self, course: Course, ledger: Ledger, entries: list[Entry]) -> None:
        self._course, self._ledger = course, ledger
        self._knowledge = [student.was.knowledge for student in ledger.students.values()]
        self._play = [student.was.play for student in ledger.students.values()]
        self._forecasts: Iterator[PostTestRecord | None] = repeat(None)
        if ledger.has_questions:
            self._run_skill_models()
        if course.bundle.posttest:
            self._run_posttest_model(course.bundle.posttest, entries)

    def _run_skill_models(self) -> None:
        course, ledger = self._course, self._ledger
        answers, practice = ledger.answers()
        questions = answers.questions
        stored_skills = [(slot.name, slot.knowledge) for slot in ledger.slots]
        # Most events are actions, so only the students who answered are unpacked.
        answering, rows = np.unique(answers.students, return_inverse=True)
        stored_students = [self._knowledge[student] for student in answering.tolist()]
        knowledge = course.knowledge(stored_students, stored_skills)
        before, after, final = trace(course.model, knowledge, answers._replace(students=rows))

        outlook = course.outlook(after.per_pair(questions), questions.skills, practice)
        self._predicted = iter(published(course.model.predict(before, questions)))
        self._readings = zip(
            practice.attempts.tolist(),
            published(outlook.now),
            repeat(None) if outlook.mastery is None else published(outlook.mastery),
            course.policy.reasons(outlook),
            strict=False,
        )
        self._skill_knowledge = rows_to_bytes(final.skills)
        for student, row in zip(answering.tolist(), rows_to_bytes(final.students), strict=True):
            self._knowledge[student] = row

    def _run_posttest_model(self, model: PostTestModel, entries: list[Entry]) -> None:
        events = [entry.event for entry in entries if entry.event.type != "resume"]
        if len(events) < len(entries):
            entries = [entry for entry in entries if entry.event.type != "resume"]
        if events:
            students = ints([entry.student.row for entry in entries])
            gaps = np.array([entry.gap for entry in entries])
            play = self._course.play(self._play)
            self._forecasts = iter(model.advance(play, students, events, gaps))
            self._play = rows_to_bytes(play)

    def apply(self, entry: Entry) -> Applied:
        event = entry.event
        record = PredictionRecord(
            course=event.course,
            student_id=event.student_id,
            group=entry.group,
            event_id=event.event_id,
            generation=entry.student.was.generation,
            seq=entry.seq,
            model=self._course.id,
            late=entry.late,
            posttest=None if event.type == "resume" else next(self._forecasts),
        )
        outcome = Applied(record, ())
        if event.type == "response" or event.type == "resume":
            predicted, skills = next(self._predicted), event.skills
            if event.type == "response":
                item = event.item
                known = self._course.bundle.knows(item, skills)
                record.response = ResponseRecord(item, event.correct, predicted, known)
            if skills:
                record.skills = statuses = {}
                for name in skills:
                    statuses[name] = self._decide(event, entry.student.slots[name], outcome)
        return outcome

    def _decide(self, event: AnyResponse | AnyResume, slot: Slot, outcome: Applied) -> SkillRecord:
        attempts, p_correct, p_mastery, found = next(self._readings)
        held = reason = slot.decision.reason if slot.decision else None
        if event.type != "response":
            reason, slot.contrary = None, 0
        elif event.attempt == 1:
            settle = self._course.policy.settle
            reason, slot.contrary = settle((held, slot.contrary), found, event.correct)
        if reason != held:
            record = outcome.record
            last = slot.decision = LastDecision(
                reason, record.event_id, record.seq, attempts, p_correct, p_mastery, record.group
            )
            key = record.course, record.student_id
            outcome.decisions += (
                as_decision(self._course, key, record.generation, slot.name, last),
            )
        known, stop = slot.skill != UNKNOWN, reason is not None
        return SkillRecord(attempts, p_correct, p_mastery, known, stop, reason)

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
                student.grouped_at,
            )
            for student_id, student in self._ledger.students.items()
            if student.seq != student.was.seq
        }

    def _skills(self, was: dict[str, SkillState], slots: dict[str, Slot]) -> dict[str, SkillState]:
        skills = was.copy() if slots else was
        for name, slot in slots.items():
            skills[name] = SkillState(
                self._skill_knowledge[slot.row],
                slot.answered_at,
                slot.attempts,
                slot.history,
                slot.contrary,
                slot.decision,
            )
        return skills
