"""The step: events become a batch, the models run over it, and the policy decides."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from learnstream.engine.batch import UNDATED, Batch, BatchBuilder
from learnstream.engine.course import Course, Courses
from learnstream.engine.forecasts import Examinee, next_test, record_of
from learnstream.engine.learning import Learner, Learnt, pieces_of, result_piece
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.outlook import ModelRun, RunOutlook
from learnstream.engine.state import LastDecision, Sat, StudentState
from learnstream.engine.state_table import SkillRow, StateTable
from learnstream.engine.view import as_decision, moment, skill_record
from learnstream.models.arrays import ints
from learnstream.models.online.parameters import Evidence
from learnstream.models.posttest.paper import Marked
from learnstream.models.vocabulary import UNKNOWN
from learnstream.schemas.event_structs import EventStruct, ResultStruct
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.output_structs import ResponseRecord, SkillRecord
from learnstream.schemas.workload import BATCH_WORK
from learnstream.tutoring import life
from learnstream.tutoring.contents import NO_CONTENTS

_EVENTS_THAT_A_PEAK_LASTS = 50
_NO_MASTERY = np.empty(0)


class Stepper:
    """Applies events step after step, and keeps their students open until it is closed."""

    def __init__(
        self, engine: Courses, states: Mapping[StudentKey, StudentState], journalled: bool
    ) -> None:
        self._engine, self._states, self._journalled = engine, states, journalled
        self._open: dict[str, tuple[Course, BatchBuilder]] = {}
        self.contents, self.teaches = NO_CONTENTS, True
        self.forecasts = False
        """Whether each answer's prediction forecasts the course's next test."""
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
            self._open[name] = course, course.builder(name, self._states, self._journalled)
        course, builder = self._open[name]
        outcomes: list[Applied | Refused] = []
        left, came = iter(events), iter(arrivals) if arrivals else UNDATED
        content, builder.teaches = self.contents.of(name), self.teaches
        forecasts = content.parts.tests and self.forecasts and not course.bundle.posttest
        while len(outcomes) < len(events):
            batch, run = builder.take(left, came, 0 if forecasts else BATCH_WORK), None
            if batch.asked:
                run = _run_skill_models(course, builder.table, batch, learnt, self.evidence)
                _settle_stops(course, builder.table, batch, run)
            if batch.played:
                _run_posttest_models(course, builder.table, batch, run)
            if batch.result or forecasts:
                known = learnt.learnt if isinstance(learnt, Learner) else learnt
                shared = known.of(name) if known else None
                examinee = partial(Examinee, course, builder, content, shared)
                if forecasts and batch.asked and (event := batch.asked[0][0]).type == "response":
                    _forecast_next_test(examinee(event.student_id), *batch.asked[0][1:])
                if batch.result:
                    (result, at), keeps = batch.result, not self._journalled
                    if marked := _take_result(examinee(result.student_id), result, at, keeps):
                        self.teach(name, result.test, marked, learnt)
            outcomes += batch.outcomes
        self.has_unsettled |= builder.has_unsettled
        return outcomes

    def teach(self, name: str, test: str, marked: Marked, learnt: Learnt | Learner | None) -> None:
        """A learner learns from the result at once; otherwise it becomes evidence."""
        if (course := self._engine.course(name)).learns and course.online:
            take = learnt.fold if isinstance(learnt, Learner) else self.evidence.append
            take(result_piece(name, course.id, test, marked))

    def close(self) -> dict[StudentKey, StudentState]:
        """The states that changed. The next step reads its students from `states` again."""
        builders, self._open, self.has_unsettled = self._open.values(), {}, False
        changed: dict[StudentKey, StudentState] = {}
        for _, builder in builders:
            builder.table.close(changed)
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


def _forecast_next_test(student: Examinee, outcome: Applied, at: float | None) -> None:
    state = student.builder.table.students[student.student_id].state
    if test := next_test(student.content, state, now := at or state.clock.latest):
        paper = student.paper(test, test.at or moment(now))
        taught = student.course.taught(student.shared, test.test)
        outcome.record.posttest = record_of(test, paper, taught)


def _take_result(
    student: Examinee, result: ResultStruct, came: float | None, keeps: bool
) -> Marked | None:
    """Let a result inform the student's skills. Gives what it newly says about the test."""
    if not (sat := student.content.sat(result)):
        return None
    (test, shares), own = sat, student.builder.table.students[result.student_id]
    paper = student.paper(test, at := result.timestamp or result.made_at or moment(came))
    trained, state = student.course.bundle.tests.get(test.test), own.state
    was_trained_on = trained and at and at.timestamp() <= trained.until
    marked = None if was_trained_on else Marked(paper, shares, bool(result.marks))
    state.results = state.results | {test.test: Sat(result.event_id, marked if keeps else None)}
    new = {name for one in test.items for name in one.skills} - {*own.skills, *state.skills}
    if len(new) <= own.skills_left:
        student.inform(test, paper, shares, student.course.taught(student.shared, test.test))
    return marked


def _run_skill_models(
    course: Course,
    table: StateTable,
    batch: Batch,
    learnt: Learnt | Learner | None,
    evidence: list[bytes],
) -> ModelRun:
    """Run the skill models. A learner learns at once; otherwise `evidence` grows, if any is due."""
    name, (items, skills) = table.course, batch.counted()
    online = course.online if course.learns and items else None
    if isinstance(learnt, Learner):
        learner, learnt = learnt, learnt.learnt
        if online and (shared := learner.own(name)):
            terms, new = shared.term_rows(batch.items, batch.skills), []
            if UNKNOWN in terms:
                new = online.add_terms(shared, items, skills)
                terms = shared.term_rows(batch.items, batch.skills)
            run = ModelRun(course, table, batch, shared, terms)
            learner.note_changes(name, shared, items, skills, new)
            return run
        learner.meet(name)
    run = ModelRun(course, table, batch, learnt.of(name) if learnt else None)
    if online and run.evidence:
        evidence += pieces_of(name, course.id, Evidence(items, skills, *map(bytes, run.evidence)))
    return run


def _settle_stops(course: Course, table: StateTable, batch: Batch, run: ModelRun) -> None:
    """Hand the skill models' numbers out to the records, and settle the stops in their order."""
    policy, skill_rows, readings, pair = course.policy, batch.skill_rows, run.readings, 0
    starts = [row.state.run_from for row in skill_rows]
    found, chances = policy.reasons(RunOutlook(run, starts)), run.chances()
    for event, outcome, at in batch.asked:
        record, (predicted, known) = outcome.record, next(chances)
        if event.type == "response":
            record.response = ResponseRecord(event.item, event.correct, predicted, known > 0)
        if not event.skills:
            continue
        if at and outcome.counted:
            own = [row.state for row in skill_rows[pair : pair + len(event.skills)]]
            life.count_early(table.students[event.student_id].state, own, at)
        record.skills = statuses = {}
        together = readings[pair : pair + len(event.skills)]
        for name in event.skills:
            skill, reading = skill_rows[pair].state, readings[pair]
            held = reason = skill.decision.reason if skill.decision else None
            is_retry = False
            if event.type != "response":
                life.resume(skill)
                reason = None
            elif outcome.counted:
                if held and (is_retry := life.retry(skill, reading, at)):
                    held = None
                if skill.run_from != starts[pair]:
                    # Its run began within this batch, after the policy had judged it.
                    found[pair] = policy.reasons(RunOutlook(run, [skill.run_from], pair))[0]
                dated = at if event.timestamp else None
                reason = life.answer(skill, policy, held, found[pair], reading, together, dated)
            status = statuses[name] = skill_record(reading, skill, reason)
            if reason != held or is_retry:
                _decide(course, outcome, skill_rows[pair], status, at)
            pair += 1


def _decide(
    course: Course, outcome: Applied, skill: SkillRow, status: SkillRecord, at: float | None
) -> None:
    record = outcome.record
    last = skill.state.decision = LastDecision(
        status.reason,
        record.event_id,
        record.seq,
        status.attempts,
        status.p_correct,
        status.p_mastery,
        record.group,
        status.forecast,
        at,
        skill.state.review_at,
        skill.state.retry_at,
    )
    key = record.course, record.student_id
    outcome.decisions += (as_decision(course, key, record.generation, skill.name, last),)


def _run_posttest_models(
    course: Course, table: StateTable, batch: Batch, run: ModelRun | None
) -> None:
    """Move them on. A bundle's `posttest` also gives each record a forecast, and keeps a peak."""
    events, students, gaps, records, states = zip(*batch.played, strict=True)
    mastery, plays = run.mastery_of_answers() if run else _NO_MASTERY, table.plays()
    if not (model := course.bundle.posttest):
        count = len(course.play_models)
        plays = plays.reshape(len(plays) * count, -1)
        for number, model in enumerate(course.play_models.values()):
            model.advance(plays, ints(students) * count + number, events, np.array(gaps), mastery)
        return
    numbers = model.advance(plays, ints(students), events, np.array(gaps), mastery)
    for record, state, forecast in zip(records, states, model.records(numbers), strict=True):
        record.posttest, score, peak = forecast, forecast.expected_score, state.peak or 0.0
        peak -= (peak - score) / _EVENTS_THAT_A_PEAK_LASTS
        state.peak = score if score >= peak else peak
