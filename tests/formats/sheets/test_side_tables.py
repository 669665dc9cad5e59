"""The profile table, the item-to-skills table, and small tables of parameters."""

import pytest

from learnstream.formats.sheets.course import read_items, read_prerequisites
from learnstream.formats.sheets.rows import read_rows
from learnstream.formats.sheets.students import read_attribute, read_roster
from learnstream.schemas.errors import InputError
from learnstream.schemas.reading import RecordSettings
from learnstream.tutoring.contents import COMMON, CourseItem
from tests.formats.samples import read, summary

LOG = "student_id,item,skills,correct,timestamp\ns1,p1,,1,2026-01-31\ns2,p2,own,0,2026-01-31\n"
PROFILE = "student_id,pre1,cohort\ns1,1,lab\ns2,,home\n"


def test_a_row_of_totals_may_add_up_optional_columns_too(save):
    path = save("skill,prior,forget\na,0.5,0.25\nb,0.25,0\nTotal,0.75,0.25\n")
    assert [row.text("skill") for row in read_rows(path, ["skill", "prior"])] == ["a", "b"]


def test_profiles_come_first_and_an_empty_cell_is_missing(save):
    events = read(save(LOG), profile=save(PROFILE))
    assert [event.type for event in events] == ["profile", "profile", "response", "response"]
    assert [event.values for event in events[:2]] == [
        {"pre1": 1, "cohort": "lab"},
        {"cohort": "home"},
    ]


def test_a_grown_profile_table_adds_only_what_is_new(save):
    grown = "Cohort survey\ncohort;Student ID;Name;pre1\nlab;s3;C;0\nhome;s2;B;1\nlab;s1;A;TRUE\n"
    before, after = (set(map(repr, read(save(LOG), profile=save(t)))) for t in (PROFILE, grown))
    assert len(after - before) == 2
    assert len(before - after) == 1


def test_a_header_in_capitals_gives_the_same_profiles(save):
    capitals = PROFILE.replace("student_id,pre1,cohort", "STUDENT_ID,PRE1,COHORT")
    assert read(save(LOG), profile=save(capitals)) == read(save(LOG), profile=save(PROFILE))


def test_a_profile_goes_to_each_course_of_its_student(save):
    log = save("student_id,course,item,correct\ns1,maths,p,1\ns1,art,p,1\ns2,art,p,1\n")
    profiles = read(log, profile=save(PROFILE))[:3]
    assert [(event.student_id, event.course) for event in profiles] == [
        ("s1", "maths"),
        ("s1", "art"),
        ("s2", "art"),
    ]


def test_profile_ids_that_match_few_of_the_logs_are_counted(save):
    line = summary(save(LOG), profile=save("pupil,pre1\nS1,1\nS2,0\n"), id_column="pupil")
    assert "0 of the 2 students of the profile are among the 2 in the logs" in line


@pytest.mark.parametrize(
    "table",
    [
        "item,skills\np1,a~~b\np2,c\n",
        "Item;Skill\r\np1;a\r\np2;c\r\np1;b\r\n",
        "item,a,b,c\np1,1,1,0\np2,0,0,1\n",
    ],
)
def test_an_item_table_supplies_skills_where_an_answer_names_none(save, table):
    events = read(save(LOG), item_skills=save(table))
    assert [event.skills for event in events] == [("a", "b"), ("own",)]


def test_an_item_table_without_skills_lists_its_columns(save):
    with pytest.raises(InputError, match="no column 'skills'; the columns are item, topic"):
        read(save(LOG), item_skills=save("item,topic\np1,slope\n"))


def test_rows_are_read_by_column_name(save):
    first, second = read_rows(save("Skill;Prior\nNA;0,25\nb;high\n"), ("skill", "prior"))
    assert (first.text("skill"), first.number("prior"), first.number("forget", 0)) == (
        "NA",
        0.25,
        0,
    )
    with pytest.raises(InputError, match="row 3: prior: 'high' is not a number"):
        second.number("prior")


def test_items_carry_their_priors(save):
    table = save("item;skill;Difficulty;choices\np1;a;0,25;4\np1;b;;\np2;;80%;0\np3;c;;\n")
    assert read_items(table, RecordSettings())[COMMON] == {
        "p1": CourseItem(("a", "b"), 0.25, 4),
        "p2": CourseItem((), 0.8, None),
        "p3": CourseItem(("c",), None, None),
    }
    ticks = save("item,a,b,choices\np1,1,0,2\n")
    assert read_items(ticks, RecordSettings())[COMMON] == {"p1": CourseItem(("a",), None, 2)}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("p,a,3,", "difficulty: '3' is not a share .* --item-column difficulty="),
        ("p,a,hard,", "difficulty: 'hard'"),
        ("p,a,,1", "choices: '1'"),
        ("p,a,,2.5", "choices: '2.5'"),
        ("p,a,,2\np,b,,3", "a row above"),
        (",a,,", "the item is empty"),
    ],
)
def test_a_bad_prior_is_named(save, rows, cause):
    with pytest.raises(InputError, match=rf"row \d: {cause}"):
        read_items(save(f"item,skills,difficulty,choices\n{rows}\n"), RecordSettings())


def test_the_item_tables_columns_can_be_named_or_left_out(save):
    table = save('Nr,Topic,difficulty\np1,"[4, 17, 9]",hard\n')
    settings = RecordSettings(item_column=["item=nr", "skills=topic", "difficulty="])
    assert read_items(table, settings)[COMMON] == {"p1": CourseItem(("4", "17", "9"))}


def test_prerequisites_stand_on_one_row_or_several(save):
    table = save("Skill,Requires\ncount,\nadd,count\narea,add~~times\narea,length\ntimes,none\n")
    assert read_prerequisites(table, RecordSettings())[COMMON] == {
        "count": (),
        "add": ("count",),
        "area": ("add", "times", "length"),
        "times": (),
    }
    with pytest.raises(InputError, match=r"row 2: 'a;b' may be several skills"):
        read_prerequisites(save("skill,requires\nc,a;b\n"), RecordSettings())


def test_a_roster_gives_one_name_to_each_student(save):
    for text in ("student_id,name\n007,José Li\n7,\n", "ID,Surname,First name\n007,Li,José\n"):
        assert read_roster(save(text), RecordSettings()).names == {None: {"007": "José Li"}}
    with pytest.raises(InputError, match="row 3: this student has another name"):
        read_roster(save("student_id,name\ns,A\ns,B\n"), RecordSettings())
    with pytest.raises(InputError, match="no column 'name'"):
        read_roster(save("student_id,class\ns,7a\n"), RecordSettings())


def test_an_attribute_is_text_and_a_blank_is_missing(save):
    table = save("student_id,Year\na,07\nb,NA\nc,7\n")
    assert read_attribute(table, "year", RecordSettings()) == {"a": "07", "c": "7"}
