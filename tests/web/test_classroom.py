import json

import pytest

from learnstream.engine.engine import Engine
from learnstream.engine.replay import Replay
from learnstream.engine.state import dump_state
from learnstream.runtime.host import Student
from learnstream.runtime.trail import extend_trail, load_trail
from learnstream.schemas.events import dump_event, make_event
from learnstream.schemas.outputs import PostTestForecast, Prediction
from learnstream.schemas.settings import PolicySettings
from learnstream.simulation import simulate_class
from learnstream.web.classroom.standing import standing, trajectory
from tests.web.gateways import answer, answers, embedded


def forecasts(scores):
    names = {"course": "default", "student_id": "s1", "event_id": "e", "model": "m"}
    return [
        Prediction(**names, generation=1, seq=seq, posttest=PostTestForecast(expected_score=score))
        for seq, score in enumerate(scores, 1)
    ]


def played(engine, events):
    replay = Replay(engine)
    predictions = [outcome.prediction for _, outcome in replay.run(map(make_event, events))]
    return Student(
        "s1", dump_state(replay.states["default", "s1"]), extend_trail(b"", 1, predictions)
    )


def stops(events, **policy):
    engine = Engine(policy=PolicySettings(**policy))
    story = trajectory(engine, "default", played(engine, events), 0.4)
    return next(skill.stops for skill in story.skills if skill.name == "slope")


def test_a_trail_is_bounded_spans_all_play_and_ignores_batching():
    predictions = forecasts(range(3000))
    stored = b""
    for start in range(0, 3000, 37):
        stored = extend_trail(stored, 1, predictions[start : start + 37])
    assert stored == extend_trail(b"", 1, predictions)
    kept = [score.seq for score in load_trail(stored, 1).scores]
    assert (kept[:3], kept[-50:], len(kept) < 180) == ([1, 32, 64], list(range(2951, 3001)), True)
    assert load_trail(stored, 2).scores == ()


@pytest.mark.parametrize(
    ("scores", "falling"),
    [([12, 10], True), ([12, 10.5], False), ([12] + [10] * 50, False), ([5, 12, 4, 12], False)],
)
def test_a_recent_fall_of_a_tenth_of_the_marks_is_a_concern(demo_engine, scores, falling):
    student = played(demo_engine, [answer()])._replace(
        trail=extend_trail(b"", 1, forecasts(scores))
    )
    concerns = standing(demo_engine, "default", student, low_score=0).row.concerns
    assert [concern.text for concern in concerns] == ["Expected score fell by 2.0"] * falling


def test_the_overview_agrees_with_each_students_own_state(tmp_path, demo_engine):
    events, _, students = simulate_class(16, steps=150)
    with embedded(tmp_path, demo_engine, low_score=0.5) as api:
        api.publish([json.loads(dump_event(event)) for event in events])
        tests = {one.student_id: api.student(one.student_id).json()["posttest"] for one in students}
        view = api.overview(order="need").json()

    low = {row["student_id"] for row in view["rows"] if "Low" in str(row["concerns"])}
    assert low == {name for name, test in tests.items() if test["expected_score"] < 8.5} != set()
    assert view["help"] == view["rows"][: len(view["help"])]
    assert [item["chance"] for item in view["items"]] == sorted(
        one["chance"] for one in view["items"]
    )
    for item in view["items"]:
        chances = [test["items"][item["name"]] for test in tests.values()]
        assert item["chance"] == pytest.approx(sum(chances) / 16)
        assert item["likely_to_miss"] == sum(chance < 0.5 for chance in chances)
    assert (len(view["items"]), view["maximum_score"]) == (17, 17)


def test_too_large_a_view_asks_for_a_group(tmp_path, monkeypatch):
    monkeypatch.setattr("learnstream.web.routes.classroom.MAX_STUDENTS", 2)
    with embedded(tmp_path) as api:
        api.publish([answer("s1", group="7a"), answer("s2"), answer("s3")])
        assert api.overview().json()["detail"].startswith("group: choose one")
        assert api.overview(group="7a").json()["students"] == 1


@pytest.mark.parametrize(
    ("policy", "pattern", "words"),
    [
        ({"policy": "streak", "streak": 2}, "11", "2 answers: mastered, with 2 right in a row"),
        ({"policy": "mastery"}, "111", "mastered, with more than 95% certainty"),
        ({"policy": "similarity"}, "1" * 7, "would hardly change"),
        ({"attempt_limit": 2}, "01", "the limit of 2 was reached"),
    ],
)
def test_a_stop_is_explained_by_the_policy_that_made_it(policy, pattern, words):
    (sentence,) = stops(answers(pattern), **policy)
    assert words in sentence


def test_a_withdrawn_stop_is_told():
    assert stops(answers("111100"))[1].startswith("Practice went on at answer 6")


@pytest.mark.parametrize("later_answers", [395, 450])
def test_a_stop_older_than_the_trail_is_still_explained(later_answers):
    events = answers("1" * 10) + answers("1" * later_answers, skills=["area"])
    (sentence,) = stops(events)
    assert sentence == stops(answers("1" * 10))[0]
