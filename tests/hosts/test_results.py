"""Tests and their results on a folder and on a cluster. The classes are simulated."""

import json

import pytest

import learnstream
from learnstream.hosts.opening import open_host
from learnstream.tutoring.editing import read_course
from tests.support.units import START, course_of, day, school_term
from tests.web.gateways import SECRET, Caller, serving, token

BEFORE, RESULTS, AFTER = school_term("a", students=4)[0]


def test_a_teacher_posts_results_for_her_own_students_and_a_player_none(
    host, site, course, frozen_engine
):
    host.set_courses({course: read_course(course_of(START))})
    host.post(BEFORE, course)
    host.settle()
    with serving(open_host(site.settings, frozen_engine), token_secret=SECRET) as address:

        def post(result, *grant):
            with Caller(address, course, token(grant[0], course, *grant[1:])) as caller:
                return caller.try_to_publish(result | {"course": course})

        assert post(RESULTS[0], "player", "a-0").status_code == 403
        assert post(RESULTS[0], "teacher", None, ["b"]).status_code == 403
        (refused,) = post(RESULTS[0] | {"test": "x"}, "teacher", None, ["a"]).json()["results"]
        assert "no test 'x'" in refused["cause"]
        assert post(RESULTS[0], "teacher", None, ["a"]).status_code == 200
        host.settle()
        own, other = (
            learnstream.connect(address, token=token("teacher", course, None, [group]))
            for group in "ab"
        )
        assert [one.overall.students for one in own.check()] == [1]
        assert other.check() == []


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


@pytest.mark.parametrize(
    ("sheet", "scores"),
    [
        ("student_id,q1,q2\ns1,1,3\ns2,0,\n", [(4, 5), (0, 1)]),
        ("student_id,total\ns1,2\ns2,5\n", [(2, 5), (5, 5)]),
    ],
)
def test_a_sheet_is_published_as_results(
    host, site, course, frozen_engine, run, tmp_path, sheet, scores
):
    items = [{"item": "q1", "skills": ["a"]}, {"item": "q2", "skills": ["b"], "marks": 4}]
    host.set_courses({course: read_course({"tests": [{"test": "u/1", "items": items}]})})
    host.settle()
    (file := tmp_path / "marks.csv").write_text(sheet)
    with serving(open_host(site.settings, frozen_engine)) as address:
        flags = ["--posttest", file, "--test", "u/1", "--course", course, "--gateway", address]
        run("publish", *flags)
        host.settle()
        assert "2 duplicate" in run("publish", *flags).err
        engine = learnstream.connect(address, course=course)
        results = [engine.test(name, "u/1").result for name in ("s1", "s2")]
    assert [(one.score, one.out_of) for one in results] == scores
