"""Chances for a moment, the next question and explanations, over HTTP."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from learnstream.schemas.events import dump_event
from learnstream.simulation import simulate_class
from tests.support.processes import LEARNSTREAM, Process, run_cli
from tests.web.gateways import SECRET, Caller, answer, embedded, mastering, token

LONG_AGO = datetime.now(UTC).replace(microsecond=0) - timedelta(days=60)
QUESTIONS = [{"item": f"slope-{number}", "skills": ["slope"]} for number in range(20)]


def after(**time):
    return (LONG_AGO + timedelta(**time)).isoformat()


def chance(api, **query):
    return api.student("s1", **query).json()["skills"]["slope"]["p_correct"]


def test_a_chance_is_for_now_unless_a_moment_is_given(api):
    api.publish(mastering(timestamp=after()))
    assert chance(api, at=after(minutes=1)) > chance(api, at=after(days=7)) > chance(api)
    assert chance(api) == pytest.approx(chance(api, at=after(days=60)), abs=0.002)


def test_a_prediction_for_a_moment_is_that_of_an_answer_then(api):
    api.publish(mastering(timestamp=after()))
    (forecast,) = api.predict("s1", QUESTIONS[:1], at=after(days=21)).json()
    (result,) = api.publish(answer(**QUESTIONS[0], timestamp=after(days=21)))
    assert forecast["predicted"] == result["outputs"][0]["response"]["predicted"]


def test_a_duplicate_has_the_state_as_it_is_now(tmp_path):
    with embedded(tmp_path) as api:
        api.publish(events := mastering(timestamp=after()))
        (result,) = api.publish(events[0])
        assert result["state"]["skills"]["slope"]["p_correct"] == pytest.approx(
            chance(api), abs=1e-3
        )


def test_a_moment_needs_its_offset_whose_plus_need_not_be_escaped(api):
    api.publish(answer())
    path = f"/v1/courses/{api.course}/students/s1?at="
    assert api.get(f"{path}2026-01-31T09:30:00+01:00").is_success
    for bad in ("2026-01-31T09:30:00", "20260131", "tomorrow", ""):
        assert api.get(path + bad).json()["detail"].startswith("at: ")


def test_next_serves_a_new_student_then_rests_and_later_reviews(api):
    first = api.next("s1", {"candidates": QUESTIONS}).json()
    assert (first["kind"], first["skills"], 0 < first["predicted"] < 1) == (
        "practice",
        ["slope"],
        True,
    )
    assert api.student("s1").status_code == 404

    api.publish(mastering(timestamp=after()))
    rest = api.next("s1", {"candidates": QUESTIONS}, at=after(minutes=1)).json()
    assert (rest["item"], rest["kind"]) == (None, "finished")
    due = datetime.fromisoformat(rest["review_at"]) + timedelta(seconds=1)
    assert api.next("s1", {"candidates": QUESTIONS}, at=due.isoformat()).json()["kind"] == "review"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (None, "--item-skills"),
        ({"target": 2}, "target: "),
        ({"skill": ["a"]}, "skill: "),
        ([], "object"),
    ],
)
def test_next_says_what_is_wrong_with_its_body(api, body, cause):
    reply = api.next("s1", body)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)


def test_serve_takes_the_courses_items_and_prerequisites_and_refuses_a_cycle(tmp_path):
    items, order = tmp_path / "items.csv", tmp_path / "order.csv"
    items.write_text("item,skills\nq1,area\nq2,slope\n")
    options = ["serve", "--port", 0, "--data", tmp_path / "data", "--item-skills", items]
    order.write_text("skill,requires\narea,slope\nslope,area\n")
    assert "cycle" in run_cli(*options, "--prerequisites", order, exits=2).stderr

    order.write_text("skill,requires\narea,slope\n")
    with Process([*LEARNSTREAM, *options, "--prerequisites", order], tmp_path / "serve") as server:
        try:
            server.wait_for_log("/docs")
            with Caller(re.search(r"http://\S+", server.log)[0]) as api:
                assert api.next("s1").json()["item"] == "q2"
                api.publish(mastering())
                assert api.next("s1").json()["item"] == "q1"
        finally:
            server.kill()


def test_next_takes_items_to_exclude(api):
    body = {"candidates": QUESTIONS[:2], "exclude": ["slope-0"], "prerequisites": "ignore"}
    assert api.next("s1", body).json()["item"] == "slope-1"


def test_serve_places_a_newcomer_and_notes_a_misspelt_prerequisite(tmp_path):
    items, order = tmp_path / "items.csv", tmp_path / "order.csv"
    items.write_text("item,skills\nq1,count\nq2,slope\nq3,area\n")
    order.write_text("skill,requires\nslope,count\narea,slope\nAreas,area\n")
    options = ["--data", tmp_path / "data", "--item-skills", items, "--prerequisites", order]
    command = [*LEARNSTREAM, "serve", "--port", 0, "--placement", *options]
    with Process(command, tmp_path / "serve") as server:
        try:
            server.wait_for_log("/docs")
            assert "name 'Areas', which no item has" in server.log
            with Caller(re.search(r"http://\S+", server.log)[0]) as api:
                assert api.next("s1").json()["kind"] == "placement"
                api.publish(mastering())
                assert api.next("s1").json()["placed"] == ["count"]
        finally:
            server.kill()


def test_an_explanation_adds_up_to_the_forecast_and_is_its_students_to_read(tmp_path, demo_engine):
    events = [json.loads(dump_event(event)) for event in simulate_class(2, steps=40).events]
    with (
        embedded(tmp_path, demo_engine, token_secret=SECRET) as nobody,
        Caller(nobody.address, token=token("server", "default")) as server,
        Caller(nobody.address, token=token("player", "default", "sim-001")) as player,
    ):
        server.publish(events)
        parts = player.explanation("sim-001").json()["parts"]
        expected = player.student("sim-001").json()["posttest"]["expected_score"]
        assert sum(part["marks"] for part in parts) == pytest.approx(expected, abs=0.01)
        refusals = [player.explanation("sim-002"), server.explanation("nobody")]
        assert [reply.status_code for reply in refusals] == [403, 404]


def test_there_is_no_explanation_without_a_post_test_model(api):
    api.publish([answer(), answer("s1/explanation")])
    reply = api.explanation("s1")
    assert (reply.status_code, "--posttest" in reply.json()["detail"]) == (404, True)
    assert api.student("s1/explanation").json()["seq"] == 1
