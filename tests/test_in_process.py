"""`learnstream.live()` as a small tutor uses it."""

import pickle
from datetime import UTC, datetime, timedelta
from itertools import count

import polars as pl
import pytest

import learnstream
from learnstream.engine.engine import Engine
from learnstream.simulation import simulate_class
from learnstream.web.demo import BUNDLE
from tests.engine.helpers import MORNING, after, outcomes
from tests.support.events import struct

SKILLS = ("count", "add", "multiply")
ITEMS = pl.DataFrame(
    [
        {"item": f"{skill}-{n}", "skills": skill, "difficulty": n / 10}
        for skill in SKILLS
        for n in range(1, 7)
    ]
)
ORDER = pl.DataFrame({"skill": ["add", "multiply"], "requires": ["count", "add"]})
_NUMBERS = count()


def answer(item, correct=True, at=None, **fields):
    names = {"event_id": f"e{next(_NUMBERS)}", "student_id": "s1"}
    return {"type": "response", "item": item, "correct": correct, "timestamp": at} | names | fields


def course(model=None, **flags):
    return learnstream.live(model, item_skills=ITEMS, prerequisites=ORDER, **flags)


def practise(engine, gets_right, start=MORNING):
    """Every reply of `next` until there is no item, with 20 seconds for each answer."""
    asked = []
    for turn in range(200):
        now = start + timedelta(seconds=20 * turn)
        asked.append(question := engine.next("s1", at=now))
        if question.item is None:
            return asked
        engine.apply(answer(question.item, gets_right(question.skills[0]), now))
    pytest.fail("practice never ended")


def test_it_gives_what_replay_gives():
    events, engine = simulate_class(4, steps=60).events, learnstream.live()
    expected = [
        out
        for one in outcomes(Engine(), map(struct, events))
        for out in (one.prediction, *one.decisions)
    ]
    assert [output for event in events for output in engine.apply(event)] == expected
    assert engine.apply(events[:5]) == []


@pytest.mark.parametrize("model", [None, BUNDLE])
def test_a_prediction_for_a_moment_is_that_of_an_answer_then(model):
    engine, later = course(model), after(21 * 24 * 3600)
    engine.apply([answer(f"count-{n}", at=after(20 * n)) for n in range(1, 6)])
    soon, faded = (
        engine.predict("s1", [{"item": "count-6"}], at=at)[0] for at in (after(120), later)
    )
    assert engine.apply(answer("count-6", at=later))[0].response.predicted == faded.predicted
    assert faded.predicted < soon.predicted


def test_a_correction_shows_at_once_and_gives_the_decisions_that_changed():
    engine = course(policy="streak")
    play = [answer(f"count-{n}") for n in range(1, 4)]
    assert engine.apply(play)[-1].reason == "mastered"
    void = {"type": "void", "event_id": "v", "student_id": "s1", "target": play[0]["event_id"]}
    _, lift = engine.apply(void)
    assert (lift.stop, lift.generation) == (False, 2)
    assert engine.state("s1").skills["count"].attempts == 2


@pytest.mark.parametrize(
    ("model", "flags"),
    [(None, {}), (BUNDLE, {}), (BUNDLE, {"predictor": "pfm"}), (None, {"policy": "streak"})],
)
def test_skills_come_in_the_order_of_their_prerequisites(model, flags):
    *asked, last = practise(course(model, **flags), lambda skill: True)
    skills = [question.skills[0] for question in asked]
    assert skills == sorted(skills, key=SKILLS.index)
    assert (set(skills), last.kind) == (set(SKILLS), "finished")
    items = [question.item for question in asked]
    assert all(item not in items[max(at - 3, 0) : at] for at, item in enumerate(items))


def test_a_policy_that_never_says_mastered_still_gets_through_the_course():
    *asked, last = practise(course(policy="similarity"), lambda skill: True)
    assert (asked[-1].skills, last.kind) == (["multiply"], "finished")


def test_it_names_the_skill_that_a_student_is_stuck_on_until_a_resume():
    engine = course()
    *asked, last = practise(engine, lambda skill: skill == "count")
    assert "multiply" not in {question.skills[0] for question in asked}
    assert (last.kind, last.why) == (
        "stuck",
        "The student is stuck on 'add' (wheel_spinning); a resume event lifts such a stop, "
        "and so does a retry when it is due. That blocks 'multiply'.",
    )
    engine.apply({"type": "resume", "event_id": "r", "student_id": "s1", "skills": ["add"]})
    assert engine.next("s1", at=after(3600)).skills == ["add"]


def test_a_review_is_offered_from_its_time_on():
    engine = course()
    due = practise(engine, lambda skill: True)[-1].review_at
    assert engine.next("s1", at=due - timedelta(seconds=1)).item is None
    *reviews, last = practise(engine, lambda skill: True, due + timedelta(seconds=1))
    assert {question.kind for question in reviews} == {"review"}
    assert last.review_at > due


def test_the_target_picks_the_item():
    engine = course()
    assert [engine.next("new", target=target).item for target in (0.99, 0.01)] == [
        "count-1",
        "count-6",
    ]


def test_a_skill_that_others_wait_for_comes_before_one_that_holds_nothing_up():
    own = [{"item": "puzzle", "skills": ["shapes"]}, {"item": "tally", "skills": ["count"]}]
    assert learnstream.live(prerequisites=ORDER).next("s1", candidates=own).item == "tally"


def test_a_large_course_still_offers_the_most_pressing_skill_and_its_nearest_item():
    rows = [
        {"item": f"{skill}-{n}", "skills": f"s{skill}", "difficulty": (n + 1) / 300}
        for skill in range(3)
        for n in range(250)
    ]
    order = pl.DataFrame({"skill": ["s0"], "requires": ["s2"]})
    engine = learnstream.live(item_skills=pl.DataFrame(rows), prerequisites=order)
    assert engine.next("s1", target=0.01).item == "2-249"


def test_a_due_review_is_weighed_however_many_skills_are_open():
    rows = [
        {"item": f"{skill}-{n}", "skills": f"s{skill}", "difficulty": 0.9 if skill else 0.1}
        for skill in range(30)
        for n in range(12)
    ]
    engine = learnstream.live(item_skills=pl.DataFrame(rows))
    for n in range(10):
        engine.apply(answer(f"0-{n}", at=MORNING + timedelta(seconds=20 * n)))
    assert engine.next("s1", target=0.99, at=MORNING + timedelta(days=3)).kind == "review"


def test_the_caller_narrows_the_choice():
    engine = course()
    own = [{"item": "add-1"}, {"item": "puzzle", "skills": ["shapes"]}]
    assert engine.next("s1", candidates=own).item == "puzzle"
    assert engine.next("s1", candidates=own[:1]).why == (
        "No question on offer can practise 'count'. That blocks 'add'."
    )
    assert engine.next("s1", skills=["multiply"]).kind == "blocked"


def test_a_skills_only_item_is_asked_again():
    engine, only = learnstream.live(), [{"item": "q", "skills": ["slope"]}]
    engine.apply(answer("q", False, skills=["slope"]))
    assert engine.next("s1", candidates=only).item == "q"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: learnstream.live().next("s1"), "give candidates, or item_skills="),
        (lambda: course().next("s1", target=70), "target"),
        (lambda: course().next("s1", candidates=[{"item": "unlisted"}]), "candidates.0"),
        (lambda: course().state("s1", at="tomorrow"), "at: "),
        (lambda: course().apply(answer("q", "maybe")), "correct"),
        (lambda: course(BUNDLE).apply(answer("q", course="art")), "no bundle serves"),
        (
            lambda: learnstream.live(
                prerequisites=pl.DataFrame({"skill": ["a", "b"], "requires": ["b", "a"]})
            ),
            "cycle: '[ab]' requires '[ab]' requires",
        ),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(learnstream.InputError, match=message):
        call()


def test_one_event_from_the_far_future_counts_as_its_arrival_and_makes_no_answer_late():
    engine, start = course(), datetime.now(UTC) - timedelta(seconds=60)
    engine.next("another", at=start + timedelta(days=60))
    engine.apply(answer("count-1", at="2037-01-01T00:00:00Z"))
    for n in range(50):
        prediction, *_ = engine.apply(answer("count-2", at=start + timedelta(seconds=61 + n)))
        assert (prediction.late, prediction.generation) == (False, 1)
    assert engine.state("s1").skills["count"].attempts == 51


@pytest.mark.parametrize("told_by", ["next", "apply"])
def test_a_simulation_may_run_ahead_of_the_real_clock(told_by):
    engine, then = course(policy="streak"), datetime.now(UTC) + timedelta(days=400)
    if told_by == "next":
        engine.next("s1", at=then)
    events = [answer(f"count-{n}", at=then) for n in range(1, 4)]
    engine.apply(events, at=then if told_by == "apply" else None)
    assert engine.state("s1", at=then).skills["count"].review_at > then


def test_a_refused_event_loses_no_output_of_the_others():
    engine, first = course(policy="streak"), answer("count-1")
    engine.apply(first)
    others = [answer("count-2"), answer("count-3")]
    with pytest.raises(learnstream.InputError, match="already has an event") as raised:
        engine.apply([others[0], first | {"correct": False}, others[1]])
    assert [event_id for event_id, _ in raised.value.refused] == [first["event_id"]]
    assert [one.type for one in raised.value.outputs] == ["prediction", "prediction", "decision"]
    assert pickle.loads(pickle.dumps(raised.value)).outputs == raised.value.outputs
    assert (engine.apply(first), len(engine.apply(answer("count-4")))) == ([], 1)
    with pytest.raises(learnstream.RefusedError) as again:
        engine.apply([others[0], first | {"correct": False}, others[1]])
    assert engine.apply(others) == again.value.outputs == raised.value.outputs
    assert engine.apply(others) == []


def test_a_turn_that_finds_no_question_loses_no_output():
    engine, events = learnstream.live(policy="streak"), [answer(f"count-{n}") for n in (1, 2, 3)]
    events = [one | {"skills": ["count"]} for one in events]
    with pytest.raises(learnstream.InputError, match="no items"):
        engine.turn(events)
    assert engine.apply(events)[-1].reason == "mastered"


def test_a_course_is_refused_by_its_size_before_any_row_is_checked():
    with pytest.raises(learnstream.InputError, match="100,001 items; the limit"):
        learnstream.live().set_course({"items": [{}] * 100_001})


def test_an_attempt_of_null_and_none_at_all_are_the_same_event():
    engine, event = course(), answer("count-1")
    engine.apply(event | {"attempt": None})
    assert engine.apply(event) == []
