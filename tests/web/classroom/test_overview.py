"""What the class's and a skill's screens are told."""

import random
import re
from collections import Counter

import pytest

from learnstream.simulation import SKILLS
from tests.engine.helpers import bkt_bundle, engine_for
from tests.support.courses import flags_with
from tests.support.processes import LEARNSTREAM, Process
from tests.web.classroom.lessons import dated, simulated
from tests.web.gateways import Caller, answer, answers, embedded, roster_of

STUCK = "0" * 10


@pytest.fixture
def api(tmp_path):
    with embedded(tmp_path) as caller:
        yield caller


def concerns(students):
    return [(one["student_id"], [each["text"] for each in one["concerns"]]) for one in students]


def test_help_is_for_those_in_trouble_in_this_lesson_and_the_latest_come_first(api):
    old_stops = [one for skill in "abc" for one in answers(STUCK, "old", skills=[skill])]
    scattered = [one for skill in "abcd" for one in answers("0" * 9, "wide", skills=[skill])]
    api.publish(
        dated(old_stops, days=34)
        + dated(answers(STUCK, "both", skills=["a"]), days=34)
        + dated(answers(STUCK, "tuesday"), days=3)
        + dated(answers(STUCK, "both"), minutes=20)
        + dated(scattered, minutes=5)
        + answers("1111", "old", skills=["new"])
        + answers("000", "beginner")
        + answers(STUCK, "zoe")
    )
    view = api.overview(order="need").json()
    assert concerns(view["help"]) == [
        ("zoe", ["Stuck on slope", "10 of the last 10 answers wrong"]),
        ("wide", ["12 of the last 12 answers wrong"]),
        (
            "both",
            ["Stuck on slope", "Stuck for over a week on a", "12 of the last 12 answers wrong"],
        ),
        ("old", ["Stuck for over a week on c, b and 1 more"]),
    ]
    assert [one["student_id"] for one in view["earlier"]] == ["tuesday"]
    order = ["zoe", "wide", "both", "old", "tuesday", "beginner"]
    assert ([row["student_id"] for row in view["rows"]], view["working"]) == (order, 5)


def test_a_stuck_student_who_has_gone_on_to_do_well_is_listed_only_while_it_is_news(api):
    for student, minutes in {"fresh": 2, "recovered": 15}.items():
        api.publish(dated(answers(STUCK, student), minutes=minutes))
        api.publish(answers("1" * 8, student, skills=["area"]))
    view = api.overview().json()
    assert concerns(view["help"]) == [("fresh", ["Stuck on slope"])]
    assert concerns(view["earlier"]) == [("recovered", ["Stuck on slope"])]


def test_lasting_trouble_is_on_the_help_list_with_no_new_answer_on_the_skill(api):
    api.publish(dated(answers(STUCK, "waiting"), days=40) + dated(answers(STUCK, "gone"), days=300))
    for days in (20, 10):
        api.publish(dated(answers(STUCK, "retried"), days=days))
    api.publish(answers("1" * 12, "retried", skills=["area"]))
    for days, pattern in ((9, "1" * 8), (5, "0111"), (4, "0111"), (3, "0111")):
        api.publish(dated(answers(pattern, "forgets"), days=days))
    assert concerns(api.overview().json()["help"]) == [
        ("forgets", ["Keeps forgetting slope"]),
        ("retried", ["Stuck for over a week on slope"]),
        ("waiting", ["Stuck for over a week on slope"]),
    ]


def test_any_stop_without_mastery_is_stuck_unless_the_student_is_doing_well(tmp_path):
    with embedded(tmp_path, engine_for(bkt_bundle(1, 0.1, 0.2, 0.4), attempt_limit=12)) as api:
        api.publish(answers("1101101010", "level") + answers("110110110111", "well"))
        rows = api.overview().json()["rows"]
    found = [(row["skills"]["slope"]["reason"], row["cells"]["slope"]["standing"]) for row in rows]
    assert found == [("plateau", "stuck"), ("limit", "stopped")]


def test_a_mastery_still_counts_after_a_resume(api):
    api.publish(answers("1" * 8))
    api.publish({"type": "resume", "event_id": "r", "student_id": "s1", "skills": ["slope"]})
    (row,) = api.overview().json()["rows"]
    assert (row["mastered"], row["cells"]["slope"]["standing"]) == (1, "due")


def test_a_resume_takes_a_student_off_the_list_until_they_answer_wrong_again(api):
    api.publish(dated(answers(STUCK), minutes=9) + dated(answers(STUCK, "absent"), days=9))
    for student in ("s1", "absent"):
        api.publish({"type": "resume", "event_id": "r", "student_id": student, "skills": ["slope"]})
    view = api.overview().json()
    assert (view["help"], view["working"]) == ([], 1)
    api.publish(answer(correct=False))
    assert concerns(api.overview().json()["help"]) == [("s1", ["11 of the last 11 answers wrong"])]


def test_skills_are_ranked_by_the_students_behind_and_one_left_long_ago_waits(api):
    for student in ("s1", "s2", "s3"):
        api.publish(dated(answers(STUCK, student, skills=["autumn"]), days=60))
        api.publish(answers("1" * 12, student, skills=["easy"]))
    api.publish(answers(STUCK, "s3", skills=["worst"]) + answers("00100", "s1", skills=["worst"]))
    api.publish(answers(STUCK, "s2", skills=["bad"]) + answers("0000011", "s1", skills=["bad"]))
    view = api.overview(columns=1).json()
    behind = {one["name"]: [who["student_id"] for who in one["behind"]] for one in view["skills"]}
    assert list(behind.items()) == [
        ("worst", ["s3", "s1"]),
        ("bad", ["s2"]),
        ("autumn", []),
        ("easy", []),
    ]
    assert [list(row["skills"]) for row in view["rows"]] == [["worst"], [], ["worst"]]
    skill = api.get("/v1/class/skill", params={"skill": "bad"}).json()
    assert [one["standing"] for one in skill["students"]] == ["stuck", "practising"]


def test_one_childs_answer_does_not_bring_back_a_topic_that_was_dropped(api):
    for student in ("s1", "s2", "s3"):
        api.publish(dated(answers(STUCK, student, skills=["autumn"]), days=160))
    for student in ("s2", "s3"):
        api.publish(dated(answers(STUCK, student, skills=["spring"]), days=40))

    def behind():
        lately = {one["name"]: one["lately"] for one in api.overview().json()["skills"]}
        return [(name, x["stuck"] + x["struggling"], x["students"]) for name, x in lately.items()]

    assert behind() == [("spring", 2, 2), ("autumn", 0, 0)]  # A holiday changes nothing.
    api.publish(dated(answers("0", "s1", skills=["autumn"]), days=39))
    assert behind() == [("spring", 2, 2), ("autumn", 1, 1)]


def test_a_right_answer_neither_undoes_help_nor_moves_a_child_up(api):
    for student, minutes in {"helped": 9, "lucky": 8, "waiting": 7}.items():
        api.publish(dated(answers(STUCK, student), minutes=minutes))
    api.publish({"type": "resume", "event_id": "r", "student_id": "helped", "skills": ["slope"]})
    for skill, student in [("slope", "helped"), ("slope", "lucky")]:
        api.publish(answer(student, skills=[skill]))
    assert [one["student_id"] for one in api.overview().json()["help"]] == ["waiting", "lucky"]


def test_reviews_go_by_what_most_would_get_wrong_and_a_sample_is_told(api, monkeypatch):
    for student in ("s1", "s2"):
        api.publish(dated(answers("0101" + "1" * 20, student, skills=["weak"]), days=200))
        api.publish(dated(answers("1" * 12, student, skills=["firm"]), days=9))
    api.publish(dated(answers("1" * 12, "s3", skills=["firm"]), days=9))
    view = api.overview().json()
    assert [(one["skill"], one["students"]) for one in view["reviews"]] == [
        ("weak", 2),
        ("firm", 3),
    ]
    own = [api.student(name).json()["skills"]["weak"]["p_correct"] for name in ("s1", "s2")]
    chance = view["reviews"][0]["chance"]
    assert chance["was"] > chance["today"] == pytest.approx(sum(own) / 2, abs=1e-3)
    students = api.get("/v1/class/skill", params={"skill": "weak"}).json()["students"]
    assert [one["chance"]["today"] for one in students] == pytest.approx(own, abs=1e-3)
    monkeypatch.setattr("learnstream.web.classroom.reviews._MOST_STUDENTS", 1)
    view = api.overview().json()
    assert (view["reviews_sampled"], view["due_students"], view["review_count"]) == (1, 3, 2)


def test_missed_questions_count_each_students_latest_first_attempt(tmp_path):
    table = {f"q{n}": [f"skill {n % 4}", f"skill {n % 3}"] for n in range(12)}
    draw, latest, events = random.Random(3), {}, []
    for student in map(str, range(9)):
        for item in draw.choices([*table, "unlisted"], k=14):
            latest[student, item] = correct = draw.random() < 0.6
            events.append(answer(student, correct, table.get(item, ["skill 1"]), item=item))
            events.append(
                events[-1] | {"event_id": f"r{len(events)}", "attempt": 2, "correct": True}
            )
    tried = Counter(item for _, item in latest)
    missed = Counter(item for (_, item), right in latest.items() if item in table and not right)
    with embedded(tmp_path, flags=flags_with(table)) as api:
        api.publish(events)
        questions = api.overview().json()["questions"]
        of_one = api.get("/v1/class/skill", params={"skill": "skill 3"}).json()["questions"]
    found = {one["item"]: (one["missed"], one["students"]) for one in questions}
    assert found == {item: (count, tried[item]) for item, count in missed.items()}
    assert [one["missed"] for one in questions] == sorted(missed.values(), reverse=True)
    assert of_one == [one for one in questions if "skill 3" in one["skills"]] != []


def test_a_question_of_a_topic_that_was_left_is_most_missed_only_on_its_skill(tmp_path):
    with embedded(tmp_path, flags=flags_with({"old": ["area"], "new": ["slope"]})) as api:
        for student in "abc":
            api.publish(dated([answer(student, False, ["area"], item="old")], days=120))
            api.publish(dated([answer(student, student != "a", item="new")], days=40))
        api.publish([answer("a", False, ["area"], item="old"), answer("a", False, item="new")])
        views = api.overview(), api.get("/v1/class/skill", params={"skill": "area"})
    assert [
        [(one["item"], one["missed"], one["students"]) for one in view.json()["questions"]]
        for view in views
    ] == [[("old", 1, 1), ("new", 1, 3)], [("old", 3, 3)]]


def test_search_ignores_case_accents_punctuation_and_the_order_of_words(tmp_path):
    roster = roster_of(
        tmp_path, ["s1,José Álvarez", "s2,Søren Bo", "s3,Émile", "s4,Liam O'Brien", "s5,émile"]
    )
    with embedded(tmp_path, roster=roster) as api:
        api.publish([answer(student) for student in ("s1", "s2", "s3", "s10", "s9")])

        def found(search):
            return [row["student_id"] for row in api.overview(search=search).json()["rows"]]

        assert found("") == ["s3", "s1", "s9", "s10", "s2"]
        assert found("jose ") == found("ALVAREZ josé") == found("jose\u0301") == ["s1"]
        assert found("soren") == found("S2") == found("Bo, Søren") == ["s2"]
        api.publish(
            [
                answer("s4"),
                answer("s5"),
                {"type": "enrol", "event_id": "m", "student_id": "z", "group": "a"},
            ]
        )
        assert found("obrien") == found("o’brien") == found("O Brien") == ["s4"]  # noqa: RUF001
        view = api.overview(order="idle").json()
        assert {row["student_id"] for row in view["rows"] if row["namesake"]} == {"s3", "s5"}
        assert (view["rows"][0]["student_id"], view["not_started"]) == ("z", 1)


def test_serve_shows_the_rosters_names_and_stores_them_nowhere(tmp_path):
    roster, data = tmp_path / "roster.csv", tmp_path / "data"
    roster.write_text("student_id,name\ns1,José Álvarez\n", encoding="cp1252")
    options = ["--port", "0", "--data", data, "--roster", roster, "--encoding", "cp1252"]
    server = Process([*LEARNSTREAM, "serve", *map(str, options)], tmp_path / "serve")
    try:
        server.wait_for_log("Serving on")
        with Caller(re.search(r"http://\S+", server.log)[0]) as api:
            api.publish([answer("s1"), answer("s2")])
            assert [row["name"] for row in api.overview().json()["rows"]] == ["José Álvarez", None]
    finally:
        server.kill()
    assert not any(b"lvarez" in file.read_bytes() for file in data.iterdir())


def test_the_overview_agrees_with_each_students_own_forecast(tmp_path, demo_engine):
    with embedded(tmp_path, demo_engine, low_score=0.5) as api:
        api.publish(simulated(16, steps=150))
        view = api.overview(order="score").json()
        own = {row["student_id"]: api.student(row["student_id"]).json() for row in view["rows"]}
    tests = [student["posttest"] for student in own.values()]
    scores = [test["expected_score"] for test in tests]
    assert [row["expected_score"] for row in view["rows"]] == pytest.approx(
        sorted(scores), abs=1e-3
    )
    low = [any(one["kind"] == "low" for one in row["concerns"]) for row in view["rows"]]
    assert (low, any(low)) == ([score < 8.5 for score in scores], True)
    chances = [item["chance"] for item in view["items"]]
    assert (chances, len(chances), view["maximum_score"]) == (sorted(chances), 17, 17)
    for item in view["items"]:
        shares = [test["items"][item["name"]] for test in tests]
        assert item["chance"] == pytest.approx(sum(shares) / 16, abs=1e-3)
        assert item["likely_to_miss"] == sum(share < 0.5 for share in shares)


def test_a_forecast_that_has_just_fallen_is_a_concern(tmp_path, demo_engine):
    with embedded(tmp_path, demo_engine, low_score=0) as api:
        api.publish([one for skill in SKILLS for one in answers("1" * 5, skills=[skill])])
        assert api.overview().json()["help"] == []
        api.publish([one for skill in SKILLS for one in answers("0" * 5, skills=[skill])])
        (student,) = api.overview().json()["help"]
    assert student["concerns"][-1]["kind"] == "falling"


def test_too_large_a_view_asks_for_a_group(api, monkeypatch):
    monkeypatch.setattr("learnstream.web.routes.classroom.MAX_STUDENTS", 2)
    api.publish([answer("s1", group="7a"), answer("s2"), answer("s3")])
    assert api.overview().json()["detail"].startswith("group: choose one")
    assert api.overview(group="7a").json()["students"] == 1
