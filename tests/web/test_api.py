import json
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from learnstream.engine.engine import Engine
from learnstream.formats.live import MAX_RECORD_BYTES
from learnstream.hosts.memory import MemoryHost
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.events import make_event
from learnstream.schemas.limits import MAX_SKILLS_PER_ANSWER, MAX_SKILLS_PER_STUDENT
from learnstream.schemas.outputs import dump_output
from tests.support.comparing import alike
from tests.web.gateways import ODD_IDS, Caller, answer, answers, mastering, spinning
from tests.web.samples import caliper_grade, xapi_answer


def test_each_event_gets_the_outputs_that_replay_gives(api):
    events = answers("1" * 10 + "0" * 20 + "1" * 5, skills=["a", "b"]) + mastering("s2")
    results = api.publish(events[:20]) + [api.publish(event)[0] for event in events[20:]]

    replayed = MemoryHost(Engine(learn=False)).run(
        as_struct(make_event(one | {"course": api.course})) for one in events
    )
    expected = [
        [json.loads(dump_output(output)) for output in (outcome.prediction, *outcome.decisions)]
        for _, outcome in replayed
    ]
    assert sum(len(outputs) - 1 for outputs in expected) >= 7
    assert alike([result["outputs"] for result in results], expected)
    assert [(one["event_id"], one["status"]) for one in results] == [
        (event["event_id"], "applied") for event in events
    ]


def test_a_list_is_applied_in_timestamp_order_and_answered_in_its_own(api):
    times = ["2026-01-01T10:00:03Z", "2026-01-01T11:00:01+01:00", "2026-01-01T10:00:01Z"]
    times += [None, "2026-01-01T10:00:00Z"]
    results = api.publish([answer(timestamp=time) for time in times])
    assert [result["outputs"][0]["seq"] for result in results] == [3, 1, 2, 4, 5]


def test_a_retry_changes_nothing_and_gets_the_current_state(api):
    events = mastering()
    api.publish(events)
    (retried,) = api.publish(events[0])
    assert (retried["status"], retried["outputs"]) == ("duplicate", [])
    assert retried["state"] == api.student("s1").json()
    assert (retried["state"]["seq"], retried["state"]["skills"]["slope"]["stop"]) == (20, True)


def test_a_long_retry_gets_the_skills_that_each_event_names(api):
    events = [answer(skills=[f"k{number}"]) for number in range(101)]
    api.publish(events)
    assert [list(one["state"]["skills"]) for one in api.publish(events)] == [
        event["skills"] for event in events
    ]


def test_an_id_with_other_content_is_rejected_in_one_request_or_two(api):
    first = answer()
    other = first | {"correct": False}
    assert api.statuses([first, first, other]) == ["applied", "duplicate", "rejected"]
    assert "other content" in api.publish(other)[0]["cause"]
    assert api.student("s1").json()["seq"] == 1


def test_requests_at_the_same_time_apply_each_event_once(api):
    events = answers("10" * 12)
    with ThreadPoolExecutor(8) as threads:
        results = [own[0] for own in threads.map(api.publish, events + events)]
    applied = {one["event_id"]: one["outputs"][0]["seq"] for one in results if one["outputs"]}
    assert sorted(applied.values()) == list(range(1, 25))
    assert api.student("s1").json()["seq"] == 24


def test_a_bad_event_names_its_field_and_spares_its_neighbours(api):
    bad = [answer(correct="perhaps"), answer(skill="slope"), answer(values={"x": 1e300}), 7]
    results = api.publish([answer(), *bad, answer()])
    assert [one["status"] for one in results] == ["applied", *["rejected"] * 4, "applied"]
    assert [one["cause"].split(":")[0] for one in results[1:4]] == ["correct", "skill", "values.x"]
    assert results[1]["event_id"] == bad[0]["event_id"]


def test_an_event_that_the_engine_refuses_is_rejected(api):
    names = [f"k{number}" for number in range(MAX_SKILLS_PER_STUDENT + 1)]
    starts = range(0, len(names), MAX_SKILLS_PER_ANSWER)
    results = api.publish([answer(skills=names[at : at + MAX_SKILLS_PER_ANSWER]) for at in starts])
    assert [one["status"] for one in results[-2:]] == ["applied", "rejected"]
    assert "5000 skills" in results[-1]["cause"]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe", b"[" * 5000])
def test_a_body_that_is_not_json_is_refused(api, body):
    reply = api.post("/v1/events", content=body)
    assert (reply.status_code, reply.json()["detail"][:12]) == (422, "invalid JSON")


def test_a_body_over_the_limit_is_refused_whether_or_not_it_says_its_length(api):
    padded = json.dumps(answer(course=api.course)).encode().ljust(MAX_RECORD_BYTES + 1)
    for content in (padded, iter([padded]), b"[" + b"1," * 10_000 + b"1]"):
        assert api.post("/v1/events", content=content).status_code == 413
    assert api.student("s1").status_code == 404
    assert api.post("/v1/events", content=padded[:-1]).json()["results"][0]["status"] == "applied"


def test_a_client_that_sends_everything_before_it_reads_still_sees_the_refusal(api):
    with pytest.raises(HTTPError, match="413"):
        build_opener(ProxyHandler({})).open(f"{api.address}/v1/events", bytes(20_000_000))


def test_xapi_and_caliper_become_answers(api):
    results = api.publish(xapi_answer("ada", success=False)) + api.publish(caliper_grade("urn:bo"))
    first, second = (result["outputs"][0] for result in results)
    assert (first["response"]["correct"], second["response"]["correct"]) == (False, True)
    assert api.student(first["student_id"]).json()["seq"] == 1
    assert api.student("urn:bo").json()["seq"] == 1


def test_candidates_are_predicted_as_the_next_answer_will_be_and_nothing_changes(api):
    api.publish(mastering())
    before = api.student("s1").json()
    candidates = [{"item": "p1", "skills": ["slope"]}, {"item": "p2", "skills": ["area"]}]
    practised, new = api.predict("s1", candidates).json()

    assert api.student("s1").json() == before
    assert (practised["skills"]["slope"]["stop"], new["skills"]["area"]["stop"]) == (True, False)
    (result,) = api.publish(answer(item="p1"))
    assert result["outputs"][0]["response"]["predicted"] == practised["predicted"]


def test_a_new_student_can_be_predicted_and_stays_unknown(api):
    (forecast,) = api.predict("new", [{"item": "p1", "skills": ["slope"]}]).json()
    (result,) = api.publish(answer("another", item="p1"))
    assert forecast["predicted"] == result["outputs"][0]["response"]["predicted"]
    assert not forecast["known"]
    assert api.predict("new", []).json() == []
    assert api.student("new").status_code == 404


def test_bad_candidates_and_parameters_name_the_field(api):
    assert "1.skill:" in api.predict("s1", [{}, {"skill": "a"}]).json()["detail"]
    assert api.post("/v1/events?course=", json=answer()).json()["detail"].startswith("course:")
    assert api.overview(page=0).json()["detail"].startswith("page:")
    assert api.student("x" * 2000).json()["detail"].startswith("student_id:")
    assert api.get("/v1/courses/c/students/%FF").json()["detail"].startswith("student_id:")


def test_any_id_works_in_a_path(open_address, course):
    with Caller(open_address, f"{course}/students/%é") as api:
        for number, name in enumerate(ODD_IDS, 1):
            api.publish(answers("1" * number, name))
        for number, name in enumerate(ODD_IDS, 1):
            state = api.student(name).json()
            assert (state["course"], state["student_id"], state["seq"]) == (
                api.course,
                name,
                number,
            )
            (forecast,) = api.predict(name, [{"skills": ["slope"]}]).json()
            assert forecast["skills"]["slope"]["attempts"] == number


def test_a_stream_gives_the_current_decisions_then_new_ones(api):
    api.publish(spinning() + mastering())
    with api.decisions() as stream:
        assert stream.take(1) == [("s1", "slope", "mastered")]
        api.publish(spinning("s2"))
        assert stream.take(1) == [("s2", "slope", "wheel_spinning")]


def test_a_stream_resumes_with_just_what_it_missed(api):
    with api.decisions() as stream:
        api.publish(mastering())
        stream.take(1)
    api.publish(spinning("s2"))
    api.publish({"type": "resume", "event_id": "r", "student_id": "s2", "skills": ["slope"]})
    with api.decisions(after=stream.last_id) as stream:
        assert stream.take(2) == [("s2", "slope", "wheel_spinning"), ("s2", "slope", None)]


def test_a_stream_with_an_id_from_elsewhere_starts_again_from_the_current_decisions(api):
    api.publish(mastering())
    with api.decisions(after="0badc0de-99") as stream:
        assert stream.take(1) == [("s1", "slope", "mastered")]


@pytest.mark.parametrize("query", [{"student_id": "s2"}, {"group": "7b"}])
def test_a_stream_can_be_narrowed(api, query):
    api.publish(mastering(group="7a") + mastering("s2", group="7b"))
    with api.decisions(**query) as stream:
        assert stream.take(1) == [("s2", "slope", "mastered")]
        for student in ("s1", "s2"):
            api.publish(mastering(student, "area"))
        assert stream.take(1) == [("s2", "area", "mastered")]


def test_the_class_view_shows_one_group_or_all(api):
    api.publish(mastering("s10", group="7a") + spinning("s2", group="7b"))
    api.publish([answer("s3"), answer("s4", group="7b"), answer("s4", group="7a")])
    everyone, one_group = api.overview().json(), api.overview(group="7a").json()

    assert [row["student_id"] for row in everyone["rows"]] == ["s2", "s3", "s4", "s10"]
    (skill,) = everyone["skills"]
    assert skill.items() >= {"name": "slope", "students": 4, "mastered": 1, "stuck": 1}.items()
    (flagged,) = everyone["help"]
    assert (flagged["student_id"], flagged["concerns"][0]["kind"]) == ("s2", "stuck")
    assert ([row["student_id"] for row in one_group["rows"]], one_group["help"]) == (
        ["s4", "s10"],
        [],
    )


def test_health_and_metrics_answer_without_naming_anyone(api):
    api.publish(answer("private-name"))
    api.student("private-name")
    api.get("/private-name")
    assert [api.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    metrics = api.get("/metrics").text
    assert 'learnstream_gateway_requests_total{route="student",status="200"}' in metrics
    assert 'learnstream_gateway_events_total{status="applied"}' in metrics
    assert "private-name" not in metrics and api.course not in metrics
