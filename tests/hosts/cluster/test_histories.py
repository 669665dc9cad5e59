"""One student's history is found through the index, and marks outlast erasures and moves."""

from datetime import UTC, datetime

import pytest

from learnstream.engine.engine import Engine
from learnstream.engine.state import is_unsettled
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.erase import erase, finish_erasures
from learnstream.hosts.cluster.histories import courses_of, student_history
from learnstream.hosts.cluster.marks import carry, marks
from learnstream.hosts.cluster.rebuild import rebuild
from learnstream.models.bundle import Bundle
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Void
from learnstream.schemas.marks import Mark
from learnstream.schemas.topics import student_key
from tests.agents.helpers import compacted, generation_of, trim_journal, view, wipe
from tests.engine.helpers import answers
from tests.hosts.cluster.rig import in_rig

KIM, KEY = student_key("default", "kim"), ("default", "kim")


def generation(stack):
    return generation_of(stack, KEY)


def test_a_history_costs_its_own_records_and_includes_those_not_applied_yet(stack, monkeypatch):
    hers = answers("1101", student_id="kim")
    crowd = [one for who in range(40) for one in answers("1" * 50, student_id=f"s{who}")]

    async def test(rig):
        for event in hers[:3]:
            await rig.append([event, hers[0]])
            await rig.append(crowd)
        await rig.catch_up()
        await rig.append(hers[3:])
        fetch, fetched = rig.kafka.connection.fetch, []

        async def counted(*arguments):
            fetched.append(arguments)
            return await fetch(*arguments)

        monkeypatch.setattr(rig.kafka.connection, "fetch", counted)
        by_index = await student_history(rig.kafka, rig.store, KIM)
        assert [one.event.event_id for one in by_index] == ["e0", "e1", "e2", "e3"]
        assert len(fetched) == 4

        assert await marks(rig.kafka, rig.store, [KIM]) == []
        assert len(fetched) <= 4 + 2  # Only the ends of the journal, for a switch and for a mark.

        wipe(stack)
        assert await student_history(rig.kafka, rig.store, KIM) == by_index

    in_rig(stack, Engine(learn=False), test)


def test_a_correction_for_a_student_whose_events_were_trimmed_stalls_nobody(stack):
    async def test(rig):
        await rig.append(answers("11", student_id="kim"))
        await rig.catch_up()
        trim_journal(stack, keep=0)
        voids = [Void(event_id="v", student_id=who, target="e0") for who in ("kim", "s1")]
        await rig.append([*answers("11"), *voids, *answers("1", start=2, student_id="kim")])
        await rig.catch_up()
        found = {
            key[1]: (state.generation, state.attempts, is_unsettled(state))
            for key, state in view(stack).everyone().items()
        }
        assert found == {"kim": (2, 3, False), "s1": (2, 1, False)}
        assert [one["kind"] for one in stack.read_json(stack.topics.dead_letters)] == ["trimmed"]
        with pytest.raises(OperationError, match="was trimmed"):
            await student_history(rig.kafka, rig.store, KIM)
        await erase(rig.kafka, rig.store, [KIM])
        assert KEY not in view(stack).everyone()

    in_rig(stack, Engine(learn=False), test)


def test_an_erasure_finds_repeats_conflicts_and_events_of_a_course_that_is_not_served(stack):
    unserved = answers("1", student_id="kim", course="maths")

    async def test(rig):
        await rig.append(
            [*answers("11", student_id="kim"), *answers("10", student_id="kim"), *unserved]
        )
        await rig.catch_up()
        assert await courses_of(rig.kafka, rig.store, "kim") == {"default", "maths"}
        other = student_key("maths", "kim")
        assert await erase(rig.kafka, rig.store, [KIM, other]) == {KIM: 4, other: 1}
        assert "kim" not in str(compacted(stack, stack.topics.journal))

    in_rig(stack, Engine([Bundle()], learn=False), test)


def test_an_erasure_that_stopped_before_its_tombstones_is_finished_by_the_next(stack):
    async def test(rig):
        await rig.append(answers("11", student_id="kim"))
        await rig.catch_up()
        place = (stack.topics.journal, journal.partition_of(KIM, 2))
        await rig.kafka.send({place: [journal.erasure_entry(KIM, 1.0, 0)]})
        await rig.catch_up()
        assert await courses_of(rig.kafka, rig.store, "kim") == {"default"}
        assert await erase(rig.kafka, rig.store, [KIM]) == {KIM: 2}
        assert "kim" not in str(compacted(stack, stack.topics.journal))

    in_rig(stack, Engine(learn=False), test)


def test_a_generation_only_rises_through_a_derivation_an_erasure_a_rebuild_and_a_wipe(stack):
    engine = Engine(learn=False)

    async def test(rig):
        await rig.append(
            [*answers("11", student_id="kim"), Void(event_id="v", student_id="kim", target="e0")]
        )
        await rig.catch_up()
        assert generation(stack) == 2
        await erase(rig.kafka, rig.store, [KIM])
        assert generation(stack) == 3
        assert sum(key.startswith(KIM) for key in compacted(stack, stack.topics.journal)) == 1
        await rebuild(rig.kafka, rig.store, engine, False, print, rig.priors)
        assert generation(stack) == 4
        await rig.append(answers("1", student_id="kim", timestamp=datetime.now(UTC)))
        wipe(stack)
        rig.restart()
        await rig.catch_up()
        assert view(stack).everyone()[KEY].generation == 4
        (mark,) = await marks(rig.kafka, rig.store)
        assert (mark.generation, [mark]) == (4, await marks(rig.kafka, rig.store, [KIM]))

    in_rig(stack, engine, test)


def test_carried_marks_raise_generations_and_erase_once_however_often_they_come(stack):
    carried = [
        Mark(student=KIM.decode(), generation=7, erased_at=1000.0),
        Mark(student=student_key("default", "s1").decode(), generation=3),
    ]

    async def test(rig):
        await rig.append(answers("11") + answers("11", student_id="kim"))
        await carry(rig.kafka, rig.store, carried)
        await rig.append(answers("1", start=5, student_id="kim", timestamp=datetime.now(UTC)))
        await carry(rig.kafka, rig.store, carried)
        await rig.catch_up()
        states = view(stack).everyone()
        found = {key[1]: (state.generation, state.seq) for key, state in states.items()}
        assert found == {"kim": (7, 1), "s1": (3, 2)}
        assert set(await marks(rig.kafka, rig.store)) == set(carried)

    in_rig(stack, Engine(learn=False), test)


@pytest.mark.parametrize("finished_by_erase", [False, True])
@pytest.mark.parametrize("records_sent", [1, 2, 4])
def test_carrying_an_erasure_keeps_later_play_wherever_it_is_killed(
    stack, monkeypatch, records_sent, finished_by_erase
):
    carried = [Mark(student=KIM.decode(), generation=2, erased_at=1000.0)]
    later = answers("10", start=5, student_id="kim", timestamp=datetime.now(UTC))

    async def test(rig):
        await rig.append(answers("1", student_id="kim") + later)
        await rig.catch_up()
        send, room = rig.kafka.send, records_sent

        async def send_until_killed(entries):
            nonlocal room
            sent = {place: own[:room] for place, own in entries.items()}
            room -= sum(map(len, sent.values()))
            ends = await send(sent)
            if not room:
                raise SystemError
            return ends

        with monkeypatch.context() as patch, pytest.raises(SystemError):
            patch.setattr(rig.kafka, "send", send_until_killed)
            await carry(rig.kafka, rig.store, carried)
        await rig.catch_up()
        if finished_by_erase:
            await finish_erasures(rig.kafka)
        await carry(rig.kafka, rig.store, carried)
        await rig.catch_up()

        history = await student_history(rig.kafka, rig.store, KIM)
        assert [one.event.event_id for one in history] == ["e5", "e6"]
        state = view(stack).everyone()[KEY]
        assert (state.generation, state.seq, state.history) == (2, 2, 0b10)
        assert '"e0"' not in str(compacted(stack, stack.topics.journal))

    in_rig(stack, Engine(learn=False), test)
