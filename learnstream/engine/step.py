"""The batch step for one course."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from learnstream.engine.batch import UNDATED, Batch, Ledger
from learnstream.engine.course import Course
from learnstream.engine.learning import Learner, Learnt, pieces_of
from learnstream.engine.model_run import ModelRun
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import LastDecision, StudentState
from learnstream.engine.state_table import Roster, Slot
from learnstream.engine.view import as_decision, skill_record
from learnstream.models.arrays import ints
from learnstream.models.online.beliefs import Evidence
from learnstream.models.posttest.model import PostTestModel
from learnstream.models.vocabulary import UNKNOWN
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.output_structs import ResponseRecord, SkillRecord
from learnstream.schemas.workload import BATCH_WORK
from learnstream.tutoring.review import review_time

if TYPE_CHECKING:
    from learnstream.engine.engine import Engine


class Stepper:
    """Keeps a ledger for each course that it has met since it was last closed."""

    def __init__(
        self, engine: "Engine", states: Mapping[StudentKey, StudentState], journalled: bool
    ) -> None:
        self._engine, self._states, self._journalled = engine, states, journalled
        self._open: dict[str, tuple[Course, Ledger]] = {}
        self.evidence: list[bytes] = []
        self.has_unsettled = False
        """Whether `close` will give a student who waits for a derivation."""

    def step(
        self,
        events: Sequence[EventStruct],
        arrivals: Sequence[float | None] | None,
        learnt: Learnt | Learner | None,
    ) -> list[Applied | Refused]:
        """One outcome for each event. The arguments are those of `Engine.step`."""
        if len(events) != 1 and len({event.course for event in events}) != 1:
            return self._step_each_course(events, arrivals, learnt)
        name = events[0].course
        if name not in self._open:
            if not self._engine.serves(name):
                return [Refused("unknown_course", self._engine.why_not(name))] * len(events)
            course = self._engine.course(name)
            self._open[name] = course, course.ledger(name, self._states, self._journalled)
        course, ledger = self._open[name]
        outcomes = step_course(course, ledger, events, arrivals, learnt, self.evidence)
        self.has_unsettled |= ledger.has_unsettled
        return outcomes

    def close(self, reuses: bool = False) -> dict[StudentKey, StudentState]:
        """The states that changed. The next step reads its students from `states` again.

        A caller that gives the old states up says `reuses`, and is spared a copy of their skills.
        """
        ledgers, self._open, self.has_unsettled = self._open.values(), {}, False
        changed: dict[StudentKey, StudentState] = {}
        for _, ledger in ledgers:
            ledger.roster.close(changed, reuses)
        return changed

    def _step_each_course(
        self,
        events: Sequence[EventStruct],
        arrivals: Sequence[float | None] | None,
        learnt: Learnt | Learner | None,
    ) -> list[Applied | Refused]:
        places: defaultdict[str, list[int]] = defaultdict(list)
        for place, event in enumerate(events):
            places[event.course].append(place)
        outcomes: dict[int, Applied | Refused] = {}
        for own in places.values():
            came = arrivals and [arrivals[place] for place in own]
            stepped = self.step([events[place] for place in own], came, learnt)
            outcomes.update(zip(own, stepped, strict=True))
        return [outcomes[place] for place in range(len(events))]


_EVENTS_THAT_A_PEAK_LASTS = 50
_NO_MASTERY = np.empty(0)


def step_course(
    course: Course,
    ledger: Ledger,
    events: Sequence[EventStruct],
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
    for record, state, forecast in zip(records, states, model.records(numbers), strict=True):
        record.posttest, score, peak = forecast, forecast.expected_score, state.peak or 0.0
        peak -= (peak - score) / _EVENTS_THAT_A_PEAK_LASTS
        state.peak = score if score >= peak else peak
