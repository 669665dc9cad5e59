import pytest

from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import CONFLICT
from learnstream.formats.read import read_events
from learnstream.hosts.memory import MemoryHost
from learnstream.schemas.errors import InputError
from tests.formats.samples import json_lines, native, read, summary

TIMED = "student_id,item,correct,timestamp\n"
UNTIMED = "student_id,item,correct\n"


def at(minute):
    return f"2026-01-31T09:{minute:02}:00Z"


def timed(*rows):
    return TIMED + "".join(f"s,{item},1,{at(minute) if minute else ''}\n" for item, minute in rows)


def items(events):
    return "".join(event.item for event in events)


def ids(events):
    return [event.event_id for event in events]


def test_rows_apply_in_time_order_and_equal_times_keep_file_order(save):
    rows = [("z", 2), ("y", 2), ("a", 1), ("x", 2), ("b", 1)]
    assert items(read(save(timed(*rows)))) == "abzyx"


def test_a_row_with_no_time_follows_its_students_previous_row(save):
    assert items(read(save(timed(("c", 5), ("d", None), ("a", 1), ("e", 9))))) == "acde"


def test_an_order_column_sorts_as_numbers(save):
    path = save("student_id,item,correct,log_id\ns,c,1,100\ns,a,1,9\ns,b,1,10\n")
    assert items(read(path, column=["order=log_id"])) == "abc"


def test_native_lines_keep_their_order(save):
    lines = json_lines(
        native("e1", item="a", timestamp=at(9)),
        native("e2", item="b", timestamp=at(1), student_id="other"),
        native("e3", item="c", timestamp=at(2)),
    )
    assert items(read(save(lines))) == "abc"


def test_several_files_merge_by_time_and_otherwise_follow_one_another(save):
    late = json_lines(native("e1", item="b", timestamp=at(2), student_id="s"))
    late += json_lines(native("e2", item="c", timestamp=at(1), student_id="s"))
    files = save(timed(("a", 1), ("d", 3))), save(late), save(UNTIMED + "s,e,1\ns,f,1\n")
    assert items(read(*files)) == "abcdef"


def test_equal_rows_stay_separate_answers_unless_they_name_one_item_at_one_moment(save):
    no_item = f"student_id,skills,correct,timestamp\ns,k,1,{at(1)}\ns,k,1,{at(1)}\n"
    for text in (no_item, UNTIMED + "s,a,1\ns,a,1\n"):
        assert len(set(ids(read(save(text))))) == 2


def test_a_file_read_twice_repeats_its_ids(save):
    for path in (save(timed(("a", 1), ("a", 1))), save(UNTIMED + "s,a,1\ns,a,1\n")):
        assert sorted(ids(read(path, path))) == sorted(ids(read(path)) * 2)


def test_a_grown_export_adds_only_its_new_rows(save):
    def actions(*rows):
        return read(save(timed(*rows).replace("item,correct", "action,values.n")))

    first = actions(("a", 1), ("b", 2), ("b", 2))
    grown = actions(("c", 3), ("b", 2), ("b", 2), ("b", 2), ("a", 1))
    assert set(ids(first)) < set(ids(grown))
    assert len(set(ids(grown))) == 5


def test_two_untimed_tables_that_begin_alike_share_no_id(save):
    monday, tuesday = save(UNTIMED + "s,a,1\ns,b,1\n"), save(UNTIMED + "s,a,1\ns,b,0\n")
    assert len(set(ids(read(monday, tuesday)))) == 4


def test_untimed_ids_are_the_same_in_every_release_and_spelling(save):
    plain, dressed = UNTIMED + "s,a,1\n", "Title\n\nCORRECT;Item;Student ID\n\nTRUE;a;s\n"
    assert ids(read(save(plain))) == ids(read(save(dressed))) == ["3d56dcea3dc1389a-1"]


def test_a_new_class_or_skill_table_does_not_make_old_rows_new(save):
    before = read(save(timed(("a", 1))))
    regrouped = save(f"group,{TIMED}5b,s,a,1,{at(1)}\n")
    after = read(regrouped, item_skills=save("item,skills\na,slope\n"))
    assert (ids(after), after[0].skills) == (ids(before), ("slope",))


def test_one_id_with_two_contents_is_reported_and_both_are_passed_on(save):
    path = save("event_id,student_id,item,correct\ne1,s,a,1\ne1,s,a,1\ne1,t,a,0\ne1,s,a,0\n")
    assert "Conflict: 1 event reused an id with other content, first 'e1' of 's'" in summary(path)
    assert [outcome for _, outcome in MemoryHost(Engine()).run(read(path))][2] == CONFLICT


def test_the_course_option_leaves_a_named_course_alone(save):
    table = save("student_id,item,correct,course\ns,a,1,\ns,a,1,algebra\n")
    lines = save(json_lines(native("e1"), native("e2", course="algebra")))
    for path in (table, lines):
        assert [event.course for event in read(path, course="maths")] == ["maths", "algebra"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"type":"response","student_id":"s","correct":true}', "event_id: Field required"),
        ('{"type":"response","event_id":"e2","stud', "invalid JSON"),
        (json_lines(native("e2", skill="slope")), "skill: Extra inputs"),
        ("7", "an event must be a JSON object"),
        ("[" * 5000, "invalid JSON"),
    ],
    ids=["no id", "cut short", "misspelt", "number", "deep"],
)
def test_a_bad_native_line_is_named(save, line, cause):
    with pytest.raises(InputError, match=f"log.jsonl, line 3: {cause}"):
        read(save(json_lines(native()) + "\n" + line, "log.jsonl"))


def test_a_bad_first_line_is_not_taken_for_a_header(save):
    with pytest.raises(InputError, match=r"log\.jsonl, from line 1: invalid JSON"):
        read(save("exported on Monday\n" + json_lines(native()), "log.jsonl"))


def test_an_export_gives_its_marks_beside_its_events_and_corrections(save):
    mark = {"type": "mark", "student": "ab" * 16, "generation": 2, "erased_at": None}
    rename = {"type": "rename", "event_id": "c", "student_id": "s1", "skill": "a", "to": "b"}
    export = read_events(save(json_lines(mark, native(attempt=None), rename)))
    assert [one.generation for one in export.marks] == [2]
    assert [getattr(one, "attempt", 0) for one in export.structs()] == [None, 0]
    assert export.may_need_correction
    assert read(save(json_lines(mark))) == []


def test_each_event_knows_its_row(save):
    assert read_events(save(timed(("b", 2), ("a", 1)))).row_numbers().tolist() == [3, 2]


def test_undated_rows_keep_their_ids_in_a_table_that_runs_newest_first(save):
    def undated(*rows):
        return {one.item: one.event_id for one in read(save(timed(*rows))) if not one.timestamp}

    blank, dated = [("x", None), ("y", None)], [("a", minute) for minute in range(30, 0, -1)]
    assert undated(*dated, *blank) == undated(*blank)
