"""A course's tests in `live()`: forecasts, results and checks. The classes are simulated."""

import json
from datetime import timedelta
from itertools import starmap
from statistics import fmean

import numpy as np
import pytest

import learnstream
from learnstream.engine.engine import Engine
from learnstream.formats.sheets.posttest import read_results
from learnstream.hosts.memory import MemoryHost
from learnstream.models.arrays import logit, sigmoid
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import make_event
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.tutoring.contents import CourseTest, ScoredQuestion
from learnstream.tutoring.editing import Flags, read_course
from learnstream.web.demo import BUNDLE
from tests.support.units import START, UNITS, course_of, day, school_term

BEFORE, RESULTS, AFTER = school_term("a")[0]
STUDENTS = [one["student_id"] for one in RESULTS]


def started(course=None, *events, model=None, **flags):
    engine = learnstream.live(model, **flags)
    engine.set_course(course or course_of(START))
    for some in events:
        engine.apply(some)
    return engine


def numbers(engine, student="a-0", test="unit-1", **when):
    return engine.test(student, test, **when).model_dump(exclude={"result"})


def undated(events):
    return [{name: one[name] for name in one if name != "timestamp"} for one in events]


def test_a_forecast_is_predict_with_four_fifths_of_its_forgetting():
    engine = started(None, BEFORE)
    forecast, skills = engine.test("a-0", "unit-1"), UNITS["unit-1"]
    candidates = [{"skills": [skills[n % 3]]} for n in range(9)]
    faded = [one.predicted for one in engine.predict("a-0", candidates, at=day(START, 4))]
    host, key = MemoryHost(plain := Engine()), ("default", "a-0")
    host.step([as_struct(make_event(one)) for one in BEFORE])
    asked = [(None, (*one["skills"],)) for one in candidates]
    fresh = [one.predicted for one in plain.predict(key, host.states[key], asked, host.learnt)]
    chances = sigmoid(np.dot([0.8, 0.2], logit(np.array([faded, fresh]))))
    assert [*forecast.items.values()] == pytest.approx(chances, abs=1e-6)
    assert forecast.expected_score == pytest.approx(sum(chances), abs=1e-5)
    assert (
        forecast.expected_score < engine.test("a-0", "unit-1", at=day(START, 0, 20)).expected_score
    )
    assert "assuming no more practice. Forgetting until the test costs" in forecast.explanation
    coin_flips = 1.2816 * sum(p * (1 - p) for p in chances) ** 0.5
    assert forecast.interval[1] - forecast.interval[0] > 1.2 * 2 * coin_flips
    assert "not yet practised" in engine.test("a-0", "unit-2").explanation


def test_a_practised_item_is_known_unless_the_course_lists_it_for_other_skills():
    asked = [
        {"item": name, "skills": ["skill-1-0"]} for name in ("skill-1-0-0", "skill-1-1-1", "q")
    ]
    course = {"tests": [{"test": "t", "items": asked}]}
    course["items"] = [{"item": "skill-1-1-1", "skills": ["skill-1-1"]}]
    engine = started(course, undated(BEFORE))
    practised, namesake, new = engine.test("a-0", "t", at=START).items.values()
    assert namesake == new != practised == engine.predict("a-0", asked, at=START)[0].predicted


def test_an_answer_forecasts_the_next_test_and_changes_nothing_else():
    engine, plain = started(), learnstream.live()
    outputs, usual = engine.apply(BEFORE), plain.apply(BEFORE)
    last = [one for one in outputs if one.type == "prediction"][-1]
    whole = engine.test(last.student_id, "unit-1")
    assert last.posttest.model_dump() == whole.model_dump(
        include={"test", "expected_score", "interval", "items"}
    )
    assert [one.model_dump(exclude={"posttest"}) for one in outputs] == [
        one.model_dump(exclude={"posttest"}) for one in usual
    ]
    assert engine.apply(AFTER[0])[0].posttest.test == "unit-2"
    assert [*engine.state("a-0").skills] == UNITS["unit-1"]


def test_the_size_of_a_batch_changes_no_number():
    contents = Flags({"default": read_course(course_of(START))}).contents
    log = [as_struct(make_event(one)) for one in [*BEFORE, *RESULTS, *AFTER]]
    few, many = (
        [outcome.record for _, outcome in MemoryHost(Engine(), contents).run(log, work)]
        for work in (1, 10_000)
    )
    assert few == many


def test_a_trained_posttest_model_serves_as_it_did():
    assert started(model=BUNDLE).apply(BEFORE) == learnstream.live(BUNDLE).apply(BEFORE)


@pytest.mark.parametrize("model", [None, BUNDLE])
def test_a_result_informs_the_skills_and_uses_no_attempts(model):
    skills = {}
    for mark in (0, 0.5, 1):
        result = RESULTS[0] | {"marks": dict.fromkeys(RESULTS[0]["marks"], mark)}
        engine = started(None, BEFORE, result, model=model)
        skills[mark] = engine.state("a-0", at=day(START, 4)).skills["skill-1-0"]
        assert engine.test("a-0", "unit-1").result.score == 9 * mark
    assert skills[0].p_correct < skills[0.5].p_correct < skills[1].p_correct
    assert {one.attempts for one in skills.values()} == {6}


def marked_on_one_skill(marks, **flags):
    items = [{"item": f"q{n}", "skills": ["s"]} for n in range(len(marks))]
    result = {"type": "result", "student_id": "x", "test": "t"}
    result["marks"] = {f"q{n}": mark for n, mark in enumerate(marks)}
    return started({"tests": [{"test": "t", "items": items}]}, result, **flags)


def test_a_test_that_ends_with_its_hard_items_says_the_same_of_a_skill():
    marks = [1] * 10 + [0] * 10
    one, other = (marked_on_one_skill(own).state("x").skills for own in (marks, marks[::-1]))
    assert one == other and one["s"].p_correct == pytest.approx(0.5, abs=0.1)


def test_the_order_of_a_tests_parts_says_little():
    items = [{"item": f"q{n}", "skills": ["ab"[n // 10]]} for n in range(20)]
    result = RESULTS[0] | {"marks": {f"q{n}": int(n < 10) for n in range(20)}}
    one, other = (
        started({"tests": [{"test": "unit-1", "items": own}]}, result).state("a-0", at=START).skills
        for own in (items, items[::-1])
    )
    for name in "ab":
        assert one[name].p_correct == pytest.approx(other[name].p_correct, abs=0.05)


def test_a_result_does_not_let_a_wrong_answer_earn_a_mastery():
    wrong = {"type": "response", "student_id": "x", "skills": ["s"], "correct": False}
    status = marked_on_one_skill([1] * 9, policy="mastery").apply(wrong)[0].skills["s"]
    untested = learnstream.live(policy="mastery").apply(wrong)[0].skills["s"]
    assert (status.reason, status.p_mastery) == (None, untested.p_mastery)


def test_a_second_result_replaces_the_first_and_a_void_takes_it_out():
    second = RESULTS[0] | {"event_id": "again", "marks": {"q0": 1}, "timestamp": day(START, 3)}
    engine, void = started(None, BEFORE, learn=False), {"type": "void", "student_id": "a-0"}
    for event, standing in [
        (RESULTS[0], RESULTS[0]),
        (second, second),
        (void | {"target": "again"}, RESULTS[0]),
        (void | {"target": "unit-1"}, []),
    ]:
        engine.apply(event)
        alone = started(None, BEFORE, standing, learn=False)
        assert engine.test("a-0", "unit-1") == alone.test("a-0", "unit-1")
        assert engine.state("a-0", at=START).skills == alone.state("a-0", at=START).skills
    assert engine.check() == []


@pytest.mark.parametrize("results", [RESULTS, undated(RESULTS)], ids=["dated", "undated"])
@pytest.mark.parametrize("is_late", [False, True])
def test_nothing_that_came_after_leaks_into_the_checked_forecast(results, is_late):
    engine = started(None, BEFORE)
    served = [numbers(engine, student) for student in STUDENTS]
    for events in (AFTER, results) if is_late else (results, AFTER):
        engine.apply(events)
    assert [numbers(engine, student) for student in STUDENTS] == served
    assert engine.test("absent", "unit-1").explanation.endswith("test is: 12.")

    (check,) = engine.check()
    pairs = [
        (one, sum(result["marks"].values())) for one, result in zip(served, RESULTS, strict=True)
    ]
    errors = [abs(one["expected_score"] - score) for one, score in pairs]
    held = [one["interval"][0] <= score <= one["interval"][1] for one, score in pairs]
    assert (check.overall.error, check.overall.coverage) == pytest.approx(
        (fmean(errors), fmean(held)), abs=1e-5
    )
    assert check.groups == {"a": check.overall}


@pytest.mark.parametrize("taken", ["2024-01-13T09:00:00Z", "2024-01-13T23:59:59.999999Z"])
def test_answers_at_the_tests_time_or_on_its_day_do_not_leak(taken):
    results = [one | {"timestamp": taken} for one in RESULTS]
    assert started(None, BEFORE, AFTER, results).check() == started(None, BEFORE, results).check()


def test_two_papers_of_one_sitting_leak_nothing_into_each_other():
    course = course_of(START)
    course["tests"].append(course["tests"][0] | {"test": "b"})
    second = RESULTS[0] | {"event_id": "b", "test": "b"}
    both, alone = started(course, BEFORE, RESULTS[0], second), started(course, BEFORE, second)
    assert numbers(both, test="b") == numbers(alone, test="b")


@pytest.mark.parametrize("made_at", [None, day(START, 7)])
def test_a_check_says_when_it_cannot_tell_what_came_after(made_at):
    engine = started(None, BEFORE, AFTER)
    engine.apply([one | {"made_at": made_at} for one in undated(RESULTS)], at=day(START, 7))
    assert engine.check()[0].notes == []
    for course in (course_of(START + timedelta(days=60)), course_of()):
        engine.set_course(course)
        assert "12 of 12 may have been forecast from practice after" in engine.check()[0].notes[0]


def test_an_undated_log_that_came_after_its_tests_counts_for_each_with_a_note():
    weeks = school_term("a")
    engine = started(None, *(undated(week[0]) for week in weeks), *(week[1] for week in weeks))
    notes = [one.notes for one in engine.check()]
    assert notes == [notes[0]] * 3 and "practice after" in notes[0][0]


def test_classmates_who_sit_it_on_other_days_leak_nothing():
    early, last = RESULTS[1:], RESULTS[0] | {"timestamp": day(START, 6)}
    assert numbers(started(None, BEFORE, early, last)) == numbers(started(None, BEFORE, last))


def test_with_no_dates_at_all_the_check_has_what_was_served():
    engine = started(course_of(), undated(BEFORE))
    served = [engine.test(student, "unit-1").items for student in STUDENTS]
    for result in undated(RESULTS):
        engine.apply(result)
    engine.apply(undated(AFTER))
    assert [engine.test(student, "unit-1").items for student in STUDENTS] == served


def test_undated_answers_that_arrived_after_the_test_do_not_leak():
    engine = started()
    engine.apply(undated(BEFORE), at=START)
    served = numbers(engine)
    engine.apply(undated(AFTER), at=day(START, 5))
    engine.apply(undated(RESULTS), at=day(START, 6))
    assert numbers(engine) == served


def test_a_bundle_that_was_trained_on_later_play_does_not_answer_the_check(tmp_path):
    def checked(model, *later):
        return started(None, BEFORE, RESULTS, *later, model=model).check()[0]

    def trained_on(events):
        (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
        return learnstream.train(log, only="bkt")

    starters, later = checked(None), checked(trained_on([*BEFORE, *RESULTS, *AFTER]), AFTER)
    assert later.overall == starters.overall and "the starter's forecast" in later.notes[0]
    earlier = checked(trained_on(BEFORE))
    assert earlier.overall != starters.overall and earlier.notes == []


def test_an_undated_profile_among_dated_play_changes_no_check():
    profiles = [{"type": "profile", "student_id": name, "values": {"age": 9}} for name in STUDENTS]
    assert (
        started(None, profiles, BEFORE, RESULTS).check() == started(None, BEFORE, RESULTS).check()
    )


def test_the_check_names_the_item_that_surprised():
    results = [one | {"marks": {"q0": 0}} for one in RESULTS]
    practice = [one | {"correct": True} for one in BEFORE]
    (check,) = started(None, practice, results).check()
    assert [(one.item, one.actual) for one in check.overall.surprises] == [("q0", 0)]
    assert check.overall.error == check.overall.expected_score < 1


def two_classes(seed, is_late=False, first_is_marked=True):
    """For each class that has results, its error in marks and its items' squared error."""
    engine, sat = started(course_of()), {}
    for group, start in [("a", START), ("b", START + timedelta(days=30))]:
        for before, results, after in school_term(group, start, 30, seed):
            results = results if first_is_marked or group == "b" else []
            for events in (before, after, results) if is_late else (before, results, after):
                engine.apply(events)
            for result in results:
                sat.setdefault(group, []).append((result["student_id"], result["test"]))
    return {
        group: (
            fmean(one.groups[group].error for one in engine.check()),
            fmean(
                (one.items[item] - mark) ** 2
                for one in starmap(engine.test, own)
                for item, mark in one.result.marks.items()
            ),
        )
        for group, own in sat.items()
    }


def test_the_second_class_is_forecast_better_than_the_first():
    """One school's scores are mostly chance, so six are pooled."""
    schools = [two_classes(seed) for seed in range(6)]
    first, second = (np.mean([one[group] for one in schools], axis=0) for group in "ab")
    untaught = np.mean([two_classes(seed, first_is_marked=False)["b"] for seed in range(6)], axis=0)
    assert all(second < first) and all(second < untaught)


def test_results_that_come_late_teach_as_much():
    assert two_classes(0, is_late=True) == two_classes(0)
    taught = []
    for order in [(RESULTS, AFTER), (AFTER, RESULTS)]:
        hard = [
            [one | {"marks": {"q0": 0, "q1": 1}} if "test" in one else one for one in some]
            for some in order
        ]
        items = started(None, BEFORE, *hard).test("new", "unit-1").items
        taught.append(items["q3"] - items["q0"])
    assert taught[0] > 0.1 and taught[1] == pytest.approx(taught[0], abs=0.03)


def test_totals_alone_teach_the_width():
    def width(totals):
        bare = [{**one, "marks": {}, "total": totals[n % 2]} for n, one in enumerate(RESULTS)]
        low, high = started(None, BEFORE, bare).test("new", "unit-1").interval
        return high - low

    assert width((0, 9)) > 1.3 * width((4, 5))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"test": "unit-9"}, "no test 'unit-9'"),
        ({"marks": {"q99": 1}}, "no item 'q99'"),
        ({"marks": {"q1": 2}}, "'q1' is out of 1"),
        ({"marks": {"q1": -1}}, "marks.q1"),
        ({"marks": {}}, "either marks or a total"),
        ({"marks": {}, "total": 10}, "is out of 9"),
    ],
)
def test_a_result_that_does_not_fit_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        started().apply(RESULTS[0] | fields)


@pytest.mark.parametrize(
    ("sheet", "totals"),
    [
        ("total\ns1,4%\ns2,100%", [0.2, 5]),
        ("Percent\ns1,4\ns2,0", [0.2, 0]),
        ("total\ns1,1/2\ns2,2/2", [2.5, 5]),
        ("total (out of 10)\ns1,2", [1]),
        ("q1 /2,q2 /8,total\ns1,2,4,6\ns2,,,4", [None, 2]),
        ("q1,total\ns1,1,1\ns2,,1\ns3,absent,", [None]),
    ],
)
def test_a_sheets_total_is_put_in_the_tests_marks(tmp_path, sheet, totals):
    (file := tmp_path / "marks.csv").write_text(f"student_id,{sheet}\n")
    test = CourseTest("u", (ScoredQuestion("q1"), ScoredQuestion("q2", marks=4)))
    results, _ = read_results(file, SheetSettings(), ReadSettings(), test, lambda _: {})
    assert [one.total for one in results] == totals


def test_a_table_gives_the_tests(tmp_path):
    (table := tmp_path / "tests.csv").write_text(
        "test,item,skills,marks,at\nu,q1,a,2,\nu,q1,b,,2026-10-20 09:00\nu,q2,a~~c,,\nv,q1,a,,\n"
    )
    u, v = learnstream.live(tests=table).course().tests
    assert [(one.item, one.skills, one.marks) for one in u.items] == [
        ("q1", ("a", "b"), 2),
        ("q2", ("a", "c"), 1),
    ]
    assert (u.at.isoformat(), v.at) == ("2026-10-20T09:00:00+00:00", None)


def test_a_test_with_only_a_day_is_the_next_one_all_that_day(tmp_path):
    (table := tmp_path / "tests.csv").write_text("test,item,skills,at\nu,q1,a,2024-01-08\n")
    assert learnstream.live(tests=table).apply(BEFORE[0])[0].posttest.test == "u"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("u,q2,a,0,", "marks"),
        ("u,q1,a,3,", "other marks"),
        ("u,q2,a,1,2026-01-02", "another date"),
        ("v,q2,a,1,soon", "not a date"),
        (",q2,a,1,", "test"),
    ],
)
def test_a_bad_row_of_tests_is_named(tmp_path, row, cause):
    (table := tmp_path / "t.csv").write_text(
        f"test,item,skills,marks,at\nu,q1,a,1,2026-01-01\n{row}\n"
    )
    with pytest.raises(InputError, match=f"3.*{cause}"):
        learnstream.live(tests=table)


def test_the_whole_course_is_checked():
    test = {"test": "u", "items": [{"item": "q1", "skills": ["slpoe"]}]}
    engine = started({"items": [{"item": "p1", "skills": ["slope"]}]})
    assert "'slpoe', which no item has" in engine.set_course({"tests": [test]}).notes[0]
    for tests in ([test, test], [test | {"items": test["items"] * 2}]):
        with pytest.raises(InputError, match="listed twice"):
            engine.set_course({"tests": tests})
