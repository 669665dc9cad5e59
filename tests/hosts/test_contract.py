"""What both hosts do alike: events, streams, erasures, letters, tokens and rebuilds."""

import json
import time

import pytest

from learnstream.engine.outcomes import CONFLICT
from learnstream.hosts.host import Audience, Rejected
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import make_event
from learnstream.schemas.topics import student_key
from tests.hosts.hosts import MASTERY, OPTIONS, STUCK, correction, dated, from_now
from tests.support.waiting import wait_until
from tests.web.gateways import answer, answers


def told(events):
    return [(one["student_id"], one["skill"], one["reason"], one.get("group")) for one in events]


def test_an_id_counts_once_and_other_content_under_it_is_a_conflict(host, course):
    event = answer(values={"a": 1, "b": 2})
    reordered, other = event | {"values": {"b": 2, "a": 1}}, event | {"correct": False}
    applied, *others = host.post([event, reordered, other], course)
    assert (applied[0].seq, others) == (1, [None, CONFLICT])
    assert host.post([other, reordered], course) == [CONFLICT, None]
    (arrival,) = host.history((course, "s1"))
    assert (arrival.event.correct, arrival.at) == (True, pytest.approx(time.time(), abs=60))


def test_students_are_read_by_course_group_and_id(host, course):
    host.post([answer("ada", group="7a"), answer("bo", group="7b"), answer("cy")], course)

    def ids(*audience):
        return sorted(student.student_id for student in host.read(Audience(course, *audience)))

    assert (ids(), ids(None, ("7a", "7c")), ids("bo")) == (["ada", "bo", "cy"], ["ada"], ["bo"])
    assert ids("bo", ("7a",)) == ids("nobody") == []
    assert {host.groups()[course, group] for group in ("7a", "7b", None)} == {1}


def test_a_large_class_is_read_in_parts(host, course):
    host.post([answer(f"s{number}", group="7a") for number in range(250)], course)
    parts = host.in_parts(Audience(course))
    assert [len(part) for part in parts] == [100, 100, 50]
    assert len({student.student_id for part in parts for student in part}) == 250


def test_a_listener_with_no_decision_yet_misses_none(host, course):
    nothing, cursor = host.decisions(Audience(course), None)
    host.post(answers(MASTERY + "00"), course)

    def reasons():
        return [
            json.loads(one.record)["reason"] for one in host.decisions(Audience(course), cursor)[0]
        ]

    assert (nothing, wait_until(lambda: len(reasons()) == 2 and reasons())) == (
        [],
        ["mastered", None],
    )


def test_an_unknown_cursor_gets_a_reset_and_the_current_decisions(host, course):
    host.post(answers(MASTERY), course)
    announcements, _ = host.decisions(Audience(course), "elsewhere-7")
    assert [one.kind for one in announcements] == ["reset", "decision"]


def test_a_decision_belongs_to_the_group_that_its_student_has_moved_to(host, course):
    away_in_7a, away_in_7b, open_in_7a, open_in_7b, open_in_both = (
        host.listen(course, groups=groups) for groups in [("7a",), ("7b",)] * 2 + [("7a", "7b")]
    )
    host.post(answers(MASTERY, "ada", group="7a"), course)
    assert (
        told(open_in_7a.take(1))
        == told(open_in_both.take(1))
        == [("ada", "slope", "mastered", "7a")]
    )

    host.post([answer("ada", skills=["area"], group="7b")], course)
    moved = [("ada", "slope", "mastered", "7b")]
    assert told(open_in_7b.take(1)) == told(away_in_7b.take(1)) == moved
    assert told(host.listen(course, groups=("7b",)).heard) == moved
    left = [{"type": "departure", "course": course, "student_id": "ada"}]
    assert (away_in_7a.read(), open_in_7a.read(), open_in_both.read()) == (left, left, [])
    assert host.listen(course, groups=("7a",)).heard == []


def test_a_group_that_gets_a_student_back_hears_of_a_stop_lifted_meanwhile(host, course):
    in_7a, everyone = host.listen(course, groups=("7a",)), host.listen(course)
    host.post(answers(MASTERY, "ada", group="7a"), course)
    assert told(in_7a.take(1)) == [("ada", "slope", "mastered", "7a")]
    resume = {"type": "resume", "event_id": "r", "student_id": "ada", "skills": ["slope"]}
    host.post([answer("ada", skills=["area"], group="7b"), resume], course)
    wait_until(lambda: everyone.stops() == {} and everyone.heard)
    assert [one["type"] for one in in_7a.read()] == ["departure"]

    host.post([answer("ada", skills=["area"], group="7a")], course)
    assert told(in_7a.take(1)) == [("ada", "slope", None, "7a")]


def test_only_the_streams_of_the_students_group_are_woken(host, course):
    with (
        host.plain.notifier.listen(Audience(course, groups=("7a",))) as own,
        host.plain.notifier.listen(Audience(course, groups=("7b",))) as other,
    ):
        host.post(answers(MASTERY, group="7a"), course)
        wait_until(own.is_set)
        assert not other.is_set()


def test_a_date_years_ahead_neither_pins_a_group_nor_locks_an_erased_student_out(host, course):
    misdated = answer(group="7a", timestamp=from_now(days=1500))
    host.post([misdated], course)
    host.post([answer(group="7b", timestamp=from_now(seconds=5))], course)
    assert host.state(course, "s1").group == "7b"

    host.erase([(course, "s1")])
    shut_out, new = host.post([misdated, answer(timestamp=from_now(seconds=10))], course)
    assert (shut_out, new[0].seq) == ("erased", 1)


def test_only_new_play_brings_an_erased_student_back_in_a_later_generation(host, course):
    old = [answer(), *dated("10"), answer(timestamp=from_now(minutes=2))]
    host.post([*old, correction("void", old[1])], course)
    before = host.state(course, "s1").generation
    assert host.erase([(course, "s1")]) == {(course, "s1"): 5}
    assert (host.student((course, "s1")), host.history((course, "s1"))) == (None, [])
    assert host.post([*old, *dated("1", first_hour=9)], course) == ["erased"] * 5

    ((prediction,),) = host.post([answer(timestamp=from_now(minutes=3))], course)
    assert (prediction.seq, prediction.generation) == (1, before + 1)


def test_an_erasure_is_told_to_those_who_could_hear_of_the_student(host, course):
    host.post(answers(MASTERY, "gone", group="7a") + answers(STUCK, "stays", group="7b"), course)
    concerned = [
        host.listen(course),
        host.listen(course, "gone"),
        host.listen(course, None, ("7a",)),
    ]
    others = [
        host.listen(course, "stays"),
        host.listen(course, None, ("7b",)),
        host.listen("other"),
    ]
    host.erase([(course, "gone")])

    key = student_key(course, "gone").decode()
    notice = {"type": "erasure", "course": course, "student_id": "gone", "student_key": key}
    for listener in concerned:
        wait_until(lambda listener=listener: notice in listener.heard or listener.read() is None)
        assert listener.heard.count(notice) == 1
    assert not any("gone" in str(listener.read()) for listener in others)
    assert told(host.listen(course).heard) == [("stays", "slope", "wheel_spinning", "7b")]


def test_a_group_is_told_to_forget_a_student_who_left_it_and_was_then_erased(host, course):
    in_7a, in_7b = (host.listen(course, groups=(group,)) for group in ("7a", "7b"))
    host.post(answers(MASTERY, "ada", group="7a"), course)
    in_7a.take(1)
    host.post([answer("ada", skills=["area"], group="7b")], course)
    in_7b.take(1)
    host.erase([(course, "ada")])
    (notice,) = in_7a.take(1)
    assert notice["type"] in ("departure", "erasure") and notice["student_id"] == "ada"


def test_erase_claims_no_erasure_of_a_mistyped_id_or_course(host, cli, course):
    student = f"in-{course}"
    host.post([answer(student)], course)
    for arguments in (["typo"], ["typo", "--course", course], [student, "--course", "typo"]):
        with pytest.raises(InputError, match="erased nobody"):
            cli("erase", *arguments)
    assert host.student((course, student)) and host.marks([(course, "typo")]) == []

    assert "1 events" in cli("erase", student).err
    assert "0 events" in cli("erase", student, "--course", course).err
    cli("erase", "later", "--course", course, "--unseen")
    assert host.post([answer("later")], course) == ["erased"]


def test_erase_asks_which_course_and_clears_a_whole_group(host, cli, course):
    group = f"left-{course}"
    for name in (course, f"{course}-2"):
        host.post([answer("ada", group=group), answer("bo", group=group), answer("cy")], name)
    for arguments in (["--group", group], ["ada"], ["--group", "typo"]):
        with pytest.raises(InputError, match="erased nobody"):
            cli("erase", *arguments)
    assert "2 students" in cli("erase", "--group", group, "--course", course).err
    assert [student.student_id for student in host.read(Audience(course))] == ["cy"]
    assert len(host.read(Audience(f"{course}-2"))) == 3


def test_a_rejected_record_is_kept_as_a_dead_letter(host, cli, course):
    host.keep_rejected([Rejected(course, "actor: missing", b'{"verb": "answered"}')])
    (letter,) = map(json.loads, cli("dead-letters", "--kind", course).out.splitlines())
    assert (letter["cause"], letter["record"]) == ("actor: missing", '{"verb": "answered"}')
    assert cli("dead-letters", "--kind", course, "--records").out == '{"verb": "answered"}\n'


def test_status_is_a_table_or_json(host, cli, course):
    host.post([answer()], course)
    facts = json.loads(cli("status", "--json").out)
    assert facts["engine"] == host.engine.describe() and facts["problems"] == []
    assert ["Policy", "calibrated"] in map(str.split, cli("status").out.splitlines())


def test_a_dry_run_lists_the_stops_that_would_change_and_changes_nothing(host, cli, course):
    host.post(answers("011", "changed") + answers("0101", "same"), course)
    before = host.read(Audience(course))
    report = cli("rebuild", "--dry-run", *OPTIONS, "--policy", "streak", "--streak", "2").out
    own = [line for line in report.splitlines() if course in line]
    assert own == [f"course '{course}', student 'changed', skill 'slope': no stop -> mastered"]
    assert host.read(Audience(course)) == before

    def scores(report):
        rows = map(str.split, report.splitlines())
        return {row[0]: row[1:] for row in rows if row and row[0] in ("live", "new")}

    other = scores(cli("rebuild", "--dry-run", *OPTIONS, "--predictor", "bkt").out)
    assert other["live"] == scores(report)["live"] != other["new"]


def test_a_rebuild_beside_the_server_keeps_corrections_and_raises_every_generation(
    host, cli, course
):
    events = dated(MASTERY + "00")
    host.post(events + [correction("void", event) for event in events[-2:]], course)
    host.settle()
    before, listener = host.state(course, "s1"), host.listen(course)

    assert "0 decisions changed" in cli("rebuild", *OPTIONS).err
    after = host.state(course, "s1")
    assert (after.generation, after.seq) == (before.generation + 1, 10)
    assert listener.stops() == {("s1", "slope"): "mastered"}
    assert host.post([answer()], course)[0][0].generation == after.generation


def test_a_post_gives_the_state_that_it_left(host, course):
    events = [{"course": course} | one for one in answers("11", "ada") + answers("0", "ben")]
    outcomes = host.apply([as_struct(make_event(one)) for one in events])
    assert [one.state for one in outcomes] == [host.state(course, s) for s in ("ada", "ada", "ben")]
