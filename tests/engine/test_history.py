"""A state is what the corrected history gives, however its events came."""

import random
from typing import NamedTuple

import msgspec
import pytest
from msgspec.structs import replace

from learnstream.engine.dating import Dating
from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival, History, corrected_log, trajectory
from learnstream.engine.learning import Learnt
from learnstream.engine.state import StudentState, dump_state, is_unsettled, load_state
from learnstream.journal.processor import Loaded, Processor
from learnstream.journal.records import Derivation
from learnstream.schemas.canonical import canonical_json, read_canonical
from learnstream.schemas.event_structs import (
    ActionStruct,
    RegradeStruct,
    RenameStruct,
    ResponseStruct,
    ResumeStruct,
    VoidStruct,
)
from learnstream.schemas.limits import MAX_EVENT_BYTES
from learnstream.schemas.settings import PolicySettings
from tests.engine.helpers import after

KEY = ("default", "s1")
WEEK = 7 * 24 * 3600
ENGINE = Engine(policy=PolicySettings(policy="streak"))


def answer(number, correct=True, seconds=None, **fields):
    usual = {"item": f"q{number}", "skills": ("slope",), "student_id": "s1"}
    when = None if seconds is None else after(seconds)
    return ResponseStruct(event_id=f"e{number}", correct=correct, timestamp=when, **usual | fields)


def void(target, event_id=None):
    return VoidStruct(event_id=event_id or f"void-{target}", student_id="s1", target=target)


def regrade(target, correct, event_id=None, **fields):
    event_id = event_id or f"regrade-{target}"
    return RegradeStruct(
        event_id=event_id, student_id="s1", target=target, correct=correct, **fields
    )


def rename(skill, to):
    return RenameStruct(event_id=f"{skill}-{to}", student_id="s1", skill=skill, to=to)


def forward(events, state=None, arrivals=None):
    step = ENGINE.step({KEY: state or StudentState()}, events, None, arrivals, journalled=True)
    return load_state(dump_state(step.states[KEY])), step.outcomes


class Derived(NamedTuple):
    state: StudentState
    decisions: list


def derive(engine, key, state, arrivals):
    processor = Processor(engine, Loaded({key: state}))
    (derived,) = processor.run(
        [Derivation(key, state.generation, key, [*arrivals])], Learnt(engine)
    )
    return Derived(processor.changed()[key], derived.decisions)


def settled(events):
    return derive(ENGINE, KEY, forward(events)[0], map(Arrival, events))


def counted(events):
    return [(event.event_id, event.correct) for event in History(map(Arrival, events)).events]


def standing(state):
    return ENGINE.status(KEY, state).model_dump(exclude={"generation"})


def test_a_late_upload_waits_for_a_derivation_and_leaves_todays_mastery():
    today = [answer(n, True, WEEK + n) for n in range(10)]
    last_week = [answer(n, False, n) for n in range(10, 20)]
    state, outcomes = forward(today + last_week)
    assert is_unsettled(state)
    assert all(one.record.late and not one.decisions for one in outcomes[10:])
    state, news = settled(today + last_week)
    assert (is_unsettled(state), state.generation, news) == (False, 2, [])
    assert standing(state) == standing(forward(last_week + today)[0])


def test_events_that_race_by_a_minute_apply_as_they_come():
    state, _ = forward([answer(1, True, 60), answer(2, True, 0)])
    assert not is_unsettled(state)
    assert state.skills["slope"].attempts == 2


def test_a_held_answer_makes_no_other_late_whatever_the_batch():
    first, between = answer(1, True, 0, attempt_id="a"), answer(3, True, 600)
    regrading = answer(2, False, 3600, attempt_id="a")
    together, outcomes = forward([first, regrading, between])
    assert not outcomes[-1].record.late
    assert together == forward([between], forward([first, regrading])[0])[0]


def test_a_held_answer_is_renamed_once_when_its_skill_took_a_name_that_another_left():
    first = answer(1, attempt_id="a")
    state, _ = settled([first, rename("rise", "gradient"), rename("slope", "rise")])
    state, (held,) = forward([answer(2, False, attempt_id="a")], state)
    assert [*held.record.skills] == [*state.skills] == ["rise"]


def test_a_date_well_after_the_arrival_counts_as_the_arrival():
    events = [answer(1, True, 500 * WEEK, group="7a"), answer(2, True, 60, group="7b")]
    arrivals = [after(0).timestamp(), after(60).timestamp()]
    state, _ = forward(events, arrivals=arrivals)
    assert (state.group, is_unsettled(state)) == ("7b", False)
    assert derive(ENGINE, KEY, state, map(Arrival, events, arrivals)).state.group == "7b"


def test_a_void_lifts_a_stop_once_and_tells_the_teacher():
    play = [answer(n, group="7a") for n in range(3)]
    events = [*play, *(void(one.event_id) for one in play)]
    state, (lift,) = settled(events)
    assert (lift.stop, lift.skill, lift.group, lift.generation) == (False, "slope", "7a", 2)
    assert ENGINE.status(KEY, state).skills == {}
    assert derive(ENGINE, KEY, state, map(Arrival, events)).decisions == []


@pytest.mark.parametrize("correction", [void("e2"), regrade("e2", False)])
def test_a_correction_that_came_first_keeps_its_target_from_deciding(correction):
    state = settled([answer(0), answer(1), correction]).state
    state, (outcome,) = forward([answer(2)], state)
    assert is_unsettled(state)
    assert not outcome.decisions


def test_the_latest_regrade_wins_unless_it_is_voided():
    first = regrade("e1", False, "r1", timestamp=after(10))
    second = regrade("e1", True, "r2", timestamp=after(20))
    assert counted([second, first, answer(1, False, 0)]) == [("e1", True)]
    assert counted([second, first, answer(1, True, 0), void("r2")]) == [("e1", False)]


def test_an_undated_regrade_wins_over_an_answer_that_regraded_before_it():
    marked = [answer(1, False, 0, attempt_id="try"), answer(2, True, 60, attempt_id="try")]
    assert counted([*marked, regrade("e1", False)]) == [("e1", False)]


def test_a_void_cannot_be_voided():
    assert counted([answer(1), void("e1", "v1"), void("v1")]) == []


def test_an_undated_event_stays_after_all_that_came_before_it():
    resume = ResumeStruct(event_id="resume", student_id="s1", skills=("slope",))
    events = History(map(Arrival, [answer(1, True, WEEK), resume, answer(2, True, 0)])).events
    assert [event.event_id for event in events] == ["e2", "e1", "resume"]


def test_a_renamed_skill_keeps_its_past_and_takes_later_answers_under_the_old_name():
    events = [*(answer(n) for n in range(3)), rename("slope", "rise"), rename("rise", "gradient")]
    state, news = settled(events)
    assert {(one.skill, one.stop) for one in news} == {("slope", False), ("gradient", True)}
    state, _ = forward([answer(3)], state)
    assert {name: one.attempts for name, one in ENGINE.status(KEY, state).skills.items()} == {
        "gradient": 4
    }


def test_unnumbered_retries_count_once_forward_and_derived():
    tries = [answer(n, n > 0, 10 * n, item="q", attempt=None) for n in range(4)]
    tries.append(answer(4, True, WEEK, item="q", attempt=None))
    state, _ = forward(tries[2:], forward(tries[:2])[0])
    assert state.skills["slope"].attempts == 2
    assert standing(settled(tries).state) == standing(state)


def test_a_trajectory_is_in_time_order_however_long():
    events = [answer(n, n % 3 > 0, 600 * (2100 - n)) for n in range(2100)]
    steps = list(trajectory(ENGINE, KEY, map(Arrival, events)))
    assert [arrival.event for arrival, _ in steps] == events[::-1]
    assert [outcome.record.seq for _, outcome in steps] == list(range(1, 2101))


@pytest.mark.parametrize("seed", range(10))
def test_a_disturbed_log_counts_as_the_clean_one(seed):
    chance = random.Random(seed)
    clean = [answer(n, chance.random() < 0.7, 600 * n) for n in range(30)]
    sent = [answer(99, False, 5), void("e99")]
    for event in clean:
        if chance.random() < 0.2:
            sent.append(regrade(event.event_id, event.correct))
            event = replace(event, correct=not event.correct)
        sent.append(event)
    chance.shuffle(sent)
    classmate = [answer(n, True, -n, student_id="s2") for n in range(2)]
    assert list(corrected_log([*classmate, *sent, *sent[:9]])) == classmate + clean
    state = settled(sent).state
    assert standing(replace(state, timeline=None)) == standing(forward(clean)[0])


def test_awaited_ids_are_stored_in_one_order_whatever_the_process():
    """A set's order follows the hash seed, so a restore would not give the same bytes."""
    voids = [void(f"missing-{n}") for n in range(20)]
    stored = msgspec.to_builtins(settled(voids).state.timeline.awaited)
    assert list(stored) == sorted(stored)
    assert len(stored) == 20


def test_a_misdated_event_at_the_size_limit_can_be_written_with_its_longer_arrival():
    values = {f"v{n}": "" for n in range(500)}
    event = ActionStruct(
        event_id="e1", student_id="s1", action="a", timestamp=after(WEEK), values=values
    )
    share, rest = divmod(MAX_EVENT_BYTES - len(canonical_json(event)), len(values))
    values = dict.fromkeys(values, "x" * share) | {"v0": "x" * (share + rest)}
    stored = read_canonical(canonical_json(replace(event, values=values)))
    dated = Dating()(Arrival(stored, after(0.5).timestamp()))
    assert read_canonical(canonical_json(dated)).timestamp == after(0.5)
