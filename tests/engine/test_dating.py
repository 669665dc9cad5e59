"""When events count as having happened, stepping forward and in a derivation."""

import random
from datetime import timedelta
from itertools import accumulate

import pytest
from msgspec.structs import replace

import learnstream
from learnstream.engine.history import Arrival, History, state_of
from learnstream.engine.state import is_unsettled
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.identity import json_digest
from tests.engine.helpers import after
from tests.engine.test_history import ENGINE, KEY, answer, forward, standing

DAY = 86_400
ITEMS = [{"item": f"{skill}{n}", "skills": [skill]} for skill in ("add", "half") for n in range(9)]


def arrivals(*times):
    """Answers, each from its timestamp and its arrival in seconds."""
    return [
        Arrival(answer(number, True, stated), after(came).timestamp())
        for number, (stated, came) in enumerate(times)
    ]


def order(*times):
    return [int(event.event_id[1:]) for event in History(arrivals(*times)).events]


def test_last_weeks_upload_goes_back_in_time_even_one_event_at_a_time():
    upload = [(20 * n - 7 * DAY, 1 + n / 100) for n in range(5)]
    assert order((0, 0), *upload) == [1, 2, 3, 4, 5, 0]


def test_a_clock_a_day_slow_is_found_out_after_a_minute():
    slow = [(20 * n - DAY, 20 * n + 0.1 * n) for n in range(1, 7)]
    backlog = [(200 + 20 * n - DAY, 4000) for n in range(2)]
    assert order((0, 0), *slow, *backlog, (4010, 4010)) == [1, 2, 3, 4, 0, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("spread", [0, 0.002])
def test_a_slow_clock_is_found_out_however_many_answers_a_post_holds(spread):
    posts = [[9, 0], [0], [14, 3, 0], [5, 0], [12, 0], [0]]
    slow = [
        (20 * n - waited - DAY, 20 * n + spread * place)
        for n, post in enumerate(posts, 1)
        for place, waited in enumerate(post)
    ]
    assert order((0, 0), *slow) == [*range(1, 9), 0, 9, 10, 11]


@pytest.mark.parametrize(
    ("gaps", "pace"), [((2, 10), 2), ((1, 4), 1), ((1, 4), 2), ((3, 3), 2), ((5, 20), 5)]
)
def test_an_upload_that_trickles_in_is_no_slow_clock(gaps, pace):
    for chance in map(random.Random, range(20)):
        stated = accumulate(chance.uniform(*gaps) for _ in range(30))
        upload = [(at - 30 * DAY, 600 + n * pace) for n, at in enumerate(stated)]
        assert order((0, 0), *upload) == [*range(1, 31), 0]


def test_a_lag_has_the_arrival_of_the_latest_old_answer():
    sent = arrivals((-DAY, 0), (-DAY, 30), (5 - DAY, 30.1), (9 - DAY, 500))
    for count, (_, at) in enumerate(sent, 1):
        assert History(sent[:count]).timeline.lag.arrived_at == at


@pytest.mark.parametrize("seed", range(20))
def test_a_derivation_changes_nothing_that_stepping_forward_had_settled(seed):
    chance, now, sent, clock = random.Random(seed), 0.0, [], 0
    for number in range(80):
        now += chance.choice([0, 7.3, 40, 40, 900])
        if chance.random() < 0.15:
            clock = chance.choice([0, 0, -100, -600, 290, 360, DAY, -DAY])
        event = answer(number, chance.random() < 0.7, now + clock)
        sent.append(Arrival(event, after(now).timestamp()))
    state, settled = None, 0
    for place, (event, at) in enumerate(sent, 1):
        state, _ = forward([event], state, [at])
        whole = state_of(ENGINE, KEY, sent[:place], None)
        if is_unsettled(state):
            state = whole
        else:
            settled += 1
            assert (standing(state), state.clock) == (standing(whole), whole.clock)
    assert settled > 40
    by_id = {event.event_id: event for event in History(sent).events}
    for event, _ in sent:
        assert json_digest(canonical_json(by_id[event.event_id])) == json_digest(
            canonical_json(event)
        )


def test_a_value_that_looks_like_a_corrected_time_is_part_of_the_digest():
    event = answer(1, values={"sender_timestamp": "a", "timestamp": "b"})
    other = replace(event, values={"sender_timestamp": "a", "timestamp": "c"})
    assert json_digest(canonical_json(event)) != json_digest(canonical_json(other))


def questions_until_the_end(live, slow_by=0):
    asked = []
    for number in range(150):
        now = after(20 * number)
        if not (question := live.next("s1", candidates=ITEMS, at=now)).item:
            break
        asked.append(question.item)
        event = {"type": "response", "event_id": f"e{number}", "student_id": "s1", "correct": True}
        event |= {"item": question.item, "skills": question.skills}
        live.apply(event | {"timestamp": now - timedelta(seconds=slow_by)}, at=now)
    return asked


@pytest.mark.parametrize("slow_by", [DAY, 400 * DAY])
def test_a_slow_clocks_game_ends_like_any_other_and_reviews_come_tomorrow(slow_by):
    live, usual = learnstream.live(), questions_until_the_end(learnstream.live())
    assert len(questions_until_the_end(live, slow_by)) <= len(usual) + 4 < 50
    assert live.next("s1", candidates=ITEMS, at=after(3 * 3600)).kind == "finished"
    assert live.next("s1", candidates=ITEMS, at=after(30 * DAY)).kind == "review"


def test_after_a_rename_the_old_tables_still_serve_that_student(tmp_path):
    (requires := tmp_path / "requires.csv").write_text("skill,requires\nhalf,add\n")
    live = learnstream.live(prerequisites=requires)
    for number in range(12):
        event = {"type": "response", "event_id": f"a{number}", "student_id": "s1", "correct": True}
        live.apply(event | ITEMS[number % 9] | {"timestamp": after(number - 20)}, at=after(0))
    (before,) = live.predict("s1", ITEMS[:1], at=after(0))
    live.apply({"type": "rename", "event_id": "c", "student_id": "s1", "skill": "add", "to": "sum"})

    (now,) = live.predict("s1", ITEMS[:1], at=after(0))
    assert (now.skills["add"].reason, now.skills["add"].attempts) == ("mastered", 12)
    assert now.predicted == pytest.approx(before.predicted, abs=0.05)
    asked = questions_until_the_end(live)
    assert 0 < len(asked) < 25 and all(item.startswith("half") for item in asked)
