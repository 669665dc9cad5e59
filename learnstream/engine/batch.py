"""The batch step for one course."""

from collections.abc import Sequence

import numpy as np

from learnstream.engine.arrays import ints
from learnstream.engine.course import Course
from learnstream.engine.learning.beliefs import Evidence
from learnstream.engine.learning.learner import Learner, pieces_of
from learnstream.engine.learning.learnt import Learnt
from learnstream.engine.ledger import UNDATED, Batch, Ledger
from learnstream.engine.model_run import ModelRun
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.posttest.model import PostTestModel
from learnstream.engine.records import ResponseRecord, SkillRecord
from learnstream.engine.review import review_time
from learnstream.engine.roster import Roster, Slot
from learnstream.engine.state import LastDecision
from learnstream.engine.views import as_decision, skill_record
from learnstream.engine.vocabulary import UNKNOWN
from learnstream.engine.workload import BATCH_WORK
from learnstream.schemas.event_structs import AnyEvent

_EVENTS_THAT_A_PEAK_LASTS = 50
_NO_MASTERY = np.empty(0)


def step_course(
    course: Course,
    ledger: Ledger,
    events: Sequence[AnyEvent],
    arrivals: Sequence[float | None] | None,
    learnt: Learnt | Learner | None,
    evidence: list[bytes],
) -> list[Applied | Refused]:
    """Batch by batch: keep the books, run each model over it all, then decide event by event."""
    outcomes: list[Applied | Refused] = []
    left, came = iter(events), iter(arrivals) if arrivals else UNDATED
    while len(outcomes) < len(events):
        batch = ledger.take(left, came, BATCH_WORK)
        run = None
        if batch.asked:
            run = _run_skill_models(course, ledger.roster, batch, learnt, evidence)
            _answer(course, batch, run)
        if batch.played and (posttest := course.bundle.posttest):
            _run_posttest_model(posttest, course, ledger.roster, batch, run)
        outcomes += batch.outcomes
    return outcomes


def _run_skill_models(
    course: Course,
    roster: Roster,
    batch: Batch,
    learnt: Learnt | Learner | None,
    evidence: list[bytes],
) -> ModelRun:
    """Adds to the evidence, unless a learner takes it or nothing is to be learnt."""
    name, (items, skills) = roster.course, batch.counted()
    online = course.online if course.learns and items else None
    if isinstance(learnt, Learner):
        learner, learnt = learnt, learnt.learnt
        if online and (beliefs := learner.own(name)):
            terms, new = beliefs.term_rows(batch.items, batch.skills), []
            if UNKNOWN in terms:
                new = online.make_room(beliefs, items, skills)
                terms = beliefs.term_rows(batch.items, batch.skills)
            run = ModelRun(course, roster, batch, beliefs, terms)
            undone = run.evidence[2] if run.evidence else b""
            learner.note(name, beliefs, items, skills, new, undone)
            return run
        learner.meet(name)
    run = ModelRun(course, roster, batch, learnt.of(name) if learnt else None)
    if online and run.evidence:
        evidence += pieces_of(name, course.id, Evidence(items, skills, *map(bytes, run.evidence)))
    return run


def _answer(course: Course, batch: Batch, run: ModelRun) -> None:
    """Hand the skill models' numbers out to the records, and settle the stops in their order."""
    policy, slots, readings, pair = course.policy, batch.slots, run.readings, 0
    found, chances = policy.reasons(run), run.chances()
    for event, outcome, at in batch.asked:
        record, (predicted, known) = outcome.record, next(chances)
        if event.type == "response":
            record.response = ResponseRecord(event.item, event.correct, predicted, known > 0)
        if not event.skills:
            continue
        record.skills = statuses = {}
        for name in event.skills:
            slot, reading = slots[pair], readings[pair]
            held = reason = slot.decision.reason if slot.decision else None
            if event.type != "response":
                reason, slot.contrary, slot.review_at = None, 0, None
            elif outcome.counted:
                stop = held, slot.contrary
                reason, slot.contrary = policy.settle(stop, found[pair], event.correct)
                fades = reason == "mastered" and event.timestamp
                slot.review_at = review_time(at, reading, slot.review_at) if fades and at else None
            status = statuses[name] = skill_record(reading, reason, slot.review_at)
            if reason != held:
                _decide(course, outcome, slot, status, at)
            pair += 1


def _decide(
    course: Course, outcome: Applied, slot: Slot, status: SkillRecord, at: float | None
) -> None:
    record = outcome.record
    last = slot.decision = LastDecision(
        status.reason,
        record.event_id,
        record.seq,
        status.attempts,
        status.p_correct,
        status.p_mastery,
        record.group,
        status.forecast,
        at,
    )
    key = record.course, record.student_id
    outcome.decisions += (as_decision(course, key, record.generation, slot.name, last),)


def _run_posttest_model(
    model: PostTestModel, course: Course, roster: Roster, batch: Batch, run: ModelRun | None
) -> None:
    """Give each record its forecast, and keep each student's peak."""
    events, students, gaps, records, states = zip(*batch.played, strict=True)
    mastery = run.mastery_of_answers() if run else _NO_MASTERY
    numbers = model.advance(roster.plays(), ints(students), events, np.array(gaps), mastery)
    forecasts = course.forecast_writer(numbers)
    for record, state, (score, forecast) in zip(records, states, forecasts, strict=True):
        record.posttest, peak = forecast, state.peak or 0.0
        peak -= (peak - score) / _EVENTS_THAT_A_PEAK_LASTS
        state.peak = score if score >= peak else peak
