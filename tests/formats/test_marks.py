"""Every table reads marks, missing values and rows that are no data in one way."""

import pytest

from learnstream.formats.sheets.course import read_items, read_prerequisites, read_tests
from learnstream.formats.sheets.grades import GradeTable
from learnstream.formats.sheets.posttest import read_posttest
from learnstream.formats.sheets.students import read_roster
from learnstream.schemas.errors import InputError
from learnstream.schemas.reading import RecordSettings
from learnstream.tutoring.contents import COMMON
from tests.formats.samples import read

SETTINGS = RecordSettings()
MISSING = ["", "?", "NA", "absent", "EX", "'-", "#N/A"]
CELLS = {
    **dict.fromkeys(["1", "1.0", "1E+00", "\uff11", "TRUE", "Correct.", "100%", "2 / 2"], True),
    **dict.fromkeys(["0", "0.0", "no", "\u2717", "0 %", "0/3"], False),
    **dict.fromkeys([*MISSING, "-- / 2"]),
}


@pytest.mark.parametrize(("cell", "right"), CELLS.items())
def test_a_mark_means_the_same_in_every_table(save, cell, right):
    log = save(f"student_id,item,correct\ns,q2,1\ns,q1,{cell}\n")
    sheet = save(f"student_id,q2,q1\nt,1,true\ns,1,{cell}\n")
    for path in (log, sheet):
        own = {one.item: one.correct for one in read(path) if one.student_id == "s"}
        assert own.get("q1") is right
    assert read_posttest(sheet).results["s"].shares == (1, right)
    (answer,) = read(save("student_id,item,correct\ns,q1,1\n"))
    assert GradeTable(log).grade(answer) is right
    item = read_items(save(f"item,a,b,retired\nq1,1,{cell},{cell}\n"), SETTINGS)[COMMON]["q1"]
    assert ("b" in item.skills, item.retired) == (bool(right), bool(right))


@pytest.mark.parametrize("cell", MISSING)
def test_a_missing_number_is_missing_in_every_table(save, cell):
    items = read_items(save(f"item,skills,difficulty\nq1,a,{cell}\n"), SETTINGS)
    (test,) = read_tests(save(f"test,item,skills,marks\nu,q1,a,{cell}\n"), SETTINGS)[COMMON]
    assert (items[COMMON]["q1"].difficulty, test.items[0].marks) == (None, 1)
    profile = save(f"student_id,pre,pet\ns,{cell},none\nt,3,cat\n")
    first, *_ = read(save("student_id,action\ns,go\n"), profile=profile)
    assert first.values == {"pet": "none"}


def test_a_regrade_takes_a_pass_mark(save):
    path = save("student_id,item,correct\ns,q1,0.75\n")
    with pytest.raises(InputError, match=r"row 2: .*--pass-mark"):
        GradeTable(path)
    assert GradeTable(path, pass_mark=0.7).grade(read(path, pass_mark=1)[0]) is True


def test_a_logs_column_of_maximums_is_asked_about(save):
    text = "student_id,item,Score,Max Score\ns,p,1,4\ns,q,5,4\ns,r,0,0\n"

    def marks(*more, text=text):
        return [
            one.correct for one in read(save(text), column=["correct=Score", *more], pass_mark=1)
        ]

    with pytest.raises(InputError, match=r"out_of=Max Score.* or --column out_of="):
        marks()
    assert marks("out_of=Max Score") == [False, True]
    assert marks("out_of=") == [True, True, False]
    with pytest.raises(InputError, match="row 5: out_of is empty"):
        marks("out_of=Max Score", text=text + "s,t,1,\n")


@pytest.mark.parametrize(
    ("reader", "text", "total"),
    [
        (lambda path, _: read(path), "item,student_id,correct\np,s,1\nq,s,1\n", "Total,,2"),
        (lambda path, _: read(path), "student_id,item,correct\ns,p,1\n", "Average,NA,1"),
        (read_items, "item,skills,difficulty\np,a,0.5\nq,a,0.25\n", "Total,,0.75"),
        (lambda path, _: read(path), "name,id,q1,q2\nA,4,1,0\nB,5,0,1\n", "Total,9,1,1"),
        (read_items, "item,a,b\np,1,0\nq,0,1\n", "Total,1,1"),
        (read_tests, "test,item,skills,marks\nu,p,a,2\nu,q,a,3\n", "TOTAL,,,5"),
        (read_prerequisites, "skill,requires\nb,a\n", ""),
        (read_roster, "name,student_id\nAda,s\n", "Total,"),
    ],
)
def test_a_code_fence_and_a_row_of_totals_are_no_data(save, reader, text, total):
    assert reader(save(f"```csv\n{text}{total}\n```\n"), SETTINGS) == reader(save(text), SETTINGS)


def test_an_item_may_be_called_total(save):
    assert "total" in read_items(save("item,a,b\np,1,0\ntotal,0,1\n"), SETTINGS)[COMMON]
