"""Wrong clocks, `sent_at` and the order of a list, through a gateway on both hosts."""

import time
from datetime import UTC, datetime, timedelta

import pytest

import learnstream
from learnstream.formats.live import parse_json
from learnstream.hosts.opening import open_host
from learnstream.schemas.marks import Mark
from tests.hosts.hosts import correction, dated, from_now, opened
from tests.support.waiting import wait_until
from tests.web.gateways import Caller, answer, answers, embedded, serving
from tests.web.samples import xapi_answer

DAY = 86_400


@pytest.fixture(scope="module")
def address(site, frozen_engine):
    with serving(open_host(site.settings, frozen_engine)) as address:
        yield address


@pytest.fixture(scope="module")
def host(site, address):
    """An operator's, beside the gateway."""
    with opened(site.settings) as host:
        yield host


@pytest.fixture
def api(address, course):
    with Caller(address, course) as caller:
        yield caller


def played(pattern, ending, student="s1", apart=10):
    """Answers on different items, of which the last is dated `ending` seconds from now."""
    return [
        event | {"item": f"q{n}", "timestamp": from_now(seconds=ending + n * apart)}
        for n, event in enumerate(answers(pattern, student), 1 - len(pattern))
    ]


def resume(student="s1", **fields):
    return {"type": "resume", "event_id": "r", "student_id": student, "skills": ["slope"]} | fields


def post(api, events, clock):
    """The statuses, from a sender whose clock is so many seconds ahead."""
    query = {"course": api.course, "sent_at": from_now(seconds=clock)}
    return [
        one["status"] for one in api.post("/v1/events", params=query, json=events).json()["results"]
    ]


def slope(api, student="s1"):
    skill = api.student(student).json()["skills"]["slope"]
    return skill["attempts"], skill["reason"]


def derived(api, student="s1"):
    """The same, after an old event of no importance has had the student worked out again."""
    before = api.student(student).json()["generation"]
    late = {"type": "action", "event_id": f"late{before}", "student_id": student, "action": "menu"}
    api.publish(late | {"timestamp": from_now(days=-30)})
    wait_until(lambda: api.student(student).json()["generation"] > before, "the derivation")
    return slope(api, student)


def seconds_ago(host, course):
    """How long ago each of the student's events counts as having happened."""
    lines = [one for one in host.exported([(course, "s1")]) if "event_id" in one]
    return [time.time() - datetime.fromisoformat(one["timestamp"]).timestamp() for one in lines]


def test_undated_events_stay_between_the_answers_that_they_were_sent_between(api):
    children, events = [f"child{n}" for n in range(12)], []
    for number, child in enumerate(children):
        own = dated("0" * 10 + "1" * 4, child, first_hour=12 - number)
        events += [*own[:10], resume(child), *own[10:]]
    seqs = [result["outputs"][0]["seq"] for result in api.publish(events)]
    assert seqs == list(range(1, 16)) * 12


def test_a_list_applies_in_one_order_in_live_over_http_and_from_kafka(api):
    ann, ben = played("110", -DAY, "ann"), played("01", -2 * DAY, "ben")
    events = [ann[1], ben[1], ann[0], resume("ann"), ben[0], ann[2]]
    expected = [one["event_id"] for one in (ann[0], ben[0], ann[1], resume(), ben[1], ann[2])]
    outputs = learnstream.live().apply(events)
    assert [one.event_id for one in outputs] == expected
    assert [one.event_id for one in parse_json(events)] == expected
    seqs = {one["event_id"]: one["outputs"][0]["seq"] for one in api.publish(events)}
    assert seqs == {one.event_id: one.seq for one in outputs}


def test_an_undated_statement_keeps_its_place_among_its_students():
    def statement(name, hour):
        when = {} if hour is None else {"timestamp": f"2026-01-05T0{hour}:00:00Z"}
        return xapi_answer(name, **when)

    sent = [statement("a", hour) for hour in (5, None, 6)]
    sent += [statement("b", hour) for hour in (1, None, 2)]
    assert [one.event_id for one in parse_json(sent)] == [one["id"] for one in sent]


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_slow_tablets_answers_do_not_overtake_the_teachers_resume(api, is_dated):
    api.publish(played("0" * 10, -700))
    api.publish(resume(timestamp=from_now() if is_dated else None))
    for event in played("1" * 25, -360):
        api.publish(event)
    assert slope(api) == derived(api)
    assert slope(api)[1] == "mastered"


def test_a_slow_second_devices_answers_count_after_the_first_ones(api):
    for student, slow in (("s1", 600), ("control", 0)):
        api.publish(played("0" * 9, -150, student))
        results = api.publish(played("1" * 14, -slow, student))
        assert not any(one["outputs"][0].get("late") for one in results)
    assert slope(api) == derived(api) == slope(api, "control") == (23, "mastered")


def test_a_fast_clocks_upload_keeps_its_order_and_its_ids_through_a_move(
    api, cli, run, course, tmp_path, frozen_engine
):
    events = played("0" * 12 + "1" * 16, 360, apart=4)
    api.publish(events + played("0" * 12 + "1" * 16, 0, "control", apart=4))
    assert slope(api) == derived(api) == slope(api, "control") == (28, "mastered")
    file = tmp_path / "export.jsonl"
    file.write_text(cli("export", "--student", "s1", "--course", course).out)
    with embedded(tmp_path / "new", frozen_engine) as new:
        run("publish", file, "--gateway", new.address)
        new.course = course
        assert {*new.statuses(events), *post(new, events, 360)} == {"duplicate"}
        assert slope(new) == derived(new) == (28, "mastered")


@pytest.mark.parametrize("clock", [-400 * DAY, -600, 0, 360, DAY])
def test_sent_at_corrects_a_clock_and_every_retry_is_a_duplicate(api, host, course, clock):
    events = played("10", clock, apart=1000)
    assert post(api, events, clock) == ["applied"] * 2
    assert seconds_ago(host, course) == pytest.approx([1000, 0], abs=60)
    assert {*post(api, events, clock - 7), *api.statuses(events)} == {"duplicate"}
    assert post(api, [events[0] | {"timestamp": events[1]["timestamp"]}], clock) == ["rejected"]


def test_with_sent_at_even_a_recent_upload_is_put_in_its_place(api):
    api.publish(played("1" * 14, 0))
    post(api, played("0" * 9, -900), 0)
    wait_until(lambda: slope(api) == (23, "mastered"), "the derivation")
    assert api.student("s1").json()["generation"] > 1


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("1767225600", "RFC 3339"),
        ("", "RFC 3339"),
        ("2026-01-31T09:30:00", "timezone"),
        ("2026-01-31T09:30:00+01:00", "%2B"),
        ("9999-01-31T09:30:00Z", "year"),
    ],
)
def test_a_bad_sent_at_is_refused_with_its_cause(api, given, cause):
    reply = api.post(f"/v1/events?course={api.course}&sent_at={given}", json=answer())
    assert reply.status_code == 422
    assert reply.json()["detail"].startswith("sent_at: ") and cause in reply.json()["detail"]
    assert api.student("s1").status_code == 404


def test_an_erased_child_does_not_come_back_from_a_fast_clock_but_can_return(api, host, course):
    began = time.monotonic()
    events = [*played("11", 304, apart=0.1), *played("1", 3650 * DAY)]
    api.publish(events)
    host.erase([(course, "s1")])
    host.erase([(course, "s1")])
    reach = host.marks([(course, "s1")])[0].erased_at
    time.sleep(max(0, began + 4.5 - time.monotonic()))  # Now they are under five minutes ahead.
    assert {*api.statuses(events), *post(api, events, 200)} == {"rejected"}
    assert api.student("s1").status_code == 404

    when = datetime.fromtimestamp(max(reach, time.time()), UTC) + timedelta(seconds=1)
    assert api.statuses(events[0] | {"timestamp": when.isoformat()}) == ["applied"]


def test_a_move_carries_what_shuts_a_fast_clock_out(api, host, course, tmp_path, frozen_engine):
    events = played("1" * 3, DAY)
    with opened(tmp_path / "old", frozen_engine) as old:
        old.post(events, course)
        old.erase([(course, "s1")])
        marks = [Mark.model_validate(line) for line in old.exported() if "erased_at" in line]
    for _ in range(2):
        host.carry(marks)
        host.settle()
    assert host.marks([(course, "s1")]) == marks
    # This correction dates them just after the erasure.
    assert post(api, events, DAY - 100) == ["rejected"] * 3
    assert post(api, played("1", DAY), DAY - 100) == ["applied"]


@pytest.mark.parametrize(("kind", "fields"), [("regrade", {"correct": True}), ("void", {})])
def test_a_correction_reaches_a_merged_answer_or_is_refused(api, cli, course, kind, fields):
    guest, own = dated("00", "guest"), dated("1", "s1", 5)
    right = [one | fields | {"student_id": "control"} for one in guest if fields]
    api.publish(guest + own + right + dated("1", "control", 5))
    cli("amend", "merge", "guest", "s1", "--course", course)

    (refused,) = api.publish(correction(kind, guest[0], **fields))
    assert refused["status"] == "rejected" and "merged" in refused["cause"]
    copy = {"event_id": refused["cause"].split()[-1], "student_id": "s1"}
    moved = guest[1] | {"student_id": "s1"}
    api.publish([correction(kind, copy, **fields), correction(kind, moved, **fields)])
    expected = api.student("control").json()["skills"]
    wait_until(
        lambda: api.student("s1").json()["skills"] == expected, "both corrections", seconds=20
    )


def test_a_merge_interleaves_accounts_that_played_in_the_last_minutes(api, cli, course):
    api.publish(played("0" * 9, -900, "guest") + played("1" * 14, 0))
    cli("amend", "merge", "guest", "s1", "--course", course)
    assert slope(api) == (23, "mastered")
