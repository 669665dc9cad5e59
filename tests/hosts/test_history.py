"""Late uploads, corrections, amendments and exports, on both hosts."""

import json
import random

import pytest

from learnstream.hosts.announcing import Audience
from learnstream.hosts.memory import MemoryHost
from learnstream.hosts.opening import open_host
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import dump_event, make_event
from learnstream.schemas.marks import Mark
from learnstream.simulation import simulate_class
from tests.hosts.hosts import MASTERY, STUCK, correction, dated, from_now, hour, opened
from tests.support.comparing import alike, json_lines
from tests.support.events import struct
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, Caller, answer, serving, token


def standing(engine, key, state):
    return engine.status(key, state).model_dump(mode="json", exclude={"generation"})


def assert_has_the_states_of(host, clean, course):
    """The host's students are as a replay of these events leaves them. Gives their stops."""
    engine, replay = host.engine, MemoryHost(host.engine)
    list(replay.run(struct(make_event(event | {"course": course})) for event in clean))
    assert replay.states
    for key, state in replay.states.items():
        assert alike(standing(engine, key, host.state(*key)), standing(engine, key, state), 1e-5)
    return {
        (key[1], name): skill.reason
        for key, state in replay.states.items()
        for name, skill in state.skills.items()
        if skill.reason
    }


def spoilt(clean, chance):
    """The events as a class might send them: some late, twice, wrongly marked, or not their own."""
    timed = []
    for place, event in enumerate(clean):
        sent = [event]
        if event["type"] == "response" and chance.random() < 0.15:
            regrade = correction("regrade", event, correct=event["correct"])
            sent = [event | {"correct": not event["correct"]}, regrade]
        if chance.random() < 0.15:
            stray = answer(event["student_id"], chance.random() < 0.5, timestamp=event["timestamp"])
            sent += [stray, correction("void", stray)]
        sent += sent[:1] * (chance.random() < 0.15)
        timed += [
            (place + chance.choice([0, 0, 0, 30, 300]) * chance.random(), one) for one in sent
        ]
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])]


@pytest.mark.parametrize(("seed", "trained"), [(1, True), (2, False), (3, False)])
def test_delays_repeats_voids_and_regrades_end_as_the_clean_history(host, course, seed, trained):
    chance, name = random.Random(seed), "default" if trained else course
    clean = [
        json.loads(dump_event(event)) | {"timestamp": hour(place / 4), "group": course}
        for place, event in enumerate(simulate_class(5, seed=seed, steps=90).events)
    ]
    for who, pattern in ("able", "1" * 20), ("stuck", "0" * 14):
        clean += dated(pattern, f"{who}-{course}", group=course)
    listener, left = host.listen(name, groups=(course,)), spoilt(clean, chance)
    while left:
        size = chance.choice([1, 5, 60])
        host.post(left[:size], name)
        del left[:size]
    host.settle()
    assert len(assert_has_the_states_of(host, clean, name)) >= 2
    students = host.read(Audience(name, groups=(course,)))
    reasons = {
        (one.student_id, skill): own.reason
        for one in students
        for skill, own in one.state.skills.items()
    }
    stops = {pair: reason for pair, reason in reasons.items() if reason}
    wait_until(lambda: listener.stops() == stops, "the current decisions", seconds=30)


def test_last_weeks_wrong_answers_neither_undo_todays_mastery_nor_cost_a_derivation_each(
    host, course
):
    today, last_week = dated("1" * 20, first_hour=200), dated(STUCK * 6)
    host.post(today, course)
    listener, before = host.listen(course), host.state(course, "s1").generation
    for event in last_week:
        host.post([event], course)
    assert_has_the_states_of(host, last_week + today, course)
    assert before < host.state(course, "s1").generation < before + 20
    assert "wheel_spinning" not in [one["reason"] for one in listener.heard + listener.read()]


def test_amend_voids_a_students_events_between_two_times(host, cli, course):
    events = dated("11" + STUCK + "1")
    host.post(events + dated("0", "classmate", 3), course)
    command = ["amend", "void", "--student", "s1", "--course", course, "--from", hour(2)]
    command += ["--until", hour(12)]
    listener, planned = host.listen(course), json_lines(cli(*command, "--dry-run").out)
    assert [one["target"] for one in planned] == [one["event_id"] for one in events[2:12]]
    assert host.state(course, "s1").seq == 13

    assert "10 void" in cli(*command).err
    assert assert_has_the_states_of(host, events[:2] + events[12:], course) == {}
    wait_until(lambda: listener.stops() == {})
    assert host.state(course, "classmate").seq == 1
    assert "No event is left" in cli(*command).err


def test_an_interrupted_amendment_is_finished_by_running_it_again(host, cli, course):
    item = f"item-{course}"
    kept = dated("1", "ada") + dated("1", "bo")
    host.post(kept + dated("00", "ada", 1, item=item) + dated("0", "bo", 1, item=item), course)
    planned = json_lines(cli("amend", "void", "--item", item, "--dry-run").out)
    host.post(planned[:1], course)

    assert "2 void events for 2 students" in cli("amend", "void", "--item", item).err
    assert_has_the_states_of(host, kept, course)
    assert host.post(planned, course) == [None] * 3


def test_an_answer_is_voided_together_with_the_answers_that_regraded_it(host, cli, course):
    kept = dated("1")
    host.post(kept + dated("01", first_hour=1, attempt_id="try-1"), course)
    cli(
        "amend",
        "void",
        "--student",
        "s1",
        "--course",
        course,
        "--from",
        hour(1),
        "--until",
        hour(2),
    )
    assert_has_the_states_of(host, kept, course)


def test_amend_regrades_by_an_answer_key_and_back_again(host, cli, course, tmp_path):
    events = [
        *dated("0", "ada", item="q7", values={"chose": "B"}),
        *dated("1", "bo", item="q7", values={"chose": 3}),
        *dated("0", "bo", 1, item="q8", values={"chose": "B"}),
    ]
    host.post(events, course)
    command = ["amend", "regrade", key := tmp_path / "key.csv", "--item", "q7", "--course", course]
    for b_is_right in (True, False, True):
        key.write_text(f"chose,correct\nB,{b_is_right}\n3,{int(not b_is_right)}\nD,0\n")
        assert "1 rows match no answer" in cli(*command, "--by", "chose").err
        grades = [b_is_right, not b_is_right, False]
        marked = [event | {"correct": grade} for event, grade in zip(events, grades, strict=True)]
        assert_has_the_states_of(host, marked, course)

    key.write_text("student_id,correct\nbo,1\n")
    assert "1 regrade" in cli(*command).err
    key.write_text("student_id,correct\nbo,maybe\n")
    with pytest.raises(InputError, match="'maybe' is neither a score"):
        cli(*command)


def test_amend_merges_two_accounts_in_time_order(host, cli, course):
    old, new = dated("11111", "old", group="guests"), dated("11111", "new", 5, group="7a")
    for theirs, own in zip(old, new, strict=True):
        theirs["event_id"] = own["event_id"]  # As where a game counts each student's events.
    host.post(old + new, course)
    command = ["amend", "merge", "old", "new", "--course", course]
    copies = json_lines(cli(*command, "--dry-run").out)[:2]
    host.post(copies, course)

    cli(*command)
    joined = [
        one | {"student_id": "new", "event_id": f"old-{one['event_id']}"} for one in old
    ] + new
    assert assert_has_the_states_of(host, joined, course) == {("new", "slope"): "mastered"}
    assert (host.state(course, "old").seq, "No event" in cli(*command).err) == (0, True)
    with pytest.raises(InputError, match="no events of student 'typo'"):
        cli("amend", "merge", "old", "typo", "--course", course)


def test_a_merge_takes_an_enrolment_along_unless_the_other_account_has_a_group(host, cli, course):
    enrolment = {"type": "enrol", "event_id": "m", "group": "guests"}
    host.post([enrolment | {"student_id": name} for name in ("old-1", "old-2")], course)
    host.post([answer("old-1"), answer("new-1"), answer("new-2", group="7a")], course)
    for number in "12":
        cli("amend", "merge", f"old-{number}", f"new-{number}", "--course", course)
    states = [host.state(course, name) for name in ("new-1", "new-2", "old-1", "old-2")]
    assert [state.group for state in states[:2]] == ["guests", "7a"]
    assert [state.enrolled for state in states] == [True, False, False, False]


def test_amend_renames_a_skill_and_lifts_the_stop_on_its_old_name(host, cli, course):
    events = dated(MASTERY, skills=["gradient"]) + dated("1", "other")
    host.post(events, course)
    listener = host.listen(course)
    assert "for 1 students" in cli("amend", "rename", "gradient", "slope", "--course", course).err
    stops = assert_has_the_states_of(host, [one | {"skills": ["slope"]} for one in events], course)
    wait_until(lambda: listener.stops() == stops == {("s1", "slope"): "mastered"})


def test_a_student_who_came_back_after_an_erasure_can_be_amended(host, cli, course):
    host.erase([(course, "s1")])
    events = [answer(item=item, timestamp=from_now(seconds=1)) for item in ("q1", "q2")]
    host.post(events, course)
    cli("amend", "void", "--item", "q1", "--course", course)
    assert_has_the_states_of(host, events[1:], course)


def test_one_students_export_has_their_events_and_corrections_and_nobody_elses(host, cli, course):
    events = dated("10", student := f"in-{course}")
    events += [correction("void", events[0])]
    host.post(events + dated("1", "classmate"), course)
    host.settle()
    mark, lives, *lines = json_lines(cli("export", "--student", student).out)
    assert (mark["type"], mark["generation"]) == ("mark", host.state(course, student).generation)
    assert (lives["student"], [*lives["lives"]]) == (mark["student"], ["slope"])
    assert [line["event_id"] for line in lines] == [event["event_id"] for event in events]
    with pytest.raises(InputError, match="no course"):
        cli("export", "--student", "typo")


@pytest.fixture
def used_host(frozen_engine, tmp_path, course):
    """An export of a folder with a correction, an erasure and a return, and its clean history."""
    kept, stray = dated(MASTERY, "ada"), dated("00", "ada", 20)
    back = [answer("back", timestamp=from_now(seconds=30))]
    with opened(tmp_path / "old", frozen_engine) as old:
        old.post(kept + stray + dated("1", "gone") + dated("1", "back"), course)
        old.post([correction("void", event) for event in stray], course)
        old.erase([(course, "gone"), (course, "back")])
        for _ in range(3):
            old.switch_to(frozen_engine)
        old.post(back, course)
        generations = {name: old.state(course, name).generation for name in ("ada", "back")}
        lines = [line for part in old.export() for line in part]
    (file := tmp_path / "export.jsonl").write_bytes(b"\n".join(lines))
    return file, kept + back, generations


def test_a_move_by_export_and_publish_brings_nobody_back_and_lowers_no_generation(
    host, site, run, course, used_host
):
    file, clean, generations = used_host
    newer = answer("back", timestamp=from_now(seconds=60))
    host.post([*dated("1", "gone"), *dated("1", "back"), newer], course)
    for _ in range(2):
        if site.flags[0] == "--data":
            lines = json_lines(file.read_text())
            host.carry([Mark.model_validate(one) for one in lines if "erased_at" in one])
            host.post([one for one in lines if one["type"] != "mark"])
        else:
            run("publish", file, *site.flags)
        host.settle()
    assert_has_the_states_of(host, [*clean, newer], course)
    assert all(host.state(course, name).generation >= low for name, low in generations.items())
    assert (host.student((course, "gone")), host.post(dated("1", "gone"), course)) == (
        None,
        ["erased"],
    )


def test_an_export_goes_into_a_gateway_only_under_an_operators_token(
    run, frozen_engine, tmp_path, course, used_host
):
    file, clean, generations = used_host
    new = open_host(tmp_path / "new", frozen_engine)
    with serving(new, token_secret=SECRET) as address:
        with pytest.raises(OperationError, match=r"403.*operator"):
            run("publish", file, "--gateway", address, "--token", token("server", course))
        command = ["publish", file, "--gateway", address, "--token-secret", SECRET]
        assert "15 applied" in run(*command).err and "15 duplicate" in run(*command).err
        with Caller(address, course, token("server", course)) as api:
            assert api.student("ada").json()["generation"] >= generations["ada"]
            assert api.statuses(dated("1", "gone")) == ["rejected"]
            marks = [line for line in json_lines(file.read_text()) if line["type"] == "mark"]
            assert set(api.statuses(marks)) == {"rejected"}
    with opened(tmp_path / "new", frozen_engine) as moved:
        assert_has_the_states_of(moved, clean, course)


def test_replay_reads_an_export_as_its_corrected_history(run, used_host):
    file, clean, _ = used_host
    outputs = json_lines(run("replay", file).out)
    predicted = [one["event_id"] for one in outputs if one["type"] == "prediction"]
    assert predicted == [event["event_id"] for event in clean]
