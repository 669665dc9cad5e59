"""ASSISTments' later sets, today's Open Game Data, sequence files and grade sheets."""

import pytest

from learnstream.formats.sheets.posttest import read_posttest
from learnstream.schemas.errors import InputError
from tests.formats.samples import read, summary

MOODLE = """Last name,First name,ID number,Email address,Status,Started,Completed,Duration,\
Grade/5.00,Q. 1 /2.00,Q. 2 /3.00
Ng,Ada,,ada@school.test,Finished,9 May 2026  9:00 AM,9 May 2026  9:20 AM,20 mins,5.00,2.00,3.00
Ng,Ada,,ada@school.test,Finished,8 May 2026  9:00 AM,8 May 2026  9:20 AM,20 mins,2.00,2.00,0.00
Li,Bo,,bo@school.test,Finished,8 May 2026  9:00 AM,8 May 2026  9:25 AM,25 mins,Not yet graded,\
0.00,Requires grading
Oz,Cy,,cy@school.test,In progress,8 May 2026  9:00 AM,-,-,-,-,-
Overall average,,,,,,,,3.50,1.33,1.50
"""
CANVAS = """name,id,sis_id,section,section_id,submitted,attempt,70: Read this.,0.0,\
71: Half of 8?,2.0,"72: Is 9, or 7, prime?",2.0,n correct,n incorrect,score
Bo Li,12,,B,3,2026-05-08 09:25:00 UTC,2,,0,4,2.0,7,2.0,2,0,4.0
Ada Ng,11,,B,3,2026-05-08 09:20:00 UTC,1,,0,4,2.0,9,0.0,1,1,2.0
Bo Li,12,,B,3,2026-05-08 09:10:00 UTC,1,,0,3,0.0,9,0.0,0,2,0.0
"""


def answers(path, *fields, **options):
    return [tuple(getattr(one, name) for name in fields) for one in read(path, **options)]


def test_assistments_skills_are_named_by_any_row_or_else_by_their_id(save):
    rows = ["1,21_22,Mean", '2,"21,22","Mean,Mode"', "3,23.0,", '4,24,"Add, then halve"', "5,22,"]
    text = "order_id,skill_id,skill_name,user_id,correct,problem_id\n"
    path = save(text + "".join(f"{row},7,1,{row[0]}\n" for row in rows))
    assert [one.skills for one in read(path)] == [
        ("Mean", "Mode"),
        ("Mean", "Mode"),
        ("23",),
        ("Add, then halve",),
        ("Mode",),
    ]


def test_assistments_scaffolding_is_no_first_attempt(save):
    path = save("order_id,user_id,problem_id,original,correct,skill_id\n1,7,5,1,0,3\n2,7,6,0,1,3\n")
    assert answers(path, "attempt") == [(1,), (2,)]
    assert "Scaffolding rows" in summary(path)


def test_the_assistments_sets_of_2012_2015_and_2017(save):
    in_2012 = save(
        "problem_log_id,skill,problem_id,user_id,start_time,original,correct,type,skill_id\n"
        "90,,5,7,2012-10-01 09:00:00,1,1.0,MasterySection,33\n"
    )
    assert answers(in_2012, "event_id", "item", "skills") == [("90", "5", ("33",))]
    in_2015 = save("user_id,log_id,sequence_id,correct\n7,91,600,1\n7,90,600,0\n")
    assert answers(in_2015, "skills", "correct") == [(("600",), False), (("600",), True)]
    in_2017 = save(
        "studentId,action_num,skill,problemId,startTime,correct,original\n"
        "7,1,mean,5,1111111111,0,1\n7,2,mean,5,1111111119,1,1\n7,3,mean,6,1111111130,1,1\n"
    )
    assert answers(in_2017, "item", "attempt") == [("5", 1), ("5", 2), ("6", 1)]
    assert read(in_2017)[0].timestamp.year == 2005


def test_datashop_may_repeat_a_level_and_names_a_class_after_its_school(save):
    path = save(
        "Anon Student Id|Level (Unit)|Level (Unit)|Problem Name|Outcome|School|Class\n"
        "s|1|a|P|INCORRECT|East|7a\ns|1|b|P|CORRECT|East|7a\nt|1|a|P|CORRECT|West|7a\n".replace(
            "|", "\t"
        )
    )
    assert answers(path, "attempt", "group") == [(1, "East|7a"), (1, "East|7a"), (1, "West|7a")]
    assert read(path, column=["school="])[0].group == "7a"


def test_open_game_data_holds_python_literals_and_its_index_breaks_ties(save):
    data = "{'moves': 4, 'won': True, 'x': nan, 'at': datetime.date(2026, 1, 1), 'fqid': \"it's\"}"
    header = "session_id\ttimestamp\tevent_name\tevent_data\tgame_state\tindex\n"
    at = "1\t2026-03-01 10:00:00"
    rows = f"{at}\tend\t{data}\tNone\t10\n{at}\tgo\t{{}}\t{{}}\t9\n"
    assert answers(save(header + rows), "action", "target", "values") == [
        ("go", None, {}),
        ("end", "it's", {"moves": 4, "won": 1}),
    ]
    with pytest.raises(InputError, match="row 2: event_data: invalid JSON"):
        read(save(header + rows.replace(data, "{'moves': 4")))


def test_pykt_rows_lose_their_padding_windows_and_repeats(save):
    path = save(
        "fold,uid,questions,concepts,responses,selectmasks,is_repeat\n"
        '0,4,"10,11,11","1,2,3","1,0,0","1,1,1","0,0,1"\n'
        '0,4,"11,11,11","2,3,4","0,0,0","-1,-1,1","0,1,1"\n'
        '0,5,"12,-1,-1","1_2,-1,-1","1,-1,-1","1,-1,-1","0,-1,-1"\n'
    )
    assert answers(path, "student_id", "item", "skills", "correct") == [
        ("4", "10", ("1",), True),
        ("4", "11", ("2", "3", "4"), False),
        ("5", "12", ("1", "2"), True),
    ]
    with pytest.raises(InputError, match="row 2: its lists differ in length"):
        read(save('uid,concepts,responses\n4,"1,2",1\n'))


def test_sequences_of_three_lines_keep_the_students_of_two_files_apart(save):
    files = [save("2\n8,8,\n0,1,\n\n1\n9\n1\n", name) for name in ("train.csv", "test.csv")]
    assert [(one.student_id, one.skills, one.correct) for one in read(*files)][1:4] == [
        ("train-1", ("8",), True),
        ("train-2", ("9",), True),
        ("test-1", ("8",), False),
    ]
    for rest in ("3\n8,8\n0,1\n", "2\n8,8\n"):
        with pytest.raises(InputError, match="row 4: the lines below"):
            read(save("1\n9\n1\n" + rest))


def test_sequences_of_six_lines_name_their_students(save):
    path = save("ada,2\n10,11\n1_2,3\n0,1\n1769869800000,1769869860000\nNA\n")
    assert answers(path, "student_id", "item", "skills") == [
        ("ada", "10", ("1", "2")),
        ("ada", "11", ("3",)),
    ]
    assert read(path)[1].timestamp.minute == 31


def test_moodle_grades_are_a_post_test_of_first_sittings(save):
    sheet = read_posttest(save(MOODLE))
    assert (sheet.items, sheet.maximum_marks) == (("Q. 1", "Q. 2"), (2, 3))
    assert {student: one.shares for student, one in sheet.results.items()} == {
        "ada@school.test": (1, 0),
        "bo@school.test": (0, None),
    }


def test_moodle_grades_are_a_log_in_which_a_second_sitting_is_a_retry(save):
    assert answers(save(MOODLE), "item", "correct", "attempt") == [
        ("Q. 1", True, 1),
        ("Q. 2", False, 1),
        ("Q. 1", False, 1),
        ("Q. 1", True, 2),
        ("Q. 2", True, 2),
    ]


def test_canvas_analysis_is_read_by_its_points_and_not_by_its_answers(save):
    sheet = read_posttest(save(CANVAS))
    assert sheet.items == ("71", "72")
    assert {student: one.total for student, one in sheet.results.items()} == {"11": 2, "12": 0}
    assert answers(save(CANVAS), "student_id", "item", "correct", "attempt")[1:5] == [
        ("12", "72", False, 1),
        ("11", "71", True, 1),
        ("11", "72", False, 1),
        ("12", "71", True, 2),
    ]


def test_the_id_in_a_canvas_gradebooks_heading_is_not_its_maximum(save):
    sheet = read_posttest(
        save(
            "Student,ID,SIS User ID,SIS Login ID,Section,Final test (8812),Current Score\n"
            ",,,,,Manual Posting,\n    Points Possible,,,,,20.00,(read only)\n"
            '"Ng, Ada",11,,ada,B,15.00,75.00\n'
        )
    )
    assert (sheet.maximum_marks, sheet.results["11"].shares) == ((20,), (0.75,))


def test_numbered_questions_are_a_log_and_other_columns_need_the_option(save):
    numbered = save("Student ID,Name,group,q1,q2 (4),Total\ns,Ada,7a,1,0,1\nt,Bo,7a,,4,4\n")
    assert sorted(answers(numbered, "student_id", "item", "correct", "group")) == [
        ("s", "q1", True, "7a"),
        ("s", "q2", False, "7a"),
        ("t", "q2", True, "7a"),
    ]
    named = save("pupil,halves,thirds,used_hint\ns,1,0,1\n")
    with pytest.raises(InputError, match="--question-columns"):
        read(named, column=["student_id=pupil"])
    options = {"column": ["student_id=pupil"], "question_columns": ["halves,thirds"]}
    assert answers(named, "item", "correct", **options) == [("halves", True), ("thirds", False)]


def test_two_sheets_with_one_heading_get_a_note(save):
    quizzes = [save(f"student_id,q1,q{n}\ns,1,0\n") for n in (2, 3)]
    assert "Several sheets have the question 'q1'" in summary(*quizzes)
