"""Sheets with several columns for a question, and what producers' sheets really hold."""

import pytest

from learnstream.formats.sheets.posttest import read_posttest
from learnstream.schemas.errors import InputError
from learnstream.schemas.reading import ReadSettings
from tests.formats.samples import read, summary

USER = {"column": ["student_id=Username"]}
MOODLE = "Last name,Email address,Grade/{},{}\n"
CANVAS = "{},ID,SIS Login ID,Quiz (7),Poll (8),Final Score\n{}Points Possible,,,4.00,{},\n"


def marks(path, **options):
    return sorted((one.student_id, one.item, one.correct) for one in read(path, **options))


@pytest.mark.parametrize(
    "header",
    [
        "q1,q1 max,q2,q2 max",
        "q1_score,q1_out_of,q2_score,q2_out_of",
        "Score 1,Max 1,Score 2,Max 2",
        "Earned 1,Points possible 1,Earned 2,Points possible 2",
        "Q1,MaxPoints1,Q2,MaxPoints2",
        "Q1,Out of,Q2,Out of",
        "Q1,Max,Q2,Max.1",
        "Lab 1 (Earned),Lab 1 (Possible),Lab 2 (Earned),Lab 2 (Possible)",
        "A1 Punkte,A1 Max,A2 Punkte,A2 Max",
        "Item 1,Item 1 max,Question 1,Question 1 max",
    ],
)
def test_a_column_gives_the_maximum(save, header):
    path = save(f"student_id,{header}\ns,1,4,2,2\n")
    for options in ({}, {"question_columns": ["*"]}):
        assert [one.correct for one in read(path, pass_mark=1, **options)] == [False, True]
    assert read_posttest(path).maximum_marks == (4, 2)


@pytest.mark.parametrize(
    "header",
    [
        "Response 1,Response 2,Key 1,Key 2",
        "q1,q1_correct,q2,q2_correct",
        "q1,q2,q1 latency,q2 latency",
        "Antwort 1,Punkte 1,Antwort 2,Punkte 2",
        "Q1,Q2,Points 1,Points 2",
        "q1,q2,q3,Subtotal1",
        "Answers 1,Answers 2,Answers 3,Answers 4",
        "Antwort 1,Antwort 2,Antwort 3,Antwort 4",
        "Max,Q1,Max,Q2",
        "Is 2 even?,Is 3 even?,Is 4 even?,Is 5 even?",
    ],
)
def test_columns_that_may_be_no_marks_are_asked_about(save, header):
    path = save(f"student_id,{header}\ns,1,0,1,1\n")
    with pytest.raises(InputError, match=r"may .* --question-columns"):
        read(path, pass_mark=1)
    with pytest.raises(InputError, match=r"may .* --posttest-items"):
        read_posttest(path)
    second = header.split(",")[1]
    assert marks(path, question_columns=[second]) == [("s", second, False)]


def test_a_pass_mark_makes_no_marks_of_unlike_columns(save):
    path = save("student_id,q1,q2,Period 3\ns,2,0,3\n")
    with pytest.raises(InputError, match="not all of q1, q2, Period 3 may be marks"):
        read(path, pass_mark=1)
    assert len(read(path, pass_mark=1, question_columns=["q*"])) == 2


def test_one_pattern_may_not_take_two_columns_of_a_question(save):
    with pytest.raises(InputError, match="'q1' and 'q1_rt' may be about one question"):
        read(save("student_id,q1,q1_rt\ns,0,9\n"), question_columns=["q*"], pass_mark=1)


@pytest.mark.parametrize(
    "header",
    ["q1a,q1b,q2 (i),q2 (ii)", "add1,add2,take1,take2", "1.1,1.2,2.1,2.2", "3+2,3-2,3 * 2,3/2"],
)
def test_parts_and_topics_are_questions_of_their_own(save, header):
    assert len(read(save(f"student_id,{header}\ns,1,0,1,1\n"))) == 4


def test_a_row_with_the_key_is_no_student(save):
    with pytest.raises(InputError, match="row 2: below a key stand responses"):
        read(save("student_id,q1,q2\nAnswer key,3,1\ns,2,1\n"), pass_mark=1)


def test_two_columns_that_share_a_maximum_are_asked_about(save):
    path = save("student_id,q1 typed,q1 got,q1 max\ns,4,1,4\n")
    with pytest.raises(InputError, match="may be about one question"):
        read(path, pass_mark=1)
    assert marks(path, pass_mark=1, question_columns=["*got"]) == [("s", "q1 got", False)]


def test_a_maximum_of_0_is_only_that_rows(save):
    path = save("student_id,q1,q1 max,q2,q2 max\na,0,0,,\nb,4,4,0,1\n")
    assert marks(path) == [("b", "q1", True), ("b", "q2", False)]


@pytest.mark.parametrize(
    "heading", ["Quiz 1 <Numeric MaxPoints:4>", "Quiz [Total Pts: 4 Score] |9"]
)
def test_a_gradebook_has_the_maximum_within_a_heading(save, heading):
    path = save(f"student_id,{heading}\ns,1\n")
    assert marks(path, pass_mark=1, question_columns=["quiz*"]) == [("s", heading, False)]


def test_a_pattern_takes_topics_that_alternate_and_brackets_as_they_stand(save):
    assert len(read(save("student_id,add1,take1\ns,1,0\n"), question_columns=["*"])) == 2
    path = save("student_id,Halb,Halb [Punkte]\ns,1,0\n")
    assert marks(path, question_columns=["*[Punkte]"]) == [("s", "Halb [Punkte]", False)]


def test_a_column_worth_all_the_others_may_be_their_total(save):
    with pytest.raises(InputError, match="not all of q1, q2, Test 3 may be marks"):
        read(save("student_id,q1 /2,q2 /3,Test 3 /5\ns,2,3,5\n"))
    assert len(read(save("student_id,q1,q2,Score/2\ns,1,0,1\n"))) == 2


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("Possible points", "Class mean"),
        ("Total marks", "Total marks"),
        ("Marks", "% correct"),
        ("Max. Punkte", "Mittelwert"),
    ],
)
def test_rows_of_maximums_and_statistics_are_no_students(save, above, below):
    path = save(f"student_id,q1,q2\n{above},4,1\n7,1,1\n{below},1,1\n")
    assert marks(path, pass_mark=1) == [("7", "q1", False), ("7", "q2", True)]


def test_max_beside_min_is_the_highest_mark_and_among_names_is_a_name(save):
    text = "student_id,q1,q2\n7,0,1\nMax,0,1\nMin,0,1\n"
    assert marks(save(text)) == [("7", "q1", False), ("7", "q2", True)]
    assert {one.student_id for one in read(save(text.replace("7", "Al")))} == {"Al", "Max", "Min"}
    assert len(read(save("Topic,student_id,q1,q2\nTotals,al,0,1\n"))) == 2


def test_an_exports_row_without_an_id_gives_no_maximum(save):
    path = save("Name,SID,Lab,Lab - Max Points,Lateness\nMax,,,5,\nAl,4,5,5,\n")
    assert marks(path, id_column="SID") == [("4", "Lab", True)]


def test_an_absent_student_needs_no_date(save):
    sheet = read_posttest(save("id,q1,taken_at\na,1,2026-05-04\nb,absent,absent\n"))
    assert list(sheet.results) == ["a"]


def test_the_summary_names_the_columns_on_both_sides(save):
    line = summary(save(MOODLE.format(2, "Q. 1 /1,Q. 2 /1") + "Ng,n@x.test,1,1,0\n"))
    assert "Columns read as marks: Q. 1, Q. 2." in line
    assert "(see --question-columns): Last name, Grade/2." in line


def test_gradescope_gives_a_courses_assignments_or_one_assignments_questions(save):
    course = save("SID,Essay,Essay - Max Points,Essay - Lateness (H:M:S)\n4,1,5,00:00:00\n")
    assert marks(course, id_column="SID", pass_mark=0.5) == [("4", "Essay", False)]
    one = save(
        "SID,Total Score,Max Points,Submission ID,View Count,1: Pledge (0.0 pts),"
        "2: Total cost (3.0 pts)\n"
        "4,3.0,3.0,981,1,0.0,3.0\n"
    )
    assert marks(one, id_column="SID") == [("4", "2: Total cost", True)]


def test_blackboards_manual_score_wins_and_shuffled_questions_are_refused(save):
    text = (
        "Username,Question 1,Answer 1,Possible Points 1,Auto Score 1,Manual Score 1\n"
        "a,2+2,1,2,0,\nb,2+2,4,2,0,2\nc,2+2,4,2,,Needs Grading\n"
    )
    assert marks(save(text), **USER) == [("a", "Auto Score 1", False), ("b", "Auto Score 1", True)]
    with pytest.raises(InputError, match="'Question 1' differs between students"):
        read(save(text.replace("b,2+2", "b,3+1")), **USER)


def test_blackboards_results_by_question_have_manual_scores_too(save):
    path = save(
        "Username,Question,Possible Points,Auto Score,Manual Score\na,2+2,4,1,\na,2+3,2,0,2\n"
    )
    for column in ([], ["correct=Auto Score"]):
        assert marks(path, pass_mark=1, column=column) == [("a", "2+2", False), ("a", "2+3", True)]


def test_google_forms_is_read_by_its_scores(save):
    path = save(
        "Timestamp,Username,Total score,Age,Age [Score],The total?,The total? [Score]\n"
        "2026/05/04 8:00:00 AM GMT+2,a,0.00 / 2,9,-- / 0,1,0.00 / 2\n"
        "2026/05/04 8:01:00 AM GMT+2,b,0.00 / 2,9,-- / 0,1,-- / 2\n"
    )
    [answer] = read(path, **USER)
    assert (answer.item, answer.correct, answer.timestamp.hour) == ("The total? [Score]", False, 6)


@pytest.mark.parametrize(
    "text",
    [
        "Username,Grade/2.00,Response 1,Response 2\na,1.00,1,1\n",
        "Timestamp,Username,Score,Half of 2,Half of 4\n2026-05-04,a,1 / 2,1,1\n",
    ],
)
def test_a_report_of_typed_responses_has_only_totals(save, text):
    with pytest.raises(InputError, match="no mark for each question"):
        read(save(text), pass_mark=1, **USER)
    sheet = read_posttest(save(text), settings=ReadSettings(**USER))
    assert (sheet.items, sheet.results["a"].total) == ((), 1)


def test_moodle_has_free_numbers_penalties_and_a_row_of_averages(save):
    path = save(
        MOODLE.format("3.00", "Q. 1b /1.00,Q. Bonus /1.00,Q. 2.1 /1.00")
        + "Ng,n,0.75,'-0.25,1.00,'-\nOverall average,NA,0.75,-0.25,1.00,NA\n"
    )
    assert marks(path) == [("n", "Q. 1b", False), ("n", "Q. Bonus", True)]
    assert read_posttest(path).results["n"].shares == (0, 1)


def test_moodle_is_known_in_other_languages(save):
    path = save(
        "Nachname;Kennung;Bewertung/4,00;F 1 /2,00;F 2 /2,00\n"
        "Ng;n;1,50;2,00;-0,50\nGesamtdurchschnitt;;1,50;2,00;-0,50\n"
    )
    assert marks(path, id_column="Kennung") == [("n", "F 1", True), ("n", "F 2", False)]


def test_a_sheet_that_only_looks_like_moodles_has_no_extra_credit(save):
    with pytest.raises(InputError, match="a mark of 99, outside 0 to 5"):
        read(save("student_id,Q. 1 /5,Q. 2 /5\ns,99,5\n"))
    assert read(save("id,group,Grade/2.00,a1 /1.00,a2 /1.00\ns,7a,1,1,0\n"))[0].group == "7a"


def test_canvas_keeps_its_points_in_any_language_and_through_pandas(save):
    book = save("Student,ID,SIS Login ID,Unit total (7)\nPuntos posibles,,,10\nNg,5,ng,1\n")
    assert marks(book, pass_mark=1) == [("5", "Unit total #7", False)]
    quiz = save("id,submitted,1: A,1.0,2: B,1.0.1,n correct,n incorrect\n5,,x,1,y,0,1,1\n")
    assert marks(quiz) == [("5", "1", True), ("5", "2", False)]


def test_marks_and_their_total_may_be_rounded_apart(save):
    header = ",".join(f"F. {n} /0.67" for n in range(6))
    sheet = read_posttest(save(f"id,Total,{header}\na,4.00{',0.67' * 6}\nb,3.33{',0.67' * 5},\n"))
    assert [one.total for one in sheet.results.values()] == [4.02, 3.33]


@pytest.mark.parametrize(("names", "worth"), [("Student", "0.00"), ("LastName,FirstName", "")])
def test_canvas_has_extra_credit_and_assignments_worth_nothing(save, names, worth):
    gap = "," * names.count(",")
    path = save(CANVAS.format(names, gap, worth) + f"Ng{gap},5,ng,4.50,1.00,100\n")
    assert marks(path) == [("5", "Quiz #7", True)]
    assert "Worth 0 marks, and so set aside: Poll #8" in summary(path)


def test_brightspace_counts_a_question_once_for_each_attempt(save):
    text = (
        "Username,Attempt #,Attempt End,Q #,Answer Match,Score,Out Of\n"
        "a,1,5/14/2026 8:00,1,Checked,1,3\na,1,5/14/2026 8:00,1,UnChecked,1,3\n"
        "a,2,5/14/2026 9:00,1,Checked,3,3\n"
    )
    for options in ({}, USER):
        answers = read(save(text), pass_mark=1, **options)
        assert [(one.attempt, one.correct) for one in answers] == [(1, False), (2, True)]
    with pytest.raises(InputError, match="row 2: the rows of this question differ"):
        read(save(text.replace("UnChecked,1", "UnChecked,0")))
