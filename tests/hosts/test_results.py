"""Tests and their results on a folder and on a cluster. The classes are simulated."""

import json

import learnstream
from tests.support.units import START, day, school_term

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
