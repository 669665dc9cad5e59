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


@pytest.mark.parametrize("name", CHANGED)
def test_what_a_spreadsheet_would_run_or_convert_stays_text(name):
    assert as_text(name) == f"'{name}"


@pytest.mark.parametrize(
    "name",
    ["Ada", "May", "O'Brien", "7a", "1042", "decimals 2", "mar" * 80 + "1x", "a=b", "学生", ""],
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
        ["'007", "1", "1", "stuck", "review due"],
        [odd, "1", "0", "mastered", ""],
    ]
    assert "secret" not in reply.text
    assert holder("player", "007").get("/v1/class.csv").status_code == 403
    assert holder("teacher", groups=["7a"]).get("/v1/class.csv?group=7b").status_code == 403


def test_past_the_limit_the_most_practised_skills_keep_their_columns(tmp_path, monkeypatch):
    monkeypatch.setattr("learnstream.web.classroom.gradebook.MOST_SKILLS", 2)
    with embedded(tmp_path) as api:
        api.publish([answer("s1", skills=["a", "b", "c"]), answer("s2", skills=["c", "b"])])
        header, first, _ = csv.reader(api.get("/v1/class.csv").text.splitlines())
    assert (header[-3:], first[4]) == (["reviews_due", "b", "c"], "3")
