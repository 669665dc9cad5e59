import gzip
import re
import unicodedata
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.errors import InputError
from tests.formats.samples import json_lines, read, summary

CLEAN = """student_id,item,skills,correct,timestamp,values.seconds
007,p1,Größe,1,2026-01-13 09:30:00,1.5
7,p2,slope~~area,0,2026-01-14 14:31:00,1200.25
7,p3,,1,2026-01-15 09:32:00,
"""
COLUMNS = CLEAN.partition("\n")[0].split(",")
ROWS = [
    ["007", "p1", "Größe", True, datetime(2026, 1, 13, 9, 30), 1.5],
    ["7", "p2", "slope~~area", False, datetime(2026, 1, 14, 14, 31), 1200.25],
    ["7", "p3", None, True, datetime(2026, 1, 15, 9, 32), None],
]
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace("1.5", "1,5").replace("1200.25", "1.200,25"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace(",".join(COLUMNS), ",".join(COLUMNS).upper()),
    "header words": CLEAN.replace("student_id", "Student ID"),
    "stray spaces": CLEAN.replace(",", " , "),
    "title rows": "Class 4; spring, 2026\nItem,all\n\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n7", "\n\n,,,,,\n  \n7"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "joined exports": CLEAN.replace("\n7,p3", f"\n\ufeff{','.join(COLUMNS)}\n7,p3"),
    "row of totals": CLEAN + "Total,,,2,,1201.75\n",
    "TRUE": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",FALSE,"),
    "correct": CLEAN.replace(",1,", ",correct,").replace(",0,", ",Incorrect,"),
    "1.0": CLEAN.replace(",1,", ",1.0,").replace(",0,", ",0.0,"),
    "day first": re.sub(r"2026-01-(\d\d)", r"\1/01/2026", CLEAN),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "missing number": CLEAN.replace("00,\n", "00,#N/A\n"),
    "pandas list": CLEAN.replace("slope~~area", "\"['slope', 'area']\""),
    "gzip": gzip.compress(CLEAN.encode()),
}


def test_a_clean_table_gives_this_event_and_id_in_every_release(save):
    assert canonical_json(read(save(CLEAN))[1]).decode() == (
        '{"type":"response","event_id":"2fb36fd7b22c9d64-1","student_id":"7",'
        '"timestamp":"2026-01-14T14:31:00Z","item":"p2","skills":["slope","area"],'
        '"correct":false,"values":{"seconds":1200.25}}'
    )


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(save, way):
    assert read(save(SAVED[way])) == read(save(CLEAN))


def test_a_workbook_reads_as_the_csv_does(save, workbook):
    book = workbook(Notes=[["Nothing here"]], Log=[["Class 4"], [], COLUMNS, *ROWS])
    assert read(book) == read(save(CLEAN))


def test_parquet_frames_and_flat_json_read_as_the_csv_does(save, tmp_path):
    frame = pl.DataFrame(ROWS, schema=COLUMNS, orient="row")
    frame.write_parquet(tmp_path / "log.parquet")
    frame.write_ndjson(tmp_path / "log.jsonl")
    nested = frame.select(
        pl.exclude("skills", "values.seconds"),
        pl.col("skills").str.split("~~"),
        values=pl.struct(seconds="values.seconds"),
    )
    sources = [tmp_path / "log.parquet", tmp_path / "log.jsonl", frame, frame.lazy(), nested]
    for source in [*sources, pd.DataFrame(ROWS, columns=COLUMNS).set_index("student_id")]:
        assert read(source) == read(save(CLEAN))


def test_the_callers_frame_is_left_unchanged():
    frame = pd.DataFrame(ROWS[::-1], columns=[name.upper() for name in COLUMNS])
    before = frame.copy(deep=True)
    assert len(read(frame)) == 3
    pd.testing.assert_frame_equal(frame, before)


def test_sheets_that_all_fit_are_chosen_by_name(workbook):
    book = workbook(A=[COLUMNS, ROWS[0]], B=[COLUMNS, *ROWS])
    with pytest.raises(InputError, match="the sheets A, B all fit; name one"):
        read(book)
    assert len(read(f"{book}#B")) == 3


def test_other_encodings_need_the_option(save):
    for encoding in ("cp1252", "utf-16"):
        path = save(CLEAN.encode(encoding))
        with pytest.raises(
            InputError, match=r"line \d: the text is not utf-8; give its --encoding"
        ):
            read(path)
        assert read(path, encoding=encoding) == read(save(CLEAN))


def test_skills_and_ids_are_kept_exactly_and_distinct(save):
    students = ["007", "7", "7.0", "23000213512143301", "23000213512143302", "NA"]
    skills = ["Plot (pi)", "x^2", "a,b", "NA", "[0,1]", "null"]
    rows = "".join(f'{who},"{what}",1\n' for who, what in zip(students, skills, strict=True))
    events = read(save("student_id,skills,correct\n" + rows))
    assert [event.student_id for event in events] == students
    assert [event.skills for event in events] == [(skill,) for skill in skills]


def test_long_whole_numbers_in_a_frame_stay_exact():
    ids = [23000213512143301, 23000213512143302]
    for library in (pd, pl):
        frame = library.DataFrame({"student_id": ids, "item": [1.0, 2.0], "correct": [0.0, 1.0]})
        events = read(frame)
        assert [(int(event.student_id), event.item) for event in events] == [
            (ids[0], "1"),
            (ids[1], "2"),
        ]


def test_ids_that_were_rounded_as_numbers_are_refused(save, workbook):
    header = ["student_id", "item", "correct"]
    book = workbook(Log=[header, [23000213512143301, "p1", 1]])
    for path in (book, save("student_id,item,correct\n2.30002E+16,p1,1\n")):
        with pytest.raises(InputError, match=r"row 2: the id .* was rounded"):
            read(path)


def test_an_answer_with_no_skill_is_kept_without_one():
    frame = pd.DataFrame({"student_id": ["s"], "item": ["p"], "skills": [float("nan")]})
    [answer] = read(frame.assign(correct=1))
    assert (answer.item, answer.skills) == ("p", ())


def test_partial_credit_is_never_guessed_at(save):
    path = save("student_id,item,correct\ns,p,1\ns,q,0.7999999999999999\ns,r,0.5\ns,t,90%\n")
    with pytest.raises(InputError, match=r"row 3: a score of 0\.8 .* --pass-mark"):
        read(path)
    assert [event.correct for event in read(path, pass_mark=0.8)] == [True, True, False, True]


def test_a_pass_mark_on_another_scale_than_the_scores_is_refused(save):
    percentages = save("student_id,item,correct\ns,p,40\ns,q,80\n")
    assert [event.correct for event in read(percentages, pass_mark=50)] == [False, True]
    with pytest.raises(InputError, match="--pass-mark in marks"):
        read(percentages, pass_mark=0.5)
    with pytest.raises(InputError, match="--pass-mark must be at most 1"):
        read(save("student_id,item,correct\ns,p,0.4\ns,q,1\n"), pass_mark=50)


def test_a_hint_and_then_a_right_answer_are_one_wrong_first_attempt(save):
    events = read(save("student_id,item,correct\ns,p,hint\nt,p,1\ns,p,0\ns,p,1\ns,p,1\n"))
    assert [(event.correct, event.attempt) for event in events] == [
        (False, 1),
        (True, 1),
        (False, 2),
        (True, 3),
        (True, 1),
    ]


def test_the_rest_of_a_table_settles_its_decimal_mark(save):
    def seconds(*cells, **options):
        rows = "".join(f"s;look;{cell}\n" for cell in cells)
        events = read(save("student_id;action;values.n\n" + rows), **options)
        return [event.values["n"] for event in events]

    assert seconds("1.234", "0,5") == [1234, 0.5]
    assert seconds("1,234", "0,5") == [1.234, 0.5]
    assert seconds("1,234", "0.5") == [1234, 0.5]
    assert seconds("1.234") == [1.234]
    assert seconds("1,234", decimal="comma") == [1.234]
    with pytest.raises(InputError, match=r"row 2: '1,234' may be 1234 or 1\.234; give --decimal"):
        seconds("1,234")


def test_the_type_follows_from_the_cells_that_are_filled(save):
    path = save(
        "student_id,item,skills,correct,action,target,values.cohort\n"
        "s,p1,slope,1,,,\ns,,,,read,book,\ns,,slope,,,,\ns,p2,slope,,,,\ns,,,,,,lab\n"
    )
    assert [event.type for event in read(path)] == ["profile", "response", "action", "resume"]
    assert "Set aside: rows with no answer and no action (1)" in summary(path)


def test_a_missing_answer_is_neither_wrong_nor_a_resume(save):
    assert read(save("student_id,skills,correct\ns,slope,\ns,slope,NA\n")) == []


def test_any_columns_can_be_mapped(save):
    row = {"user": 7, "Question": "p1", "ok": True, "secs": 4, "type": "quiz", "at": 1767225600}
    mapping = ["student_id=user", "item=question", "correct=ok", "values.time=secs", "type="]
    text = ",".join(row) + "\n" + ",".join(map(str, row.values()))
    for path in (save(text), save(json_lines(row))):
        [answer] = read(path, column=[*mapping, "timestamp=at"])
        assert (answer.student_id, answer.item, answer.values) == ("7", "p1", {"time": 4})
        assert answer.timestamp == datetime(2026, 1, 1, tzinfo=UTC)


def test_a_mapping_may_fit_only_some_of_the_tables(save):
    answers, actions = save("user,item,ok\ns,p,1\n"), save("user,action\ns,read\n")
    assert len(read(answers, actions, column=["student_id=user", "correct=ok"])) == 2


def test_a_mapped_column_that_does_not_exist_lists_the_columns(save):
    with pytest.raises(InputError, match=f"no column 'user'; the columns are {', '.join(COLUMNS)}"):
        read(save(CLEAN), column=["student_id=user"])


def test_the_summary_names_the_columns_that_were_not_used(save):
    path = save("student_id,item,topic,correct\ns,p,slope,1\n")
    assert summary(path) == (
        f"Read 1 answer (1 right, 1 with no skill) of 1 student from {path}. "
        "Set aside: nothing. Columns not used (see --column): topic."
    )


def test_the_summary_names_values_that_mix_text_with_numbers(save):
    path = save("student_id,action,values.n,values.mood\ns,a,3,calm\ns,a,about 4,calm\n")
    assert "Values with text among their numbers: n." in summary(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("user,item,correct\ns,p,1\n", "--column student_id=COLUMN"),
        ("student_id,item,score\ns,p,1\n", "--column correct=COLUMN"),
        ("student_id,question,correct\ns,p,1\n", "--column item=COLUMN"),
        ("student_id,item,correct,correct\ns,p,1,0\n", "more than one column is named 'correct'"),
        ("student_id,item,correct\ns,p,1\n\n,p,1\n", "row 4: student_id is empty"),
        ("student_id,item,correct\ns,p,maybe\n", "row 2: correct: 'maybe'"),
        ("student_id,item,correct\ns,a,b,1\n", "row 2: it has 4 cells and the header has 3"),
        ('student_id,item,correct\ns,"p,1\ns,q,1\n', "row 2: a quoted cell is not closed"),
        ("student_id,item,correct,attempt\ns,p,1,0\n", "row 2: attempt: "),
        ("student_id,item,correct,type\ns,p,1,quiz\n", "row 2: .* --column type="),
        ("student_id,action,values.n\ns,a,inf\n", "row 2: 'inf' is not a finite number"),
        ("student_id,action,values.n\ns,a,1e99\n", "row 2: values.n: must be a finite number"),
        (gzip.compress(CLEAN.encode())[:-20], "the gzip file is damaged"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (b"PAR1 and no more", "not a Parquet file"),
    ],
)
def test_bad_input_names_the_file_the_row_and_the_cause(save, content, cause):
    with pytest.raises(InputError, match=f"bad.csv.*{cause}"):
        read(save(content, "bad.csv"))
