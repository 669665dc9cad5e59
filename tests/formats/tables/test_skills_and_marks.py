"""Cells that could be misread: lists of skills, -1, and the names of groups and students."""

import polars as pl
import pytest

from learnstream.schemas.errors import InputError, naming_keywords
from tests.formats.samples import read, summary


def log(skills):
    return pl.DataFrame({"student_id": "s", "skills": skills, "correct": 1})


def skills(cells, **options):
    return [list(answer.skills) for answer in read(log(cells), **options)]


@pytest.mark.parametrize(
    "cell",
    [
        "[4, 17, 9]",
        "[4,17,9]",
        "[ 4 17  9]",
        "{4,17,9}",
        "['4' '17' '9']",
        "(4, 17, 9)",
        "('4', '17', '9')",
        "{'4', '17', '9'}",
    ],
)
def test_a_list_in_brackets_is_several_skills(cell):
    assert skills([cell]) == [["4", "17", "9"]]


def test_a_pair_in_brackets_is_a_list_only_among_lists():
    assert skills(["[0,1]", "[7]"]) == [["0", "1"], ["7"]]
    assert skills(["[0,1]", "open sets"])[0] == ["[0,1]"]
    assert skills(["(0, 1)", "(7,)"]) == [["0", "1"], ["7"]]
    assert skills(["(0, 1)", "(0, 1]", "(1)"]) == [["(0, 1)"], ["(0, 1]"], ["(1)"]]


@pytest.mark.parametrize(
    ("cells", "mark"),
    [
        (["8;1"], ";"),
        (["8 1"], " "),
        (["8,1"], ","),
        (["8_1", "8"], "_"),
        (["add|carry"], "|"),
        (["add; carry", "add"], ";"),
        (["add, carry", "add", "carry"], ","),
        (["add,carry", "add,borrow"], ","),
    ],
)
def test_what_may_be_a_list_is_asked_about(cells, mark):
    with pytest.raises(
        InputError, match=r"row 1: .* may be several skills; give --skill-separator"
    ):
        skills(cells)
    assert len(skills(cells, skill_separator=mark)[0]) == 2
    assert skills(cells, skill_separator="~~")[0] == cells[:1]


def test_names_with_punctuation_stay_whole():
    names = ["Area, circles", "Area, squares", "P(A|B)", "|x|", "3_1", "unit_rate", "Add; no carry"]
    assert skills(names) == [[name] for name in names]


def test_names_that_differ_only_in_case_or_spacing_get_a_note():
    line = summary(log(["Unit rate", "unit  rate", "area"]))
    assert "only in case or spacing were kept apart: 'Unit rate' and 'unit rate'" in line


def test_minus_one_is_asked_about_even_with_a_pass_mark(save):
    path = save("student_id,item,correct\ns,p,1\ns,video,-1\ns,q,0\n")
    for options in ({}, {"pass_mark": 1}):
        with pytest.raises(
            InputError, match=r"row 3: .*--minus-one wrong or --minus-one no-answer"
        ):
            read(path, **options)
    assert [one.item for one in read(path, minus_one="no-answer")] == ["p", "q"]
    assert [one.correct for one in read(path, minus_one="wrong")] == [True, False, False]


def test_a_pass_mark_settles_other_negative_marks(save):
    for rows in ("s,p,1\ns,q,-1\n", "s,p,1\ns,q,-1\ns,r,0\ns,t,-2\n"):
        events = read(save("student_id,item,correct\n" + rows), pass_mark=1)
        assert [one.correct for one in events[:2]] == [True, False]


def test_one_class_name_in_two_schools_is_asked_about(save):
    path = save("student_id,School,group,item,correct\ns,East,7a,p,1\nt,West,7a,p,1\n")
    with pytest.raises(InputError, match=r"row 3: the group '7a' is in two schools.*school=School"):
        read(path)
    assert [one.group for one in read(path, column=["school=School"])] == ["East|7a", "West|7a"]
    assert [one.group for one in read(path, column=["school="])] == ["7a", "7a"]


def test_a_file_of_one_student_is_named_by_a_flag_or_by_its_name(save):
    files = [save("item,correct\np,1\n", name) for name in ("ada.csv", "bo.li.csv")]
    with pytest.raises(InputError, match="--student-id"):
        read(*files)
    assert read(files[0], student_id="007")[0].student_id == "007"
    assert [one.student_id for one in read(*files, student_id="{file}")] == ["ada", "bo.li"]


def test_a_log_with_no_answers_says_why(save):
    assert "has no column `correct`" in summary(save("student_id,action,score\ns,answer,1\n"))


def test_voids_and_regrades_stand_in_a_table_before_or_after_their_targets(save):
    path = save(
        "type,event_id,student_id,item,correct,target\n"
        "void,c1,s,,,e1\nresponse,e1,s,p,1,\nresponse,e2,s,q,0,\nregrade,c2,s,,1,e2\n"
    )
    assert [one.type for one in read(path)] == ["void", "response", "response", "regrade"]
    assert summary(path).startswith("Read 1 answer (1 right, 1 with no skill), 1 void, 1 regrade")


@pytest.mark.parametrize(
    "rows",
    [
        "item,correct\np,1",
        "student_id,item,correct\ns,p,.5",
        "student_id,skills,correct\ns,1;2,1",
        "student_id,action,timestamp\ns,a,01/02/2026",
        'student_id,action,values.n\ns,a,"1,234"',
    ],
)
def test_python_callers_are_told_keywords(save, rows):
    with naming_keywords(), pytest.raises(InputError, match=r"\w=") as caught:
        read(save(rows))
    assert "--" not in str(caught.value)
