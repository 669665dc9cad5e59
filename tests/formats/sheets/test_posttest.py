from datetime import UTC, datetime

import pandas as pd
import pytest

from learnstream.formats.sheets.posttest import SheetReader, match_students, read_posttest
from learnstream.schemas.errors import InputError
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from learnstream.schemas.reading import ReadSettings, SheetSettings

MARKED = PostTestSheet(
    ("q1", "q2"),
    (2, 5),
    {"007": PostTestResult((0.75, 1), 6.5), "7": PostTestResult((0, None), None)},
)


@pytest.fixture
def sheet(save):
    return lambda text, **options: read_posttest(save(text), SheetSettings(**options))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("student_id,q1,q2\n007,1.5,5\n7,0,\n", {"max_marks": ["q1=2,q2=5"]}),
        ("student_id,q1,q2\n007,1.5,5\n7,0,\n", {"max_marks": ["5", "Q1=2"]}),
        ("student_id,q1,q2\n007,1.5,5\n7,0,\n", {"max_marks": ["2,5"]}),
        ("student_id,q1 (2 marks),q2 /5\n007,1.5,5\n7,0,absent\n", {}),
        ("student_id,q1,q2\nOut of,2,5\n007,1.5,5\n7,0,-\nAverage,0.75,5\n", {}),
        ("Name,ID,q1,q2\nMax,,2,5\nA,007,1.5,5\nB,7,0,\nC,8,,\n", {}),
        ("student_id,q1,q2\n007,1.5/2,5/5\n7,0/2,\n", {}),
        ("Test 3\n\nStudent ID;Class;q1 [2];q2 [5];Remark\n007;4;1,5;5;good\n7;4;0;;\n", {}),
        (
            "student_id,lesson,q1 (2),q2 (5),q total\n007,9,1.5,5,20\n7,9,0,,3\n",
            {"posttest_items": ["q*"]},
        ),
    ],
)
def test_sheets_as_teachers_keep_them_read_alike(sheet, text, options):
    assert sheet(text, **options) == MARKED


def test_a_frame_and_a_workbook_read_as_the_file_does(workbook):
    rows = [["student_id", "q1 (2)", "q2 (5)"], ["007", 1.5, 5], ["7", 0, None]]
    assert read_posttest(pd.DataFrame(rows[1:], columns=rows[0])) == MARKED
    assert read_posttest(workbook(Marks=rows)) == MARKED


@pytest.mark.parametrize("name", ["Total", "TOTAL (2)", "total_score", "Score", "Total /2", "Sum"])
def test_a_total_is_never_an_item(sheet, name):
    text = f"student_id,q1,q2,{name}\ns1,1,0,1\ns2,0,0,0\n"
    assert sheet(text).items == sheet(text, posttest_items=["*"]).items == ("q1", "q2")
    assert sheet(text, posttest_items=[name]).items == ()


def test_a_chosen_column_is_an_item_unless_it_is_called_total(sheet):
    text = "student_id,sum,product,Total\ns1,1,0,1\n"
    assert sheet(text, posttest_items=["sum,product,Total"]).items == ("sum", "product")


def test_items_may_be_named_after_their_topics(sheet):
    names = ("mean", "percent change", "sum of angles", "Q (1)", "Q (2)")
    assert sheet(f"student_id,{','.join(names)}\ns1,1,0,1,TRUE,wrong\n").items == names


def test_a_total_needs_no_items(sheet):
    assert sheet("student_id,Name,Total\ns1,A,13.5\ns2,B,\n") == PostTestSheet(
        (), (), {"s1": PostTestResult((), 13.5)}
    )


def test_an_absent_student_does_not_score_the_sum_of_empty_cells(sheet):
    assert list(sheet("student_id,q1,Total\ns1,0,0\ns2,,0\n").results) == ["s1"]


def test_the_sheets_total_fills_in_only_where_it_is_the_sum_of_the_items(sheet, save):
    def totals(text, **options):
        return [result.total for result in sheet(text, **options).results.values()]

    sums = "student_id,q1,q2,Total\ns1,1,1,2\ns2,1,,1\n"
    percentages = "student_id,q1,q2,Total\ns1,1,1,100\ns2,1,,50\n"
    assert totals(sums) == [2, 1]
    assert totals(sums, posttest_items=["q1"]) == [1, 1]
    assert totals(percentages) == [2, None]
    _, line = SheetReader(save(percentages), SheetSettings(), ReadSettings()).read()
    assert "total is not the sum of its items" in line


def test_a_test_dated_without_a_time_follows_that_days_play(sheet):
    results = sheet(
        "student_id,q1,Taken At\na,1,2026-01-30 10:00\nb,1,31/01/2026\nc,1,\nd,1,2026-01-31 00:00\n"
    ).results
    assert [result.taken_at for result in results.values()] == [
        datetime(2026, 1, 30, 10, tzinfo=UTC),
        datetime(2026, 1, 31, 23, 59, 59, 999999, tzinfo=UTC),
        None,
        datetime(2026, 1, 31, tzinfo=UTC),
    ]


def test_the_counts_of_matching_students_are_shown_and_none_is_an_error():
    assert match_students(MARKED, ["7", "8", "9"]).startswith(
        "1 of the 2 students of the post-test are among the 3 in the logs"
    )
    with pytest.raises(InputError, match=r"0 of the 2 students .* '007', '7', .* have 's7'"):
        match_students(MARKED, ["s7"])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("student_id,q1\ns1,1\ns2,3\n", {}, "row 3: 'q1' has a mark of 3.*--max-marks"),
        ("student_id,q1\ns1,-1\n", {}, "row 2: 'q1' has a mark of -1"),
        ("student_id,q1\ns1,1\ns2,l\n", {}, "row 3: under 'q1', 'l' is neither a score"),
        ("student_id,q1\ns1,1\ns1,0\n", {}, "row 3: 's1' has other marks"),
        ("student_id,q1\ns1,1\n,0\n", {}, "row 3: the student id is empty"),
        ("student_id,q1\nOut of,0\ns1,1\n", {}, "worth 0: q1"),
        ("student_id,q1\nOut of,-2\ns1,1\n", {}, "row 2: 'q1': the maximum '-2'"),
        ("student_id,q1\ns1,1/2\ns2,1/5\n", {}, "row 3: .*out of 2"),
        ("student_id,q1,q1\ns1,1,0\n", {}, "more than one column is named 'q1'"),
        ("pupil,q1\ns1,1\n", {}, "the columns are pupil, q1.*--id-column"),
        ("student_id,q1\ns1,B\n", {}, "no column of marks"),
        ("student_id,q1\ns1,1\n", {"posttest_items": ["q2"]}, "the columns are student_id, q1"),
        ("student_id,q1\ns1,1\n", {"max_marks": ["q2=3"]}, "no item is named 'q2'"),
        ("student_id,q1\ns1,1\n", {"max_marks": ["0"]}, "not a number above 0"),
    ],
)
def test_a_bad_sheet_names_the_cause(sheet, text, options, cause):
    with pytest.raises(InputError, match=cause):
        sheet(text, **options)
