"""What a restore, a late event and the parameters cost, counted in work and in bytes."""

import asyncio
import threading
from contextlib import suppress
from itertools import repeat

import pytest
import redis

from learnstream.engine.engine import Engine
from learnstream.engine.history import History
from learnstream.engine.state import is_unsettled
from learnstream.engine.step import Stepper
from learnstream.hosts import pace
from learnstream.hosts.cluster import derivations, journal
from learnstream.hosts.cluster.erase import erase, finish_erasures
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.histories import courses_of
from learnstream.hosts.cluster.rebuild import rebuild
from learnstream.journal import recaps
from learnstream.schemas.topics import student_key
from tests.agents.helpers import assert_equals_journal, compacted, view, wipe
from tests.engine.helpers import answers
from tests.hosts.cluster.rig import in_rig
from tests.journal.test_recaps import KEY, answer

STUDENT = student_key(*KEY)


@pytest.fixture
def stepped(monkeypatch):
    """Every event that the engine is given."""
    events, step = [], Stepper.step
    monkeypatch.setattr(pace.Pace, "is_due", lambda *_: True)
    monkeypatch.setattr(
        Stepper, "step", lambda self, new, *rest: events.extend(new) or step(self, new, *rest)
    )
    return events


@pytest.fixture
def long_from_100(monkeypatch):
    for module in recaps, derivations:
        monkeypatch.setattr(module, "LONG_HISTORY", 100)
    monkeypatch.setattr(recaps, "_STEPS_APART", 16)


async def play(rig, minutes):
    await rig.append([answer(f"e{at}", at) for at in minutes])
    await rig.catch_up()


async def send_late(rig, minute):
    await rig.append([answer(f"late{minute}", minute)])
    await rig.catch_up()


def test_a_restore_steps_each_event_once_and_after_a_rebuild_twice(stack, stepped):
    engine = Engine()

    async def restore(rig):
        wipe(stack)
        rig.restart()
        stepped.clear()
        await rig.catch_up()
        count = len(stepped)
        assert_equals_journal(stack, engine, outputs=False)
        return count

    async def test(rig):
        await play(rig, range(60))
        for minute in range(10):
            await send_late(rig, minute)
        assert await restore(rig) == 70
        assert view(stack).everyone()[KEY].generation == 11
        await rebuild(rig.kafka, rig.store, engine, False, lambda _: None, rig.priors)
        assert await restore(rig) == 140
        assert view(stack).everyone()[KEY].generation == 12

    in_rig(stack, engine, test)


def test_a_late_event_redoes_only_the_end_of_a_long_history(stack, stepped, long_from_100):
    engine = Engine()

    async def test(rig):
        await play(rig, range(300))
        await send_late(rig, 290)
        for now in range(300, 360, 20):
            await rig.learn()
            await play(rig, range(now, now + 20))
            stepped.clear()
            await send_late(rig, now + 10)
            assert 20 < len(stepped) < 40
        assert not is_unsettled(view(stack).everyone()[KEY])
        assert_equals_journal(stack, engine)
        wipe(stack)
        rig.restart()
        await rig.catch_up(repeat(37))
        assert_equals_journal(stack, engine, outputs=False)

    in_rig(stack, engine, test)


@pytest.mark.parametrize(("length", "is_erased"), [(20, False), (120, False), (120, True)])
def test_play_goes_on_during_a_derivation(stack, monkeypatch, long_from_100, length, is_erased):
    engine, begun, released = Engine(), threading.Event(), threading.Event()

    def held_up(*arguments):
        begun.set()
        assert released.wait(30)
        return History(*arguments)

    async def test(rig):
        await play(rig, range(length))
        await rig.append([answer("late", 5)])
        await rig.apply_once()
        assert await asyncio.to_thread(begun.wait, 30)
        await rig.append([answer("meanwhile", 121), *answers("11", student_id="classmate")])
        await rig.apply_once()
        assert view(stack).everyone()["default", "classmate"].seq == 2
        if is_erased:
            place = (stack.topics.journal, journal.partition_of(STUDENT, 2))
            await rig.kafka.send({place: [journal.erasure_entry(STUDENT, 2e9, 0)]})
        released.set()
        await asyncio.gather(*rig.modeler.deriver.working)
        await rig.catch_up()
        if is_erased:
            assert KEY not in view(stack).everyone()
            stored = stack.read(stack.topics.journal)
            (key,) = [one.key for one in stored if (one.value or b"")[:4] == journal.DERIVATION]
            assert key not in compacted(stack, stack.topics.journal)
        else:
            assert view(stack).everyone()[KEY].skills["a"].attempts == length + 2
            assert_equals_journal(stack, engine)

    monkeypatch.setattr(recaps, "History", held_up)
    in_rig(stack, engine, test)


def test_a_change_of_the_course_during_a_derivation_is_not_left_to_the_modeler(stack, monkeypatch):
    released = threading.Event()

    async def test(rig):
        await play(rig, range(10, 20))
        await rig.append([answer("late", 1)])
        await rig.apply_once()
        await rig.set_course({"items": [{"item": "other", "skills": ["b"]}]})
        while await rig.apply_once():
            pass
        released.set()
        await rig.catch_up()
        found = map(journal.read_record, stack.read(stack.topics.journal))
        (record,) = [one for one in found if isinstance(one, journal.DeriveRecord)]
        assert record.head_start.edition.number == 1
        assert_equals_journal(stack, rig.engine)

    monkeypatch.setattr(recaps, "History", lambda own: released.wait(30) and History(own))
    in_rig(stack, Engine(), test)


def test_long_histories_that_wait_their_turn_cost_the_modeler_nothing(
    stack, monkeypatch, long_from_100
):
    students, released, indexed = [f"s{who}" for who in range(6)], threading.Event(), []

    def held_up(arrivals):
        assert len(arrivals) < 100 or released.wait(30)
        return History(arrivals)

    async def test(rig):
        for minutes in range(10, 120), [0]:
            await rig.append(
                [answer(f"e{at}", at, student_id=who) for who in students for at in minutes]
            )
            while await rig.apply_once():
                pass
        index = rig.store.index
        rig.store.index = lambda at, own: indexed.extend(own) or index(at, own)
        await rig.append([answer(f"e{at}", at, student_id="short") for at in (20, 0)])
        while not await rig.apply_once() or is_unsettled(
            view(stack).everyone()["default", "short"]
        ):
            pass
        assert {*indexed} == {student_key("default", "short")}
        released.set()
        await rig.catch_up()
        assert_equals_journal(stack, rig.engine)

    monkeypatch.setattr(recaps, "History", held_up)
    in_rig(stack, Engine(), test)


def test_a_worker_keeps_no_history_of_a_partition_that_it_has_lost(stack, long_from_100):
    async def test(rig):
        await play(rig, range(120))
        await send_late(rig, 110)
        for cursors, count in (rig.cursors, 1), ([], 0):
            await rig.modeler.tend(cursors, {})
            assert len(rig.modeler.deriver._recaps._kept) == count

    in_rig(stack, Engine(), test)


def test_a_change_of_the_parameters_is_stored_once(stack):
    async def test(rig):
        for minute in range(4):
            await play(rig, [minute])
            await rig.learn()
        await rig.catch_up()
        assert view(stack).learnt(rig.engine).answers("default") == 4
        small = journal.EVENT, journal.SWITCH
        stored = [one for one in stack.read(stack.topics.journal) if one.value[:4] not in small]
        large = [one for one in stored if len(one.value) > 100]
        assert [one.partition for one in large] == [0] * 4

    in_rig(stack, Engine(), test)


def test_after_a_crash_of_redis_only_what_follows_its_snapshot_is_applied(
    install, private_redis, stepped
):
    stack, engine = install(redis=private_redis.url), Engine()

    async def test(rig):
        client = redis.Redis.from_url(private_redis.url)
        assert client.config_get("save") == {"save": "60 1"}
        client.config_set("save", "")  # So that the next is the last.
        await play(rig, range(50))
        client.save()
        await play(rig, range(50, 60))
        private_redis.kill()
        private_redis.start()
        rig.restart()
        stepped.clear()
        with suppress(UnavailableError):  # The old connection.
            await rig.catch_up()
        await rig.catch_up()
        assert [one.event_id for one in stepped] == [f"e{at}" for at in range(50, 60)]
        assert len(stack.read(stack.topics.predictions)) == 60
        assert_equals_journal(stack, engine)

    in_rig(stack, engine, test)


def test_a_state_that_is_appended_as_an_erasure_begins_goes_too_and_its_number_stays(stack):
    async def test(rig):
        send, place = rig.kafka.send, (stack.topics.journal, journal.partition_of(STUDENT, 2))
        start = journal.HeadStart(rig.switch.id, journal.Edition(), 3, [], b"state")

        async def overtaken(entries):
            rig.kafka.send = send
            await send({place: [journal.derive_entry(STUDENT, 1, start)]})
            return await send(entries)

        await play(rig, range(3))
        rig.kafka.send = overtaken
        await erase(rig.kafka, rig.store, [STUDENT])
        kept = {one.key: one for one in stack.read(stack.topics.journal)}.values()
        (left,) = [one for one in map(journal.read_record, kept) if hasattr(one, "head_start")]
        assert (left.number, left.head_start) == (1, None)

    in_rig(stack, Engine(), test)


@pytest.mark.parametrize("tombstones_sent", [0, 4])
def test_finishing_an_erasure_that_was_cut_short_leaves_no_state(stack, tombstones_sent):
    async def test(rig):
        send, place = rig.kafka.send, (stack.topics.journal, journal.partition_of(STUDENT, 2))

        async def cut_short(entries):
            if any(value is None for _, value in entries.get(place, ())):
                await send({place: entries[place][:tombstones_sent]})
                raise SystemError
            return await send(entries)

        await play(rig, range(10, 13))
        await send_late(rig, 1)
        await rebuild(rig.kafka, rig.store, rig.engine, False, lambda _: None, rig.priors)
        await send({place: [journal.lives_entry(STUDENT, 0, rig.switch, {}, False)]})
        await rig.catch_up()
        rig.kafka.send = cut_short
        with pytest.raises(SystemError):
            await erase(rig.kafka, rig.store, [STUDENT])
        rig.kafka.send = send
        assert await courses_of(rig.kafka, rig.store, "s1") == {"default"}
        await finish_erasures(rig.kafka)
        kept = compacted(stack, stack.topics.journal)
        assert [kept[key][:4] for key in kept if key.startswith(STUDENT)] == [journal.ERASURE]

    in_rig(stack, Engine(), test)
