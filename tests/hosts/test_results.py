"""Tests and their results on a folder and on a cluster. The classes are simulated."""

import json

import pytest

import learnstream
from learnstream.engine.engine import Engine
from learnstream.hosts.opening import open_host
from learnstream.tutoring.editing import read_course
from tests.hosts.hosts import opened
from tests.support.units import START, course_of, day, school_term
from tests.support.waiting import wait_until
from tests.web.gateways import serving

BEFORE, RESULTS, AFTER = school_term("a", students=4)[0]


def test_results_are_checked_as_in_memory_and_follow_the_course(host, cli, course, tmp_path):
    rows = [f"unit-1,q{n},skill-1-{n % 3},{day(START, 4)}" for n in range(9)]
    (table := tmp_path / "tests.csv").write_text("\n".join(["test,item,skills,at", *rows]))
    host.post([*BEFORE, *AFTER, *RESULTS], course)
    host.settle()
    assert host.state(course, "a-0").results == {}
    cli("course", "set", "--course", course, "--tests", table)

    memory = learnstream.live(tests=table, course=course)
    memory.apply([*BEFORE, *RESULTS])
    assert (
        json.loads(cli("check", "--course", course, "--json").out) == memory.check()[0].model_dump()
    )
    assert "Group 'a', 4 students: expected" in cli("check", "--course", course).out

    host.erase([(course, "a-0")])
    host.post([{"type": "void", "event_id": "v", "student_id": "a-1", "target": "unit-1"}], course)
    host.settle()
    assert "Test 'unit-1', 2 students" in cli("check", "--course", course).out


@pytest.mark.parametrize("order", [(RESULTS, AFTER), (AFTER, RESULTS)], ids=["prompt", "late"])
def test_a_rebuild_and_a_move_keep_the_check_and_teach_each_result_once(run, tmp_path, order):
    def checked(folder):
        return run("check", "--data", folder, "--json").out

    def taught(host):
        return host.learnt().of("default").tests["unit-1"].results

    with opened(old := tmp_path / "old", Engine()) as host:
        host.set_courses({"default": read_course(course_of(START))})
        for events in (BEFORE, *order):
            host.post([{**one, "timestamp": None} if "test" in one else one for one in events])
            host.settle()
        first = checked(old)
        assert (json.loads(first)["overall"]["students"], taught(host)) == (4, 4)
        host.switch_to(Engine())
        wait_until(lambda: host.state("default", "a-0").generation > 1)
        assert (checked(old), taught(host)) == (first, 4)
    (export := tmp_path / "export.jsonl").write_text(run("export", "--data", old).out)
    with serving(open_host(new := tmp_path / "new", Engine())) as address:
        run("publish", export, "--gateway", address)
    with opened(new, Engine()) as host:
        host.settle()
        assert (checked(new), taught(host)) == (first, 4)


def test_a_merge_takes_the_standing_result_along(host, cli, course):
    host.set_courses({course: read_course(course_of(START))})
    host.post([*BEFORE, RESULTS[0], RESULTS[0] | {"event_id": "again", "marks": {"q0": 1}}], course)
    host.settle()
    cli("amend", "merge", "a-0", "a-1", "--course", course)
    (line,) = cli("check", "--course", course, "--json").out.splitlines()
    assert [json.loads(line)["overall"][name] for name in ("students", "score")] == [1, 1]
    assert host.state(course, "a-0").results == {}


@pytest.mark.integration
def test_a_sheet_goes_to_kafka_and_its_corrections_keep_its_date(
    frozen_cluster, run, course, tmp_path
):
    flags = [x for name, value in frozen_cluster.settings.items() for x in (f"--{name}", value)]
    flags += ["--course", course]
    tests, sheet = tmp_path / "t.csv", tmp_path / "marks.csv"
    for days, mark in enumerate((3, 1, 3)):
        tests.write_text(f"test,item,skills,marks,at\nu,q1,a,4,{day(START, days)}")
        sheet.write_text(f"student_id,q1\ns1,{mark}\n")
        run("course", "set", "--tests", tests, *flags)
        run("publish", "--posttest", sheet, "--test", "u", *flags)
        wait_until(lambda mark=mark: f"scored {mark}.0" in run("check", *flags).out)
    exported = json.loads(run("export", "--student", "s1", *flags).out.splitlines()[-1])
    assert exported["timestamp"] == "2024-01-08T09:00:00Z"
