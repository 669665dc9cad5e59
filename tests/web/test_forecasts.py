"""Tests, results and checks through a gateway, on both hosts. The classes are simulated."""

from datetime import timedelta
from operator import itemgetter
from statistics import fmean

import pytest
from playwright.sync_api import expect

import learnstream
from tests.support.processes import run_cli
from tests.support.units import START, course_of, school_term
from tests.support.waiting import wait_until
from tests.web.classroom.lessons import ago
from tests.web.gateways import answer, token

BEFORE, RESULTS, AFTER = school_term("a", students=4)[0]


def test_a_gateway_forecasts_and_checks_as_live_does(open_address, course, page):
    def story(engine):
        engine.set_course(course_of(START))
        told = [engine.test("new", "unit-1")]
        for events in (BEFORE, AFTER[:4], RESULTS):
            outputs = engine.apply(events)
            told += [engine.test("a-0", test) for test in ("unit-1", "unit-2")]
            told += [one.posttest for one in outputs if getattr(one, "response", None)]
        for one in RESULTS:  # Each read waits for its student's derivation.
            wait_until(lambda one=one: engine.test(one["student_id"], "unit-1").result)
        return [*told[:-2], engine.test("a-0", "unit-2"), *engine.check(group="a")]

    served = story(learnstream.connect(open_address, course=course))
    assert served == story(learnstream.live(course=course, learn=False))
    page.goto(f"{open_address}/#course={course}")
    page.locator("#tests").get_by_role("link", name="unit-1").click()
    expect(page.locator("#check")).to_contain_text(
        f"4 students. Expected {served[-1].overall.expected_score:.1f}, scored"
    )
    expect(page.locator("#results li")).to_have_count(4)


def test_the_class_is_told_each_tests_forecast_and_results(course, holder, monkeypatch):
    server, teacher = holder("server"), holder("teacher", None, ["a"])
    tests = course_of(START)["tests"]
    tests[1]["at"] = ago(days=-9)
    server.put(f"/v1/courses/{course}", json={"tests": tests[:2]}).raise_for_status()
    enrolled = {"type": "enrol", "event_id": "m", "student_id": "absent", "group": "a"}
    server.publish([*BEFORE, *RESULTS[:3], enrolled, answer("other", group="b")])

    def told(caller=teacher, **query):
        return caller.get("/v1/class/forecasts", params=query)

    def own(student, test):
        return server.get(f"/v1/courses/{course}/students/{student}/tests/{test}").json()

    sat, coming = told().json()
    assert (sat["check"]["overall"]["students"], sat["waiting"], coming["waiting"]) == (3, 1, 4)
    each = sorted((own(f"a-{n}", "unit-2") for n in range(4)), key=itemgetter("expected_score"))
    assert coming["expected_score"] == pytest.approx(fmean(one["expected_score"] for one in each))
    hardest = coming["items"][0]
    assert hardest["chance"] == pytest.approx(fmean(one["items"][hardest["name"]] for one in each))
    assert [row["forecast"] for row in told(test="unit-2").json()[0]["rows"]] == each
    alone = [test["rows"][0]["forecast"] for test in told(student_id="a-0").json()]
    assert alone == [own("a-0", "unit-1"), own("a-0", "unit-2")]
    assert [test["rows"] for test in told(student_id="absent").json()] == [[], []]
    refused = told(student_id="other"), told(group="b"), told(holder("player", "a-0"))
    assert [one.status_code for one in refused] == [403] * 3
    for name, value in {"_MOST_FORECASTS": 4, "_FEWEST_STUDENTS": 1}.items():
        monkeypatch.setattr(f"learnstream.web.classroom.forecasts.{name}", value)
    assert [(one["sampled"], one["waiting"]) for one in told().json()] == [(1, 1), (2, 4)]


def test_a_teacher_posts_results_for_her_own_students_and_a_player_none(
    guarded_address, course, holder
):
    def connected(*grant):
        return learnstream.connect(guarded_address, token=token(grant[0], course, *grant[1:]))

    (server := connected("server")).set_course(course_of(START))
    server.apply(BEFORE)
    assert holder("player", "a-0").try_to_publish(RESULTS[0]).status_code == 403
    assert holder("teacher", None, ["b"]).try_to_publish(RESULTS[0]).status_code == 403
    own = connected("teacher", None, ["a"])
    with pytest.raises(learnstream.RefusedError, match="no test 'x'"):
        own.apply(RESULTS[0] | {"test": "x"})
    own.apply(RESULTS[0])
    assert [one.overall.students for one in own.check()] == [1]
    assert connected("teacher", None, ["b"]).check() == []
    assert holder("player", "a-0").get("/v1/class/tests").status_code == 403
    assert (
        holder("player", "a-1").get(f"/v1/courses/{course}/students/a-0/tests/unit-1").status_code
        == 403
    )


@pytest.mark.parametrize(
    ("sheet", "scores"),
    [
        ("student_id,q1,q2\ns1,1,3\ns2,0,\n", [(4, 5), (0, 1)]),
        ("student_id,total\ns1,2\ns2,5\n", [(2, 5), (5, 5)]),
    ],
    ids=["items", "totals"],
)
def test_a_sheet_is_published_as_results(open_address, course, tmp_path, sheet, scores):
    items = [{"item": "q1", "skills": ["a"]}, {"item": "q2", "skills": ["b"], "marks": 4}]
    engine = learnstream.connect(open_address, course=course)
    engine.set_course({"tests": [{"test": "u/1", "items": items}]})
    (file := tmp_path / "marks.csv").write_text(sheet)
    flags = ["--posttest", file, "--test", "u/1", "--course", course, "--gateway", open_address]
    assert "2 applied" in run_cli("publish", *flags).stderr
    assert "2 of these results stand already" in run_cli("publish", *flags).stderr
    results = [engine.test(name, "u/1").result for name in ("s1", "s2")]
    assert [(one.score, one.out_of) for one in results] == scores


def test_the_last_sheet_stands_and_keeps_the_date_of_the_first(open_address, course, tmp_path):
    engine, file = learnstream.connect(open_address, course=course), tmp_path / "marks.csv"
    flags = ["--posttest", file, "--test", "unit-1", "--course", course, "--gateway", open_address]
    for days, mark in enumerate((1, 0, 1)):
        engine.set_course(course_of(START + timedelta(days=days)))
        file.write_text(f"student_id,q1\ns1,{mark}\n")
        assert "1 applied" in run_cli("publish", *flags).stderr
        wait_until(lambda mark=mark: engine.test("s1", "unit-1").result.score == mark)
        assert engine.test("s1", "unit-1").at == START + timedelta(days=4)


def test_a_skill_that_was_only_tested_is_not_shown_as_begun(open_address, course, api):
    engine = learnstream.connect(open_address, course=course)
    engine.set_course(course_of(START))
    engine.apply([BEFORE[0], RESULTS[0]])
    page = api.get("/v1/class/student", params={"course": course, "student_id": "a-0"}).json()
    assert (page["begun"], [one["name"] for one in page["skills"]]) == (1, ["skill-1-0"])
