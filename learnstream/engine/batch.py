"""The batch step for one course."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat

import numpy as np
from msgspec import Raw

from learnstream.engine.arrays import ints, rows_to_bytes
from learnstream.engine.course import Course
from learnstream.engine.learning.beliefs import Evidence
from learnstream.engine.learning.learner import Learner, pieces_of
from learnstream.engine.learning.learnt import Learnt
from learnstream.engine.learning.rows import P_CORRECT, P_MASTERY
from learnstream.engine.ledger import Entry, Ledger, Note
from learnstream.engine.model_run import ModelRun, Reading
from learnstream.engine.outcomes import Applied, Refused, Step
from learnstream.engine.posttest.model import PostTestModel
from learnstream.engine.records import PredictionRecord, ResponseRecord, SkillRecord
from learnstream.engine.review import review_time
from learnstream.engine.state import LastDecision, StudentState
from learnstream.engine.views import as_decision, skill_record
from learnstream.schemas.event_structs import AnyEvent, AnyResponse, AnyResume
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_STUDENT
from learnstream.schemas.outputs import Reason

_TOO_MANY_SKILLS = Refused(
    "too_many_skills", f"the student would have more than {MAX_SKILLS_PER_STUDENT} skills"
)
_EVENTS_THAT_A_PEAK_LASTS = 50
_UNDATED = repeat(None)


def step_course(
    course: Course,
    states: Mapping[StudentKey, StudentState],
    events: Sequence[AnyEvent],
    arrivals: Sequence[float | None] | None,
    learnt: Learnt | Learner | None,
    journalled: bool,
    reuses: bool,
) -> Step:
    """Keep the books, run each model over the whole batch, then decide event by event."""
    ledger, name, model = Ledger(course.bundle, states, journalled), events[0].course, course.id
    entries = list(map(ledger.add, events, arrivals or _UNDATED))
    for student in ledger.students.values():
        if student.was.model != model:
            course.check(student.was)
    run, evidence = _run_skill_models(course, name, ledger, learnt) if ledger.items else (None, [])
    posttest = course.bundle.posttest
    forecasts = _run_posttest_model(posttest, course, ledger, entries, run) if posttest else None
    outcomes = _outcomes(course, ledger, entries, run, forecasts)
    return Step(_changed_states(model, name, ledger, run, reuses), outcomes, evidence)


def _outcomes(
    course: Course,
    ledger: Ledger,
    entries: list[Entry | None],
    run: ModelRun | None,
    forecasts: Iterator[tuple[float, Raw]] | None,
) -> list[Applied | Refused]:
    """Hand the models' numbers out to the entries, and settle the stops in their order."""
    if run:
        readings = zip(ledger.notes, run.skills, course.policy.reasons(run.outlook), strict=True)
    outcomes: list[Applied | Refused] = []
    for entry in entries:
        if entry is None:
            outcomes.append(_TOO_MANY_SKILLS)
            continue
        event, state = entry.event, entry.student.state
        record = PredictionRecord(
            course=event.course,
            student_id=event.student_id,
            group=entry.group,
            event_id=event.event_id,
            generation=state.generation,
            seq=entry.seq,
            model=course.id,
            late=entry.late,
        )
        outcomes.append(outcome := Applied(record))
        if forecasts and event.type != "resume":
            score, record.posttest = next(forecasts)
            peak = state.peak or 0.0
            peak -= (peak - score) / _EVENTS_THAT_A_PEAK_LASTS
            state.peak = score if score >= peak else peak
        if run and (event.type == "response" or event.type == "resume"):
            predicted, known = next(run.predicted)
            if event.type == "response":
                record.response = ResponseRecord(event.item, event.correct, predicted, known > 0)
                outcome.counted = event.attempt == 1
            if event.skills:
                record.skills = statuses = {}
                for skill in event.skills:
                    statuses[skill] = _decide(course, event, entry.at, outcome, *next(readings))
    return outcomes


def _changed_states(
    model: str, course: str, ledger: Ledger, run: ModelRun | None, reuses: bool
) -> dict[StudentKey, StudentState]:
    if run:
        run.store()
    changed = {}
    for student_id, student in ledger.students.items():
        if (state := student.state).seq != student.was.seq:
            state.model, changed[course, student_id] = model, state
            if student.slots:
                if not (reuses and state.skills):
                    state.skills = state.skills.copy()
                for slot in student.slots.values():
                    state.skills[slot.name] = slot.state
    return changed


def _run_skill_models(
    course: Course, name: str, ledger: Ledger, learnt: Learnt | Learner | None
) -> tuple[ModelRun, list[bytes]]:
    """Also gives the evidence, unless a learner has taken it or nothing is to be learnt."""
    items, skills = ledger.counted_items, ledger.counted_skills
    online = course.online if course.learns and items else None
    if isinstance(learnt, Learner):
        learner, learnt = learnt, learnt.learnt
        learner.meet(name)
        if online and (beliefs := learnt.own(name)):
            new = online.make_room(beliefs, items, skills)
            run = ModelRun(course, ledger, beliefs, learns=True)
            learner.note(name, beliefs, items, skills, new, run.evidence[2])
            return run, []
    run = ModelRun(course, ledger, learnt.of(name) if learnt else None)
    if not online:
        return run, []
    return run, [*pieces_of(name, course.id, Evidence(items, skills, *map(bytes, run.evidence)))]


def _run_posttest_model(
    model: PostTestModel,
    course: Course,
    ledger: Ledger,
    entries: list[Entry | None],
    run: ModelRun | None,
) -> Iterator[tuple[float, Raw]] | None:
    """For each event but a resume: the expected score, and the whole forecast as JSON."""
    played = [entry for entry in entries if entry and entry.event.type != "resume"]
    events = [entry.event for entry in played if entry.event.type != "resume"]
    if not events:
        return None
    students = ints([entry.student.row for entry in played])
    gaps = np.array([entry.gap for entry in played])
    states = [student.state for student in ledger.students.values()]
    play = course.play([state.play for state in states])
    pairs = zip(ledger.notes, run.skills, strict=True) if run else ()
    mastery = np.array([reading[P_MASTERY] for note, reading in pairs if note.is_answer], float)
    numbers = model.advance(play, students, events, gaps, mastery)
    for state, row in zip(states, rows_to_bytes(play), strict=True):
        state.play = row
    return course.forecast_writer(numbers)


def _decide(
    course: Course,
    event: AnyResponse | AnyResume,
    at: float | None,
    outcome: Applied,
    note: Note,
    reading: Reading,
    found: Reason | None,
) -> SkillRecord:
    skill, attempts = note.slot.state, note.attempts
    held = reason = skill.decision.reason if skill.decision else None
    if event.type != "response":
        reason, skill.contrary, skill.review_at = None, 0, None
    elif event.attempt == 1:
        reason, skill.contrary = course.policy.settle((held, skill.contrary), found, event.correct)
        skill.p_correct = reading[P_CORRECT]
        fades = reason == "mastered" and event.timestamp
        skill.review_at = review_time(at, reading, skill.review_at) if fades and at else None
    status = skill_record(attempts, reading, reason, skill.review_at)
    if reason != held:
        record = outcome.record
        last = skill.decision = LastDecision(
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
        outcome.decisions += (as_decision(course, key, record.generation, note.slot.name, last),)
    return status
