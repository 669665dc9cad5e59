"""The gradebook."""

import csv
import io

import pytest

from learnstream.web.classroom.gradebook import as_text
from tests.web.classroom.lessons import dated
from tests.web.gateways import answer, answers, embedded

CHANGED = [
    "=1+1",
    " =A1",
    "+44",
    "-x",
    "@cmd",
    "\tx",
    "\uff1dA1",
    "007",
    "3/4",
    "1e5",
    "1.10",
    "50%",
]
CHANGED += ["123456789012345678", "2026-01-31", "Mar 3", "9:30 am", "TRUE", "'quoted", "=a\nb"]
CHANGED += ["8-1", "1,000", "(5)", "$5", "1 1/2", "3-Mar-24", "7 a", "2026-01-31T09:00", "#N/A"]


@pytest.mark.parametrize("name", CHANGED)
def test_what_a_spreadsheet_would_run_or_convert_stays_text(name):
    assert as_text(name) == f"'{name}"


@pytest.mark.parametrize(
    "name",
    [
        *(
            "Ada",
            "May",
            "O'Brien",
            "7a",
            "1042",
            "decimals 2",
            "mar" * 80 + "1x",
            "a=b",
            "学生",
            "",
        ),
        *("7e", "7t", "10E", "7/e", "7 1", "#3", "1+1", "0", "100-200", "1" * 200 + "x"),
    ],
)
def test_other_names_are_left_alone(name):
    assert as_text(name) == name


def test_a_teacher_gets_her_own_students_with_a_word_for_each_skill(holder):
    odd = 'a,"b";\n=c'
    holder("server").publish(
        dated(answers("1" * 12, "007", group="7a", skills=["s10"]), days=300)
        + answers("0" * 10, "007", group="7a", skills=["=s2"])
        + answers("1" * 12, odd, group="7a", skills=["=s2"])
        + [answer("other", group="7b", skills=["secret"])]
    )
    reply = holder("teacher", groups=["7a"]).get("/v1/class.csv")
    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    rows = list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"), newline="")))
    wanted = ["student_id", "skills_mastered", "skills_stuck", "'=s2", "s10"]
    assert [[row[column] for column in wanted] for row in rows] == [
        ["'007", "1", "1", "stuck", "mastered, review due"],
        [odd, "1", "0", "mastered", ""],
    ]
    assert "secret" not in reply.text
    assert holder("player", "007").get("/v1/class.csv").status_code == 403
    assert holder("teacher", groups=["7a"]).get("/v1/class.csv?group=7b").status_code == 403


def test_every_mastery_that_a_row_counts_has_its_cell(api):
    later = {"kept": "", "resumed": "", "lapsed": "00", "struggling": "0" * 6, "stuck": "0" * 12}
    api.publish([one for skill in later for one in answers("1" * 8, skills=[skill])])
    api.publish([one for skill in later for one in answers(later[skill], skills=[skill])])
    api.publish([{"type": "resume", "event_id": "r", "student_id": "s1", "skills": ["resumed"]}])
    api.publish(answer(skills=["new"]))
    book = api.get("/v1/class.csv", params={"course": api.course}).content.decode("utf-8-sig")
    (row,) = csv.DictReader(book.splitlines())
    assert [row[name] for name in ("skills_mastered", *later, "new")] == [
        *("5", "mastered", "mastered, review due", "mastered, lapsed", "mastered, struggling"),
        *("mastered, stuck", "practising"),
    ]


def test_a_skill_that_is_named_like_a_column_gets_a_heading_of_its_own(tmp_path):
    with embedded(tmp_path) as api:
        api.publish(answer(skills=["name", "name (skill)", "Group"]))
        header, _ = csv.reader(api.get("/v1/class.csv").text.splitlines())
    assert header[-3:] == ["Group (skill)", "name (skill) (skill)", "name (skill)"]


def test_past_the_limit_the_most_practised_skills_keep_their_columns(tmp_path, monkeypatch):
    monkeypatch.setattr("learnstream.web.classroom.gradebook.MOST_SKILLS", 2)
    with embedded(tmp_path) as api:
        api.publish([answer("s1", skills=["a", "b", "c"]), answer("s2", skills=["c", "b"])])
        header, first, _ = csv.reader(api.get("/v1/class.csv").text.splitlines())
    assert (header[-3:], first[4]) == (["reviews_due", "b", "c"], "3")
