"""A course is checked whole, and kept as small changes."""

import random

import msgspec
import pytest

import learnstream
from learnstream.schemas.errors import InputError
from learnstream.schemas.limits import MAX_ITEMS
from learnstream.schemas.marks import MARK_ADAPTER
from learnstream.tutoring import editing
from learnstream.tutoring.contents import COMMON, NO_CONTENTS, Change, CourseItem
from learnstream.tutoring.editing import Flags, carried, course_marks, edit, read_course
from tests.support.courses import flags_with, items
from tests.web.gateways import answer, answers


def edited(contents, course="maths", **document):
    return contents.after(edit(contents, course, read_course(document))[0])


def requires(*pairs):
    return [dict(zip(("skill", "requires"), pair.split(), strict=True)) for pair in pairs]


def held(contents):
    return {name: (one.parts, one.skills, one.flags) for name, one in contents.courses.items()}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"prerequisites": requires("a b", "b a")}, "a cycle: '.' requires"),
        ({"prerequisites": requires("a a")}, "a cycle"),
        ({"prerequisites": requires("b aa")}, "name 'aa', which no item has"),
        ({"items": items(q2="b")}, "name 'a', which no item has"),
        (
            {"items": [{"item": "q1", "skills": ["a"], "retired": True}, *items(q2="b")]},
            "'a' could never be mastered",
        ),
        ({"items": items(q1="a", q2="b") * 2}, "'q1', 'q2' listed twice"),
        ({"items": [{"item": "q1", "difficulty": 2}]}, r"items\.0\.difficulty"),
        ({"item": []}, "item: Extra inputs"),
        ({"items": items(q1="a") * (MAX_ITEMS + 1)}, "100,001 items; the limit"),
    ],
)
def test_a_course_is_checked_whole(document, cause):
    contents = edited(NO_CONTENTS, items=items(q1="a", q2="b"), prerequisites=requires("b a"))
    with pytest.raises(InputError, match=cause):
        edited(contents, **document)


def test_a_change_holds_only_new_rows_and_keeps_the_order():
    chance, contents = random.Random(1), NO_CONTENTS
    rows = [(f"q{number}", CourseItem(("a",))) for number in range(2000)]
    for turn in range(30):
        rows.insert(chance.randrange(len(rows)), (f"new{turn}", CourseItem(("b",))))
        rows.insert(chance.randrange(len(rows)), rows.pop(chance.randrange(len(rows))))
        del rows[chance.randrange(len(rows))]
        stored = msgspec.msgpack.encode(edit(contents, "maths", {"items": tuple(rows)})[0])
        contents = contents.after(msgspec.msgpack.decode(stored, type=list[Change]))
        assert contents.of("maths").parts.items == tuple(rows)
        assert turn == 0 or len(stored) < 200


def test_a_snapshot_and_an_exports_marks_give_the_same_courses(monkeypatch):
    monkeypatch.setattr(editing, "_MARK_BYTES", 100)
    contents = edited(
        flags_with({"q0": ["a"]})._replace(course="maths").contents, "art", placement=True
    )
    contents = edited(contents, items=items(q1="a", q2="b", q3="b"), prerequisites=requires("b a"))
    assert contents.of("maths").unlisted == {"q0": ("a",)}
    assert held(NO_CONTENTS.after(contents.snapshot())) == held(contents)
    marks = [MARK_ADAPTER.validate_json(one.model_dump_json()) for one in course_marks(contents)]
    moved = NO_CONTENTS
    for mark in marks * 2:
        moved = moved.after(carried(moved, [mark]))
    assert held(moved) == held(contents)
    assert carried(moved, marks) == []


def test_a_moved_course_takes_no_skills_from_the_common_one():
    contents = edited(flags_with({"q0": ["a"]}).contents, "art", items=items(q1="b"))
    contents = contents.after(flags_with({"q2": ["a"]}).changes(contents))
    moved = NO_CONTENTS.after(carried(NO_CONTENTS, course_marks(contents)))
    assert moved.of("art").retagged_since(contents.of("art")) == []
    assert moved.of("other").skills == {"q0": ("a",), "q2": ("a",)}


def test_flags_set_only_the_parts_that_they_gave_otherwise_before():
    first = Flags({COMMON: read_course({"items": items(q1="a"), "placement": True})}, "maths")
    contents = edited(first.contents, items=items(q2="a"), placement=False)
    contents = edited(edited(contents, "art", placement=False), "music", items=items(m1="m"))
    assert first.changes(contents) == Flags().changes(contents) == []

    second = Flags({COMMON: read_course({"items": items(q3="a"), "placement": True})}, "maths")
    contents = contents.after(second.changes(contents))
    listed = {name: [*contents.of(name).items] for name in ("maths", "art", "music", "other")}
    assert listed == {"maths": ["q3"], "art": ["q3"], "music": ["m1"], "other": ["q3"]}
    assert not contents.of("maths").parts.placement
    assert second.changes(contents) == []


def started(contents, is_alone=False, **table):
    flags = Flags({COMMON: read_course({"items": items(**table)})}, "maths")
    return contents.after(flags.logged_changes(contents, is_alone))


def test_a_process_with_an_older_table_undoes_nothing_and_says_so(caplog):
    contents = started(started(NO_CONTENTS, q1="a"), q2="a")
    assert caplog.messages == ["The flags set the items of course 'maths'"] * 2
    contents = started(edited(contents, items=items(q2="a", q3="a")), q1="a")
    assert [*contents.of("maths").items] == ["q2", "q3"]
    assert "'maths' keeps its items" in caplog.messages[-1]


def test_a_folders_server_can_go_back_to_a_table_but_undoes_no_rebuilds():
    contents = NO_CONTENTS
    for name in ("q1", "q2", "q1"):
        contents = started(contents, is_alone=True, **{name: "a"})
        assert [*contents.of("maths").items] == [name]
    contents = started(started(contents, q3="a"), is_alone=True, q1="a")
    assert [*contents.of("maths").items] == ["q3"]


def test_another_product_inherits_nothing_and_a_course_on_the_table_keeps_it():
    table = {"items": items(q1="a", q2="b"), "prerequisites": requires("b a"), "placement": True}
    contents = Flags({COMMON: read_course(table)}, "maths").contents
    science = edited(contents, "science", items=items(z1="cells", q2="genes")).of("science")
    assert science.skills == {"z1": ("cells",), "q2": ("genes",)}
    assert (science.parts.prerequisites, science.parts.placement) == ((), False)
    assert science.retagged_since(contents.of("science")) == ["q1", "q2", "z1"]
    for course, own in ("maths", items(q3="a", q4="b")), ("year-2", items(q1="a", q4="b")):
        kept = edited(contents, course, items=own).of(course)
        assert kept.skills["q2"] == ("b",) and kept.parts.prerequisites and kept.parts.placement


def test_later_flags_give_another_product_nothing():
    contents = edited(started(NO_CONTENTS, q1="a", q2="b"), "science", items=items(z1="cells"))
    flags = Flags({COMMON: read_course({"prerequisites": requires("b a")})}, "maths")
    contents = contents.after(flags.changes(contents))
    assert contents.of("maths").parts.prerequisites
    assert not contents.of("science").parts.prerequisites


def test_a_skill_whose_items_are_all_retired_is_noted_as_that():
    document = {"items": [{"item": "q1", "skills": ["a"], "retired": True}, *items(q2="b")]}
    flags = Flags({COMMON: read_course(document | {"prerequisites": requires("b a")})})
    for (note,) in edit(NO_CONTENTS, "maths", read_course(document))[1].notes, flags.notes:
        assert "Every item of 'a' is retired" in note and "spelling" not in note


def test_next_says_what_is_retired():
    engine, table = learnstream.live(policy="streak"), items(q1="slope", q2="sub")
    table[1]["retired"] = True
    engine.set_course({"items": table})
    engine.apply(answers("111"))
    assert (
        engine.next("s1").why == "Every skill on offer is mastered. Every item of 'sub' is retired."
    )
    assert engine.next("s1", candidates=[{"item": "q2"}]).why == "Every question is retired."


def test_tables_with_a_course_column_keep_their_courses_apart(tmp_path):
    tables = {
        "both": "course,item,skills,retired\nmaths,q1,add,\nscience,q1,cells,\nmaths,q0,add,yes\n",
        "more": "item,skills,course\nq2,times,maths\nq2,genes,science\n",
        "order": "course,skill,requires\nmaths,add,times\nscience,genes,cells\n",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text)
    both, more, order = (tmp_path / f"{name}.csv" for name in tables)
    with pytest.warns(match="for course 'maths', 'science', and none is for 'default'"):
        engine = learnstream.live(item_skills=[both, more], prerequisites=order)
    for course, first, skill in (("maths", "q2", "add"), ("science", "q1", "cells")):
        assert engine.next("s1", course=course).item == first
        [prediction] = engine.apply(answer(skills=[], item="q1", course=course))
        assert [*prediction.skills] == [skill]
    assert [one.retired for one in engine.course(course="maths").items] == [False, True, False]


def test_live_announces_what_a_change_decided_with_the_next_outputs():
    engine = learnstream.live()
    engine.apply([one | {"item": f"q{n}"} for n, one in enumerate(answers("1" * 12, skills=[]))])
    table = {"items": items(**{f"q{n}": "add" for n in range(12)})}
    assert len(engine.set_course(table, dry_run=True).added) == 12
    assert engine.state("s1").skills == {} and engine.course().items == []
    engine.set_course(table)
    assert engine.state("s1").skills["add"].reason == "mastered"
    decision, _ = engine.apply(answer("s2"))
    assert (decision.student_id, decision.skill, decision.reason) == ("s1", "add", "mastered")
