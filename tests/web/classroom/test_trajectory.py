"""What a student's screen is told."""

from datetime import datetime

import pytest

from learnstream.engine.engine import Engine
from learnstream.schemas.outputs import Decision
from learnstream.schemas.settings import PolicySettings
from tests.web.classroom.lessons import dated, simulated
from tests.web.gateways import answers, embedded


def test_it_holds_every_answer_of_the_corrected_history_with_its_time(api):
    today, last_week = dated(answers("1" * 450), minutes=1), dated(answers("000"), days=7)
    api.publish(today)
    void = {"type": "void", "event_id": "v", "student_id": "s1", "target": last_week[0]["event_id"]}
    api.publish([*last_week, void])
    story = api.trajectory("s1").json()
    assert [(datetime.fromisoformat(at), right) for at, right in story["answers"]] == [
        (datetime.fromisoformat(one["timestamp"]), one["correct"]) for one in last_week[1:] + today
    ]
    (skill,) = story["skills"]
    assert (len(skill["answers"]), skill["standing"]) == (452, "mastered")


def test_an_unchanged_student_is_not_read_again(api):
    api.publish(answers("1"))
    first = api.trajectory("s1")
    again = {"If-None-Match": first.headers["ETag"]}
    second = api.get(first.url, headers=again)
    assert second.status_code == 304 or second.headers["ETag"] != first.headers["ETag"]
    api.publish(answers("0"))
    assert len(api.get(first.url, headers=again).json()["answers"]) == 2


@pytest.mark.parametrize(
    ("policy", "pattern", "count", "since"),
    [
        ({"policy": "streak", "streak": 2}, "11", "", ""),
        ({"policy": "mastery"}, "1" * 7, "", " Since then: 4 of 4 right."),
        ({"attempt_limit": 2}, "01", "1 of the last 2 answers were right. ", ""),
        (
            {},
            "0100000000" + "10",
            "1 of the last 10 answers were right. ",
            " Since then: 1 of 2 right.",
        ),
    ],
)
def test_a_stop_is_explained_by_its_policy_and_the_students_own_counts(
    tmp_path, policy, pattern, count, since
):
    engine = Engine(policy=PolicySettings(**policy))
    with embedded(tmp_path, engine) as api:
        results = api.publish(answers(pattern))
        (skill,) = api.trajectory("s1").json()["skills"]
    (decision,) = [Decision(**one) for result in results for one in result["outputs"][1:]]
    reason = count + engine.course("default").policy.explain(decision)
    assert skill["why"] == reason + since
    (told,) = skill["stops"]
    assert told.endswith(f"after {decision.attempts} answers. {reason}")


def test_stops_withdrawals_and_resumes_are_told_in_order(tmp_path):
    resume = {"type": "resume", "event_id": "r", "student_id": "s1", "skills": ["slope"]}
    with embedded(tmp_path, Engine(policy=PolicySettings(policy="streak"))) as api:
        api.publish([*answers("1110111"), resume, *answers("111")])
        (skill,) = api.trajectory("s1").json()["skills"]
    assert [" ".join(told.split()[:3]) for told in skill["stops"]] == [
        "Mastered after 3",
        "Practice went on,",
        "Mastered after 7",
        "Practice was resumed,",
        "Mastered after 3",
    ]


def test_the_reasons_add_up_to_the_forecast_on_which_its_line_ends(tmp_path, demo_engine):
    with embedded(tmp_path, demo_engine) as api:
        api.publish(simulated(1, steps=400))
        story = api.trajectory("sim-001").json()
    score = story["posttest"]["expected_score"]
    assert sum(part["marks"] for part in story["explanation"]) == pytest.approx(score, abs=0.01)
    assert story["scores"][-1] == [story["seq"], pytest.approx(score, abs=0.01)]
    assert len(story["scores"]) == len(story["score_times"]) <= 200
