"""The batch step for one course."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, repeat

import numpy as np

from learnstream.engine.arrays import ints, rows_to_bytes
from learnstream.engine.course import Course
from learnstream.engine.drafts import Student
from learnstream.engine.learning.beliefs import Evidence
from learnstream.engine.learning.learner import Learner, pieces_of
from learnstream.engine.learning.learnt import Learnt
from learnstream.engine.learning.rows import P_CORRECT, P_MASTERY
from learnstream.engine.ledger import Entry, Ledger, Note
from learnstream.engine.model_run import ModelRun, Reading
from learnstream.engine.outcomes import Applied, Refused, Step
from learnstream.engine.posttest.model import PostTestModel
from learnstream.engine.records import PostTestRecord, PredictionRecord, ResponseRecord, SkillRecord
from learnstream.engine.review import review_time
from learnstream.engine.state import LastDecision, StudentState
from learnstream.engine.views import as_decision, skill_record
from learnstream.schemas.event_structs import AnyPlay, AnyResponse, AnyResume
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT
from learnstream.schemas.outputs import Reason

_TOO_MANY_SKILLS = Refused(
    "too_many_skills", f"the student would have more than {MAX_SKILLS_PER_STUDENT} skills"
)
_EVENTS_THAT_A_PEAK_LASTS = 50


def step_course(
    course: Course,
    states: Mapping[StudentKey, StudentState],
    events: Sequence[AnyPlay],
    arrivals: Sequence[float | None] | None,
    learnt: Learnt | Learner | None,
    learns: bool,
) -> Step:
    """Keep the books, run each model over the whole batch, then decide event by event."""
    ledger, name = Ledger(course.bundle, states), events[0].course
    entries = list(map(ledger.add, events, arrivals or repeat(None)))
    for student in ledger.students.values():
        course.check(student.was)
    batch = _Batch(course, name, ledger)
    evidence = batch.run_skill_models(learnt, learns) if ledger.items else []
    if course.bundle.posttest:
        batch.run_posttest_model(course.bundle.posttest, entries)
    outcomes, changed = list(map(batch.apply, entries)), {}
    for student_id, student in ledger.students.items():
        if student.seq != student.was.seq:
            changed[name, student_id] = batch.state(student)
    return Step(changed, outcomes, evidence)


class _Batch:
    """The models' numbers for a ledger, handed out in the order of its entries."""

    _predicted: Iterator[tuple[float, float]]
    _readings: Iterator[tuple[Note, Reading, Reason | None]]

    def __init__(self, course: Course, name: str, ledger: Ledger) -> None:
        self._course, self._name, self._ledger = course, name, ledger
        self._run: ModelRun | None = None
        self._play: list[bytes] | None = None
        self._forecasts: Iterator[PostTestRecord] | None = None

    def run_skill_models(self, learnt: Learnt | Learner | None, learns: bool) -> list[bytes]:
        """Gives the evidence, unless a learner has taken it or nothing is to be learnt."""
        course, name, ledger = self._course, self._name, self._ledger
        items, skills = ledger.counted_items, ledger.counted_skills
        learner, learnt = (learnt, learnt.learnt) if isinstance(learnt, Learner) else (None, learnt)
        if learner:
            learner.meet(name)
        beliefs = learnt.of(name) if learnt else None
        online = course.online if learns and items else None
        pieces: list[bytes] = []
        if online and learner and (beliefs := learner.learnt.own(name)):
            new = online.make_room(beliefs, items, skills)
            run = ModelRun(course, ledger, beliefs, learns=True)
            learner.note(name, beliefs, items, skills, new, run.evidence[2])
        else:
            run = ModelRun(course, ledger, beliefs)
            if online:
                answers, pairs, undone = map(bytes, run.evidence)
                pieces += pieces_of(
                    name, course.id, Evidence(items, skills, answers, pairs, undone)
                )
        found = course.policy.reasons(run.outlook)
        self._run, self._predicted = run, run.predicted
        self._readings = zip(ledger.notes, run.skills, found, strict=True)
        return pieces

    def run_posttest_model(self, model: PostTestModel, entries: list[Entry | None]) -> None:
        played = [entry for entry in entries if entry and entry.event.type != "resume"]
        events = [entry.event for entry in played if entry.event.type != "resume"]
        if events:
            students = ints([entry.student.row for entry in played])
            gaps = np.array([entry.gap for entry in played])
            play = self._course.play([one.was.play for one in self._ledger.students.values()])
            asked = (e.event for e in entries if e and e.event.type in ("response", "resume"))
            answered = [event.type == "response" for event in asked for _ in event.skills]
            readings = compress(self._run.skills if self._run else (), answered)
            mastery = np.array([reading[P_MASTERY] for reading in readings], float)
            numbers = model.advance(play, students, events, gaps, mastery)
            self._forecasts = iter(model.records(numbers))
            self._play = rows_to_bytes(play)

    def apply(self, entry: Entry | None) -> Applied | Refused:
        if entry is None:
            return _TOO_MANY_SKILLS
        event, student = entry.event, entry.student
        record = PredictionRecord(
            course=event.course,
            student_id=event.student_id,
            group=entry.group,
            event_id=event.event_id,
            generation=student.was.generation,
            seq=entry.seq,
            model=self._course.id,
            late=entry.late,
        )
        outcome = Applied(record)
        if self._forecasts and event.type != "resume":
            record.posttest = next(self._forecasts)
            score, peak = record.posttest.expected_score, student.peak or 0.0
            student.peak = max(score, peak - (peak - score) / _EVENTS_THAT_A_PEAK_LASTS)
        if event.type == "response" or event.type == "resume":
            predicted, known = next(self._predicted)
            if event.type == "response":
                record.response = ResponseRecord(event.item, event.correct, predicted, known > 0)
                outcome.counted = event.attempt == 1
            if event.skills:
                record.skills = statuses = {}
                for name in event.skills:
                    statuses[name] = self._decide(event, entry.at, outcome)
        return outcome

    def _decide(
        self, event: AnyResponse | AnyResume, at: float | None, outcome: Applied
    ) -> SkillRecord:
        note, reading, found = next(self._readings)
        slot, attempts = note.slot, note.attempts
        held = reason = slot.decision.reason if slot.decision else None
        if event.type != "response":
            reason, slot.contrary, slot.review_at = None, 0, None
        elif event.attempt == 1:
            settle = self._course.policy.settle
            reason, slot.contrary = settle((held, slot.contrary), found, event.correct)
            slot.p_correct = reading[P_CORRECT]
            fades = reason == "mastered" and event.timestamp
            slot.review_at = review_time(at, reading, slot.review_at) if fades and at else None
        status = skill_record(attempts, reading, reason, slot.review_at)
        if reason != held:
            record = outcome.record
            last = slot.decision = LastDecision(
                reason,
                record.event_id,
                record.seq,
                attempts,
                status.p_correct,
                status.p_mastery,
                record.group,
                status.forecast,
                at,
            )
            key = record.course, record.student_id
            outcome.decisions += (
                as_decision(self._course, key, record.generation, slot.name, last),
            )
        return status

    def state(self, student: Student) -> StudentState:
        was, run = student.was, self._run if student.asker >= 0 else None
        rows = run.stored_student(student.asker) if run else (was.knowledge, was.online, was.pull)
        play = self._play[student.row] if self._play else was.play
        return student.finished(self._course.id, rows, play, run.stored_slot if run else None)
