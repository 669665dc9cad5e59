"""`erase --idle-since`, on both hosts."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from learnstream.cli.erase import _start_of
from learnstream.engine.history import Arrival
from learnstream.hosts.cluster import erase as cluster_erase
from learnstream.hosts.opening import Cluster
from learnstream.journal.retention import Retention
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import make_event
from tests.hosts.hosts import MASTERY, correction, dated, from_now, hour, opened
from tests.support.installation import Installation
from tests.web.gateways import answer, answers

DAY = 24 * 3600


def a_moment_between():
    """A time after all that has arrived and before all that will, on a clock of milliseconds."""
    time.sleep(0.005)
    moment = datetime.now(UTC)
    time.sleep(0.005)
    return moment


def enrolment(student):
    return {"type": "enrol", "event_id": "m", "student_id": student, "group": "7a"}


def present(host, course, names):
    return [name for name in names if host.student((course, name))]


def listed(streams):
    return [tuple(json.loads(line).values()) for line in streams.out.splitlines()]


def test_only_those_with_no_event_since_are_listed_and_erased(host, cli, course):
    idle = ["amended", "dated", "fast-clock", "never-played", "undated"]
    kept = ["back", "back-undated", "clock-reset", "enrolled-again", "just-enrolled"]
    host.post([*dated(MASTERY, "dated"), answer("undated"), enrolment("never-played")], course)
    host.post([answer("fast-clock", timestamp="2090-01-01T00:00:00Z")], course)
    host.post([first := answer("amended"), *(answer(name) for name in kept[:4])], course)
    since = a_moment_between().isoformat()
    host.post([answer("back", timestamp=from_now()), answer("back-undated")], course)
    host.post([answer("clock-reset", timestamp=hour(0)), enrolment("just-enrolled")], course)
    host.post([correction("void", first), first, enrolment("enrolled-again")], course)
    command = ["erase", "--idle-since", since, "--course", course]

    dry = cli(*command, "--dry-run")
    assert listed(dry) == [(course, name) for name in idle]
    assert "1 more are kept" in dry.err and present(host, course, idle) == idle
    assert (course, "clock-reset") in listed(cli(*command, "--dry-run", "--by-timestamps"))

    listener = host.listen(course)
    assert "Erased 5 students" in cli(*command).err
    assert present(host, course, idle + kept) == kept
    events = [one.event for part in host.journal() for one in part]
    assert {one.student_id for one in events if one.course == course} == {*kept}
    assert [one["type"] for one in listener.take(1)] == ["erasure"]
    assert "0 students in" in cli(*command).err


def test_play_since_the_date_is_still_taken_from_a_tablet_that_was_offline(host, cli, course):
    host.post([old := answer(timestamp=hour(0))], course)
    since, played = a_moment_between().isoformat(), a_moment_between().isoformat()
    cli("erase", "--idle-since", since, "--course", course)
    again, upload = host.post([old, answer(timestamp=played)], course)
    assert (again, upload[0].seq) == ("erased", 1)


def test_an_id_in_use_in_one_course_is_kept_in_the_other_unless_that_is_named(host, cli, course):
    other = f"{course}-science"
    for name in (course, other):
        host.post([answer("both"), answer("gone")], name)
    command = ["erase", "--idle-since", a_moment_between().isoformat(), "--dry-run"]
    host.post([answer("both")], other)
    ours = [key for key in listed(cli(*command)) if key[0].startswith(course)]
    assert ours == [(course, "gone"), (other, "gone")]
    assert listed(cli(*command, "--course", course)) == [(course, "both"), (course, "gone")]
    with pytest.raises(InputError, match="course 'mistyped'"):
        cli(*command, "--course", "mistyped")


@pytest.mark.parametrize("students", [2, 200])
def test_a_child_who_plays_after_the_listing_is_kept_whole(host, course, students):
    keys = [(course, f"s{number}") for number in range(students)]
    host.post([event for _, name in keys for event in answers("10", name)], course)
    rule = Retention(a_moment_between().timestamp())
    host.amend([as_struct(make_event(answer("s1", course=course)))])
    assert host.erase(keys, rule) == {key: 2 for key in keys if key[1] != "s1"}
    host.settle()
    assert host.state(course, "s1").seq == 3
    assert present(host, course, [name for _, name in keys]) == ["s1"]


@pytest.mark.parametrize(
    ("arrived", "stated", "by_timestamps", "is_idle"),
    [
        (-9, -9, False, True),
        (-9, -1, False, False),  # The server's clock was slow.
        (-9, 900, True, True),
        (-1, -9, False, False),
        (-1, -9, True, True),
        (-1, None, True, False),
        (-1, 900, True, False),
    ],
)
def test_which_clock_counts(arrived, stated, by_timestamps, is_idle):
    event = as_struct(make_event(answer(timestamp=stated and from_now(days=stated))))
    rule = Retention(time.time() - 5 * DAY, by_timestamps)
    assert rule.is_idle([Arrival(event, time.time() + arrived * DAY)]) == is_idle


def test_a_day_is_whole_in_every_time_zone():
    assert _start_of("2026-03-02") == datetime(2026, 3, 1, 10, tzinfo=UTC).timestamp()
    assert _start_of("2026-03-02T00:00+01:00") == datetime(2026, 3, 1, 23, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([(datetime.now(UTC) + timedelta(days=3)).date()], "in the future"),
        ([from_now(days=1)], "in the future"),
        (["2026-01-31T09:30:00"], "must be a day"),
        (["01/02/2026"], "must be a day"),
        ([""], "must be a day"),
        (["2026-01-31", "s1"], "only one"),
        (["2026-01-31", "--group", "7a"], "only one"),
    ],
)
def test_a_doubtful_date_is_refused(run, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        run("erase", "--idle-since", *arguments, "--data", tmp_path)


@pytest.mark.integration
def test_a_cluster_erases_nobody_while_their_play_may_be_waiting_for_a_worker(
    kafka_address, redis_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(cluster_erase, "_INTAKE_SECONDS", 0)
    stack = Installation(tmp_path, kafka=kafka_address, redis=redis_url)
    try:
        worker = stack.start_worker("--partitions", "1")
        stack.send(stack.topics.gameplay, [json.dumps(answer(name)).encode() for name in "ab"])
        stack.settle()
        worker.stop()
        with opened(Cluster(stack.kafka, stack.redis)) as host:
            rule = Retention(a_moment_between().timestamp())
            assert host.erase([("default", "a")], rule) == {("default", "a"): 1}
            stack.send(stack.topics.gameplay, [json.dumps(answer("b")).encode()])
            with pytest.raises(OperationError, match="waiting for a worker"):
                host.erase([("default", "b")], rule)
            assert present(host, "default", "ab") == ["b"]
    finally:
        stack.kill_all()
        stack.delete_topics()
