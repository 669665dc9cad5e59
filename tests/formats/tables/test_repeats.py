"""One answer on several rows counts once."""

import pytest

from learnstream.schemas.errors import InputError
from tests.formats.samples import read, summary

TIMED = "student_id,item,skills,correct,timestamp\n"
NINE, TEN = "2026-03-02 09:00", "2026-03-02 10:00"


def answers(path, **options):
    return [(one.item, "".join(one.skills), one.correct) for one in read(path, **options)]


def test_a_row_saved_again_is_one_answer_wherever_it_stands(save):
    path = save(
        f"{TIMED}s,p,a,1,{NINE}\ns,q,a,0,{TEN}\ns,p,a,1,{NINE}\nt,p,a,1,{NINE}\ns,p,a,1,{NINE}\n"
    )
    assert answers(path) == [("p", "a", True), ("p", "a", True), ("q", "a", False)]
    assert "Set aside: rows that repeat an answer (2)" in summary(path)


def test_a_row_saved_again_under_a_new_id_is_one_answer(save):
    [answer] = read(save(f"event_id,{TIMED}1,s,p,a,1,{NINE}\n2,s,p,a,1,{NINE}\n"))
    assert answer.event_id == "1"


def test_another_mark_attempt_or_value_is_another_answer(save):
    rows = [
        f"s,p,a,1,{NINE},1,5\n",
        f"s,p,a,0,{NINE},1,5\n",
        f"s,p,a,1,{NINE},2,5\n",
        f"s,p,a,1,{NINE},1,9\n",
    ]
    assert len(read(save(TIMED.replace("\n", ",attempt,values.seconds\n") + "".join(rows)))) == 4


def test_a_row_for_each_skill_is_one_answer_also_in_a_table_sorted_by_skill(save):
    path = save(f"{TIMED}s,p,a,1,{NINE}\ns,q,a,0,{TEN}\ns,p,b,1,{NINE}\ns,q,c,0,{TEN}\n")
    assert answers(path) == [("p", "ab", True), ("q", "ac", False)]
    assert "rows that only add a skill to an answer (2)" in summary(path)


def test_a_merged_answer_keeps_the_id_of_one_of_its_rows_in_any_order(save):
    rows = [f"s,p,a,1,{NINE}\n", f"s,p,b,1,{NINE}\n"]
    alone = [read(save(TIMED + row))[0].event_id for row in rows]
    merged = {read(save(TIMED + "".join(rows[::step])))[0].event_id for step in (1, -1)}
    assert merged == {min(alone)}


def test_without_times_the_rows_of_an_answer_follow_one_another(save):
    rows = "s,p,a,1\nt,p,a,1\ns,p,b,1\ns,p,a,1\ns,p,b,1\ns,q,a,0\ns,p,c,1\n"
    assert [one[:2] for one in answers(save("student_id,item,skills,correct\n" + rows))] == [
        ("p", "ab"),
        ("p", "a"),
        ("p", "ab"),
        ("q", "a"),
        ("p", "c"),
    ]


def test_an_item_may_come_back_on_one_day_where_times_are_only_days(save):
    rows = "".join(f"s,{item},a,1,2026-03-02\n" for item in "ppqp")
    assert [one[0] for one in answers(save(TIMED + rows))] == ["p", "q", "p"]


def test_too_many_skills_over_several_rows_name_the_first(save):
    with pytest.raises(InputError, match="row 2: skills: "):
        read(save(TIMED + "".join(f"s,p,k{n},1,{NINE}\n" for n in range(65))))


def test_retries_are_numbered_on_request(save):
    path = save(f"{TIMED}s,p,a,0,{NINE}:00\ns,p,a,1,{NINE}:20\ns,p,a,1,{TEN}:00\n")
    assert [one.attempt for one in read(path)] == [1, 1, 1]
    numbered = read(path, number_attempts=True)
    assert [one.attempt for one in numbered] == [1, 2, 1]
    assert [one.event_id for one in numbered] == [one.event_id for one in read(path)]


@pytest.mark.parametrize("time", ["", "2026-03-02"])
def test_without_a_shared_moment_rows_with_different_ids_are_different_answers(save, time):
    rows = zip("11234", "abcac", strict=True)
    path = save(f"event_id,{TIMED}" + "".join(f"{n},s,p,{skill},1,{time}\n" for n, skill in rows))
    assert [one[1] for one in answers(path)] == ["ab", "c", "a", "c"]


def test_a_stated_first_attempt_stands_below_a_later_hint(save):
    path = save(f"attempt,{TIMED}2,s,p,a,hint,{NINE}\n1,s,p,a,0,{NINE}\n")
    assert [one.attempt for one in read(path)] == [2, 1]
