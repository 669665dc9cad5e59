"""Editions of the courses in a cluster's journal."""

import asyncio
import random
from collections import Counter
from itertools import count, repeat

import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts import pace
from learnstream.hosts.cluster import courses, derivations, journal
from learnstream.hosts.cluster.courses import CourseLog
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.schemas.events import make_event
from learnstream.tutoring.editing import edit, read_course
from tests.agents.helpers import assert_equals_journal, view, wipe
from tests.hosts.cluster.rig import in_rig
from tests.support.courses import items
from tests.support.units import START, UNITS, course_of, school_term


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(pace.Pace, "is_due", lambda *_: True)
    monkeypatch.setattr(derivations, "_PRIORS_SECONDS", 0)


def listing(**table):
    return lambda contents: edit(contents, "default", read_course({"items": items(**table)}))[0]


def answer(number, student, item, correct=True):
    return ResponseStruct(event_id=f"e{number}", student_id=student, item=item, correct=correct)


def test_a_wiped_redis_comes_back_the_same_through_changes_and_kills(stack, monkeypatch):
    monkeypatch.setattr(courses, "_CHANGES_BETWEEN_SNAPSHOTS", 3)
    monkeypatch.setattr(courses, "_PIECE_BYTES", 50)
    chance, engine, table, numbers = random.Random(2), Engine(), {}, count()

    async def test(rig):
        for _ in range(12):
            await rig.append(
                answer(n, f"s{n % 40}", f"q{chance.randrange(12)}", chance.random() < 0.9)
                for n in (next(numbers) for _ in range(60))
            )
            table[f"q{chance.randrange(12)}"] = chance.choice(["a", "b", "a b"])
            await rig.set_course({"items": items(**table)})
            for _ in range(chance.randrange(4)):
                await rig.apply_once(chance.randint(1, 60))
            if chance.random() < 0.3:
                rig.restart()
        await rig.catch_up()
        assert_equals_journal(stack, engine)
        live = view(stack).everyone()
        given = [
            one.event
            for one in map(journal.read_record, stack.read(stack.topics.journal))
            if isinstance(one, journal.Journaled)
        ]
        for (_, student), state in live.items():
            own = [table.get(one.item, "").split() for one in given if one.student_id == student]
            counted = {name: one.attempts for name, one in state.skills.items() if one.attempts}
            assert counted == Counter(name for names in own for name in names)
            assert state.unskilled == own.count([])

        outputs = [len(stack.read(topic)) for topic in stack.topics]
        for sizes in (repeat(4096), (chance.randint(1, 30) for _ in count())):
            wipe(stack)
            rig.restart()
            await rig.catch_up(sizes)
            assert view(stack).everyone() == live
        assert [len(stack.read(topic)) for topic in stack.topics] == outputs

    in_rig(stack, engine, test)


def test_results_teach_and_a_wiped_redis_has_the_same_students(stack):
    before, results, after = school_term("a", students=6)[0]

    async def test(rig):
        await rig.set_course(course_of(START))
        await rig.catch_up()
        for events in (before, results[:3], after, results[3:]):
            await rig.append(as_struct(make_event(one)) for one in events)
            await rig.catch_up()
            await rig.learn()
            await rig.catch_up()
        live = view(stack).everyone()
        assert all([*state.results] == ["unit-1"] for state in live.values())
        assert all([*state.skills] == UNITS["unit-1"] for state in live.values())
        assert view(stack).learnt(Engine()).of("default").tests["unit-1"].results == 6
        wipe(stack)
        rig.restart()
        await rig.catch_up(repeat(7))
        assert view(stack).everyone() == live

    in_rig(stack, Engine(), test)


def test_of_two_changes_to_one_edition_the_later_is_planned_again(stack):
    async def test(rig):
        loop, seen = asyncio.get_running_loop(), []

        def overtaken(contents):
            seen.append([*contents.of("default").items])
            if len(seen) == 1:
                rival = CourseLog(rig.kafka, rig.store).change(listing(first="a"))
                asyncio.run_coroutine_threadsafe(rival, loop).result()
            return listing(**dict.fromkeys([*seen[-1], "second"], "a"))(contents)

        await CourseLog(rig.kafka, rig.store).change(overtaken)
        assert seen == [[], ["first"]]
        await rig.catch_up()
        for head in rig.modeler.heads.values():
            contents = await rig.modeler.courses.contents(head.edition)
            assert [*contents.of("default").items] == ["first", "second"]

    in_rig(stack, Engine(), test)


def test_workers_finish_a_change_whose_writer_died(stack):
    async def die(*_):
        raise UnavailableError("killed")

    async def test(rig):
        await rig.append([answer(n, f"s{n}", "q1") for n in range(10)])
        log = CourseLog(rig.kafka, rig.store)
        log._copy = die
        with pytest.raises(UnavailableError):
            await log.change(listing(q1="a"))
        await rig.catch_up()
        assert any(state.unskilled for state in view(stack).everyone().values())
        for _ in range(2):
            await rig.modeler.tend(rig.cursors, {})
        await rig.catch_up()
        assert not any(state.unskilled for state in view(stack).everyone().values())

    in_rig(stack, Engine(), test)


def test_changing_one_item_of_many_appends_little(stack):
    async def test(rig):
        def size():
            return sum(len(one.value) for one in stack.read(stack.topics.journal))

        table = {f"q{number}": f"skill{number % 50}" for number in range(5000)}
        await CourseLog(rig.kafka, rig.store).change(listing(**table))
        before = size()
        await CourseLog(rig.kafka, rig.store).change(listing(**table | {"q2500": "other"}))
        assert before > 10_000 and size() - before < 200

    in_rig(stack, Engine(), test)
