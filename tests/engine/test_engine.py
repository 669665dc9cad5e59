import random
import tracemalloc

import pytest

from learnstream.engine.outcomes import CONFLICT, Applied
from learnstream.engine.state import StudentState, dump_state
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle import Bundle
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.event_structs import ActionStruct, ResponseStruct, ResumeStruct
from learnstream.schemas.events import Response
from learnstream.schemas.limits import MAX_SKILLS_PER_ANSWER, MAX_SKILLS_PER_STUDENT
from tests.engine.helpers import after, answers, bkt_bundle, engine_for, outcomes

KEY = ("default", "s1")


def mixed_events(count, seed=1):
    chance = random.Random(seed)
    events = []
    for number in range(count):
        common = {"event_id": f"e{number}", "student_id": f"s{chance.randrange(4)}"}
        skills = tuple(chance.sample(["slope", "area", "angle"], chance.randrange(3)))
        draw = chance.random()
        if draw < 0.2:
            events.append(ActionStruct(action="read", **common))
        elif draw < 0.23:
            events.append(ResumeStruct(skills=("slope",), **common))
        else:
            correct, attempt = chance.random() < 0.7, chance.choice([1, 1, 1, 2])
            events.append(ResponseStruct(skills=skills, correct=correct, attempt=attempt, **common))
    return events


def test_the_starter_bundle_serves_any_course_and_admits_that_it_knows_no_skill():
    (outcome,) = outcomes(engine_for(), answers("1", course="chemistry"))
    response, status = outcome.prediction.response, outcome.prediction.skills["slope"]
    assert (response.known, status.known) == (False, False)
    mastered_then = 0.25 * 0.9 / 0.4125
    assert status.p_mastery == pytest.approx(mastered_then + (1 - mastered_then) * 0.15, abs=1e-6)


@pytest.mark.parametrize("batch_size", [1, 7])
def test_batching_changes_nothing(batch_size):
    events = mixed_events(300)
    assert outcomes(engine_for(), events, batch_size) == outcomes(engine_for(), events)


def test_a_step_leaves_the_states_it_was_given_unchanged():
    engine = engine_for()
    states, *_ = engine.step({}, answers("10"))
    stored = dump_state(states[KEY])
    later, *_ = engine.step(states, answers("111", start=2))
    assert (dump_state(states[KEY]), later[KEY].seq) == (stored, 5)


def test_an_answer_with_several_skills_is_predicted_once_and_updates_each_once():
    twice = Response(
        event_id="e2", student_id="s1", skills=("slope", "area", "area"), correct=False
    )
    events = [*answers("11"), as_struct(twice)]
    engine = engine_for(Bundle())
    _, second, both = (outcome.prediction for outcome in outcomes(engine, events))
    slope_alone = outcomes(engine, answers("110"))[-1].prediction.skills["slope"]
    area_alone = outcomes(engine, answers("0"))[-1].prediction.skills["slope"]
    assert both.skills == {"slope": slope_alone, "area": area_alone}
    mean_before = (second.skills["slope"].p_correct + 0.4125) / 2
    assert both.response.predicted == pytest.approx(mean_before, abs=1e-6)


def test_only_first_attempts_count():
    first, retry = outcomes(engine_for(), [*answers("0"), *answers("1", start=1, attempt=2)])
    assert retry.prediction.skills == first.prediction.skills
    assert retry.prediction.seq == 2


def test_each_course_has_its_own_bundle_and_its_own_state_of_a_student():
    easy = bkt_bundle(1, 0, 0.2, 0.1, course="easy")
    hard = bkt_bundle(0, 0, 0.2, 0.1, course="hard")
    events = [*answers("1", course="easy"), *answers("1", course="hard")]
    predictions = [outcome.prediction for outcome in outcomes(engine_for(easy, hard), events)]
    assert [(p.seq, p.response.predicted) for p in predictions] == [(1, 0.9), (1, 0.2)]
    assert predictions[0].model != predictions[1].model


def test_a_course_without_a_bundle_is_refused_and_its_neighbours_are_not():
    events = [*answers("1", course="typo"), *answers("1")]
    refused, applied = outcomes(engine_for(bkt_bundle(0.2, 0.1, 0.2, 0.1)), events)
    assert (refused.kind, applied.prediction.seq) == ("unknown_course", 1)


def test_two_bundles_for_one_course_are_refused():
    with pytest.raises(InputError, match="two bundles"):
        engine_for(bkt_bundle(0.2, 0.1, 0.2, 0.1), bkt_bundle(0.3, 0.1, 0.2, 0.1))


def test_a_state_made_by_another_bundle_is_never_stepped():
    states, *_ = engine_for().step({}, answers("1"))
    with pytest.raises(OperationError, match="rebuild"):
        engine_for(bkt_bundle(0.2, 0.1, 0.2, 0.1)).step(states, answers("1", start=1))


@pytest.mark.parametrize("batch_size", [1, 10])
def test_an_event_id_applies_once_per_student_and_other_content_is_reported(batch_size):
    events = [*answers("1"), *answers("1"), *answers("0"), *answers("1", student_id="s2")]
    first, repeat, other_content, classmate = outcomes(engine_for(), events, batch_size)
    assert (repeat, other_content) == (None, CONFLICT)
    assert (first.prediction.seq, classmate.prediction.seq) == (1, 1)


def test_an_event_dated_before_the_previous_one_is_applied_and_called_late():
    events = [
        ActionStruct(
            event_id=str(seconds), student_id="s1", action="read", timestamp=after(seconds)
        )
        for seconds in (10, 5, 20)
    ]
    found = [(o.prediction.seq, o.prediction.late) for o in outcomes(engine_for(), events)]
    assert found == [(1, False), (2, True), (3, False)]


def test_outputs_carry_the_generation_and_the_latest_group():
    events = [*answers("1", group="7a"), *answers("111", start=1)]
    _, results, _ = engine_for(Bundle()).step({KEY: StudentState(generation=3)}, events)
    (decision,) = results[-1].decisions
    assert (decision.generation, decision.group) == (3, "7a")
    assert (results[-1].prediction.generation, results[-1].prediction.group) == (3, "7a")


def test_a_late_event_does_not_move_a_student_back_to_a_former_group():
    events = [
        *answers("1", group="8b", timestamp=after(60)),
        *answers("11", start=1, group="7a", timestamp=after(0)),
        *answers("1", start=3, group="9c", timestamp=after(90)),
    ]
    groups = [outcome.prediction.group for outcome in outcomes(engine_for(), events, batch_size=1)]
    assert groups == ["8b", "8b", "8b", "9c"]


def test_a_student_at_the_skill_limit_can_still_practise_known_skills():
    names = [str(number) for number in range(MAX_SKILLS_PER_STUDENT)]
    groups = [names[first : first + 50] for first in range(0, len(names), 50)]
    events = [
        ResponseStruct(event_id=str(number), student_id="s1", skills=tuple(skills), correct=True)
        for number, skills in enumerate([*groups, ["one more"], ["0"]])
    ]
    *_, full, refused, practised = outcomes(engine_for(), events)
    assert refused.kind == "too_many_skills"
    assert practised.prediction.seq == full.prediction.seq + 1


def test_status_and_stored_decisions_repeat_what_was_published():
    replay = MemoryHost(engine_for(Bundle()))
    skills, decisions = {}, {}
    for event, outcome in replay.run(mixed_events(400)):
        assert isinstance(outcome, Applied)
        if event.student_id == "s1":
            skills |= outcome.prediction.skills or {}
            decisions |= {decision.skill: decision for decision in outcome.decisions}
    state = replay.states[KEY]
    assert decisions
    assert replay.engine.status(KEY, state).skills == skills
    assert {d.skill: d for d in replay.engine.decisions(KEY, state)} == decisions


def test_a_candidate_gets_the_prediction_that_its_answer_then_gets():
    engine = engine_for()
    states, *_ = engine.step({}, answers("101"))
    (candidate,) = engine.predict(KEY, states[KEY], [("p1", ("slope", "area"))])
    _, (outcome,), _ = engine.step(
        states, answers("1", start=3, item="p1", skills=("slope", "area"))
    )
    assert candidate.predicted == outcome.prediction.response.predicted
    assert [status.attempts for status in candidate.skills.values()] == [3, 0]


def test_a_long_run_of_right_answers_can_still_be_undone():
    last = outcomes(engine_for(), answers("1" * 60 + "0" * 60))[-1].prediction.skills["slope"]
    assert last.p_mastery < 0.5


def test_memory_is_bounded_by_work_however_many_skills_the_answers_name():
    engine = engine_for(bkt_bundle(0.5, 0.0, 0.3, 0.3), policy="similarity", lookahead=6)
    skills = tuple(map(str, range(MAX_SKILLS_PER_ANSWER)))

    def peak_beyond_the_outputs(count):
        events = answers("10" * (count // 2), skills=skills)
        tracemalloc.start()
        step = engine.step({}, events)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(step.outcomes) == count
        return peak - kept

    engine.warm_up()
    assert peak_beyond_the_outputs(750) < 1.3 * peak_beyond_the_outputs(250) < 30e6
