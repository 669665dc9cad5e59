"""Training on a course's tests, from the results in its log. The classes are simulated."""

import json
from random import Random
from statistics import fmean

import pytest

import learnstream
from learnstream.models.bundle_files import bundle_id
from learnstream.schemas.errors import InputError
from tests.support.processes import run_cli
from tests.support.units import START, UNITS, course_of, day, school_term

LATER = START.replace(year=2025)


def flat(weeks):
    return [event for week in weeks for part in week for event in part]


def saved(folder, events, course):
    """The log, and the table of its tests."""
    log, table = folder / "log.jsonl", folder / "tests.csv"
    log.write_text("".join(f"{json.dumps(one)}\n" for one in events))
    rows = [
        f"{test['test']},{one['item']},{'~~'.join(one.get('skills', []))}\n"
        for test in course["tests"]
        for one in test["items"]
    ]
    table.write_text("".join(["test,item,skills\n", *rows]))
    return log, table


def brier(engine, results):
    return fmean(
        (engine.test(one["student_id"], one["test"], at=one["timestamp"]).items[item] - mark) ** 2
        for one in results
        for item, mark in one["marks"].items()
    )


@pytest.fixture(scope="module")
def units(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("units"), flat(school_term("a", students=30)), course_of())


@pytest.fixture(scope="module")
def model(units):
    log, table = units
    return learnstream.train(log, test=[*UNITS], tests=table, only="bkt", posttest_epochs=1)


def test_each_test_of_a_bundle_is_forecast_better_than_on_day_one(units, model):
    for before, results, _ in school_term("b", LATER, students=30):
        trained, untrained = (learnstream.live(one, tests=units[1]) for one in (model, None))
        untrained.apply(before)
        first = next(one for one in trained.apply(before) if one.type == "prediction")
        assert brier(trained, results) < brier(untrained, results)
        assert first.posttest.test == "unit-1"
        told = trained.test("b-0", results[0]["test"]).explanation
        assert told.endswith("Earlier results that show how hard the test is: 30.")


def test_results_go_on_teaching_a_trained_test(units, model):
    engine = learnstream.live(model, tests=units[1])
    engine.apply(flat(school_term("b", LATER)[:1]))
    assert engine.test("new", "unit-1").explanation.endswith("the test is: 42.")


def test_a_check_does_not_use_the_results_that_were_trained_on(units, model):
    engines = [learnstream.live(one, tests=units[1]) for one in (model, None)]
    for engine in engines:
        engine.apply(flat(school_term("a", students=30)))
    trained, untrained = (engine.check() for engine in engines)
    assert [one.overall for one in trained] == [one.overall for one in untrained]


def game(students, seed):
    """Play with no answers. One test follows how much a student builds, the other their profile."""
    random, play, results = Random(seed), [], []
    for number in range(students):
        own, builds, reads = {"student_id": f"{seed}-{number}"}, random.random(), random.random()
        play.append(own | {"type": "profile", "event_id": "p", "values": {"reading": reads}})
        for turn in range(20):
            action = "build" if random.random() < builds else "wander"
            at = {"event_id": str(turn), "timestamp": day(START, seed, turn)}
            play.append(own | at | {"type": "action", "action": action})
        for test, level in {"built": builds, "read": reads, "luck": 0.5}.items():
            marks = {f"q{n}": int(random.random() < level) for n in range(8)}
            at = {"event_id": test, "timestamp": day(START, seed + 1)}
            results.append(own | at | {"type": "result", "test": test, "marks": marks})
    return play, results


@pytest.mark.filterwarnings("ignore:In test .* no skills are given")
@pytest.mark.parametrize("totals", [False, True])
def test_play_and_the_profile_are_read_only_for_the_tests_that_they_tell_of(tmp_path, totals):
    names, (play, results) = ["built", "read", "luck"], game(80, 0)
    if totals:
        results = [one | {"marks": {}, "total": sum(one["marks"].values())} for one in results]
    items = [{"item": f"q{n}"} for n in range(8)]
    # What is played after a test would give it away.
    after = [
        {"type": "action", "event_id": "z", "timestamp": day(START, 2), "action": action}
        | {"student_id": one["student_id"]}
        for one in results[2::3]
        for action in ["won" if one.get("total", sum(one["marks"].values())) > 4 else "lost"]
    ]
    course = {"tests": [{"test": name, "items": items} for name in names]}
    log, table = saved(tmp_path, [*play, *results, *after], course)
    trained = learnstream.train(log, test=names, tests=table, posttest_epochs=1)
    assert [bool(one.play) for one in trained.bundle.tests.values()] == [True, True, False]

    trained.save(tmp_path / "bundle")
    assert bundle_id(learnstream.load(tmp_path / "bundle").bundle) == bundle_id(trained.bundle)
    engine, (play, results) = learnstream.live(tmp_path / "bundle", tests=table), game(40, 5)
    engine.apply(play)
    assert brier(engine, results[0::3]) < 0.21 and brier(engine, results[1::3]) < 0.21
    assert "Play and the profile add" in engine.test("5-0", "read").explanation

    usual = engine.test("5-0", "built").items
    doubled = [one | {"marks": 2} for one in items[:4]] + [{"item": "q4", "skills": ["new"]}]
    engine.set_course({"tests": [{"test": "built", "items": doubled}]})
    changed = engine.test("5-0", "built").items
    assert changed["q0"] == usual["q0"] and changed["q4"] == engine.test("x", "built").items["q4"]
    engine.apply([{"type": "action", "student_id": "long", "action": "build"}] * 2000)
    assert engine.test("long", "built").items["q0"] == pytest.approx(0.6, abs=0.15)


def test_the_command_takes_a_sheet_as_the_tests_results(tmp_path):
    before, results, _ = school_term("a")[0]
    log, table = saved(tmp_path, before, course_of())
    rows = [[one["student_id"], one["timestamp"], *one["marks"].values()] for one in results]
    header = ["student_id", "taken_at", *results[0]["marks"]]
    sheet = tmp_path / "marks.csv"
    sheet.write_text("".join(f"{','.join(map(str, row))}\n" for row in [header, *rows]))
    flags = "--only", "posttest", "--posttest-epochs", "1", "--test", "unit-1", "--tests", table
    done = run_cli("train", log, "--posttest", sheet, *flags, "--out", tmp_path / "bundle")
    assert "Test 'unit-1', 12 results" in done.stderr
    log, _ = saved(tmp_path, [*before, *results], course_of())
    same = learnstream.train(log, test="unit-1", tests=table, only="posttest", posttest_epochs=1)
    assert bundle_id(learnstream.load(tmp_path / "bundle").bundle) == bundle_id(same.bundle)


def test_what_cannot_be_trained_is_named(tmp_path):
    log, table = saved(tmp_path, flat(school_term("a")[:1]), course_of())
    for flags, cause in [
        ({"test": "unit-1"}, "has no tests here; list their items and skills with tests"),
        ({"test": "unit-9", "tests": table}, "no test 'unit-9'; it has"),
        ({"test": "unit-2", "tests": table}, "no result on the items of test 'unit-2'"),
        ({"tests": table}, "choose some with test"),
        ({"test": [*UNITS], "tests": table, "posttest": table}, "the results of one test"),
    ]:
        with pytest.raises(InputError, match=cause):
            learnstream.train(log, **flags)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"timestamp": None}, "has no date"), ({"student_id": "other"}, "check the student ids")],
)
def test_results_that_cannot_be_placed_after_play_are_refused(tmp_path, change, cause):
    before, results, _ = school_term("a")[0]
    log, table = saved(tmp_path, [*before, results[0] | change], course_of())
    with pytest.raises(InputError, match=cause):
        learnstream.train(log, test="unit-1", tests=table)


def test_a_bundle_from_a_log_with_no_dates_takes_no_forgetting_off_again(tmp_path):
    before, results, _ = school_term("a")[0]
    undated = [one | {"timestamp": None} for one in [*before, *results]]
    log, table = saved(tmp_path, undated, course_of())
    model = learnstream.train(log, test="unit-1", tests=table, only="posttest", posttest_epochs=1)
    engine = learnstream.live(model, tests=table)
    engine.apply(before)
    soon, late = (engine.test("a-0", "unit-1", at=day(START, days)) for days in (0.1, 30))
    assert soon.expected_score == pytest.approx(late.expected_score, abs=1e-4)


def test_the_results_that_were_trained_on_do_not_count_twice(units, model):
    engine = learnstream.live(model, tests=units[1])
    engine.apply(flat(school_term("a", students=30)))
    assert engine.test("new", "unit-3").explanation.endswith("the test is: 30.")


def test_a_model_of_play_is_not_kept_where_there_are_only_answers(model):
    assert [one.play for one in model.bundle.tests.values()] == [None] * 3
