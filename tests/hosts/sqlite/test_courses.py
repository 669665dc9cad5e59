"""A folder's log of changes to its courses."""

from learnstream.engine.engine import Engine
from learnstream.hosts.sqlite import courses
from learnstream.tutoring.editing import read_course
from tests.hosts.hosts import opened
from tests.support.courses import flags_with, items
from tests.web.gateways import answer


def test_a_server_follows_an_operator_through_snapshots(folder, monkeypatch):
    monkeypatch.setattr(courses, "_CHANGES_BETWEEN_SNAPSHOTS", 2)
    with opened(folder, Engine(), flags_with({"q0": ["a"]})) as server, opened(folder) as operator:
        for number in range(1, 12):
            table = items(**{f"q{number}": f"skill{number}"})
            operator.set_courses({"default": read_course({"items": table})})
            if number % 3:
                outcomes = server.post([answer(skills=[], item=f"q{n}") for n in (0, number)])
                assert [[*one[0].skills] for one in outcomes] == [["a"], [f"skill{number}"]]
        assert server.plain._db.execute("SELECT count(*) FROM course_changes").fetchone()[0] <= 5


def test_a_folder_that_is_not_served_derives_its_students_at_once(folder):
    with opened(folder, Engine()) as server:
        server.post([answer(skills=[], item="q1")])
    with opened(folder) as operator:
        operator.set_courses({"default": read_course({"items": items(q1="add")})})
        assert operator.student(("default", "s1")).state.skills["add"].attempts == 1
