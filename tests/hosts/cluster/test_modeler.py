"""The journal alone decides every state and output, wherever the chunks fall and whoever dies."""

import json
import random
from datetime import timedelta
from itertools import count, repeat

import pytest
from msgspec.structs import replace

from learnstream.engine import state_table as roster
from learnstream.engine.engine import Engine
from learnstream.engine.state import is_unsettled
from learnstream.hosts import pace
from learnstream.hosts.cluster import journal, micro_batch, relearning, switching
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.redis import store as store_module
from learnstream.hosts.memory import MemoryHost
from learnstream.journal.processor import Processor
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import (
    ActionStruct,
    RegradeStruct,
    RenameStruct,
    ResponseStruct,
    VoidStruct,
)
from learnstream.schemas.settings import PolicySettings
from learnstream.schemas.topics import student_key
from learnstream.schemas.workload import BATCH_WORK, work_of
from learnstream.simulation import simulate_class
from learnstream.tutoring.contents import Contents, CourseItem
from tests.agents.helpers import assert_equals_journal, stops, view, wipe
from tests.engine.helpers import MORNING, after, answers
from tests.hosts.cluster.rig import in_rig

S1 = ("default", "s1")


def dated(pattern, start=0, since=MORNING, **fields):
    """Answers to different items, half a minute apart."""
    return [
        replace(one, item=f"q{at}", timestamp=since + timedelta(seconds=30 * at))
        for at, one in enumerate(answers(pattern, start=start, **fields), start)
    ]


def troubled(events, chance):
    """The events with some held back for a long time, repeated, voided or regraded."""
    late, sent = [], []
    for number, event in enumerate(events):
        event = replace(as_struct(event), timestamp=after(60 * number))
        about = {"event_id": f"c{number}", "student_id": event.student_id, "target": event.event_id}
        trouble = chance.randrange(40)
        (late if trouble == 0 else sent).append(event)
        if trouble == 1:
            sent.append(event)
        elif trouble == 2:
            late.append(VoidStruct(**about))
        elif trouble == 3:
            late.append(RegradeStruct(**about, correct=False))
        if late and chance.random() < 0.02:
            sent, late = sent + late, []
    return sent + late


def test_a_wiped_redis_comes_back_the_same_with_learning_corrections_and_kills(stack, monkeypatch):
    monkeypatch.setattr(pace.Pace, "is_due", lambda *_: True)
    chance, engine = random.Random(1), Engine()
    played = simulate_class(8, seed=3, steps=400).events
    events = troubled([event for event in played if event.type == "response"], chance)

    async def test(rig):
        for start in range(0, len(events), 50):
            await rig.append(events[start : start + 50])
            await rig.apply_once(chance.randint(1, 60))
            await rig.learn()
            if chance.random() < 0.3:
                rig.restart()
        await rig.catch_up()
        live, learnt = view(stack).everyone(), view(stack).learnt(engine)
        assert learnt.answers("default") > 100
        assert not any(map(is_unsettled, live.values()))
        assert min(state.generation for state in live.values()) > 1
        assert_equals_journal(stack, engine)

        outputs = [len(stack.read(topic)) for topic in stack.topics]
        for sizes in (repeat(4096), (chance.randint(1, 30) for _ in count())):
            wipe(stack)
            rig.restart()
            await rig.catch_up(sizes)
            assert_equals_journal(stack, engine, outputs=False)
            assert view(stack).learnt(engine).tables("default") == learnt.tables("default")
            assert rig.modeler.take_evidence() == []
        assert [len(stack.read(topic)) for topic in stack.topics] == outputs

    in_rig(stack, engine, test)


def test_a_late_upload_is_derived_once_it_pauses_and_announces_only_what_changed(stack):
    today = dated("1" * 14) + dated("1" * 14, 20, skills=("area",))
    last_week = dated("0" * 30, 100, MORNING - timedelta(days=7))

    async def test(rig):
        await rig.append(today)
        await rig.catch_up()
        announced = len(stack.read(stack.topics.decisions))
        assert stops(stack).keys() == {("s1", "slope"), ("s1", "area")}
        for event in last_week:
            await rig.append([event])
            await rig.catch_up()
        assert is_unsettled(view(stack).everyone()[S1])

        rig.restart()  # The next owner knows from Redis who waits.
        await rig.catch_up()
        state = view(stack).everyone()[S1]
        assert (is_unsettled(state), state.seq, state.skills["slope"].attempts) == (False, 58, 44)
        assert 2 < state.generation < 10
        news = stack.read_json(stack.topics.decisions)[announced:]
        assert "area" not in {decision["skill"] for decision in news}

        await rig.append(
            [
                VoidStruct(event_id=f"v{at}", student_id="s1", target=f"e{at}")
                for at in range(20, 34)
            ]
        )
        rig.restart()
        await rig.catch_up()
        lifted = stack.read_json(stack.topics.decisions)[-1]
        assert (lifted["skill"], lifted["stop"]) == ("area", False)
        assert [await rig.modeler.audit(at) for at in rig.delivered] == [0, 0]

    in_rig(stack, Engine(learn=False), test)


@pytest.mark.parametrize("stale", [0, 1], ids=["the same reason", "another reason"])
def test_an_old_decision_sent_after_a_derivation_is_followed_by_the_very_latest(stack, stale):
    at = journal.partition_of(student_key(*S1), 2)

    async def test(rig):
        await rig.append(answers("11101110111111"))
        await rig.catch_up()
        await rig.modeler.audit(at)
        await rig.append([VoidStruct(event_id="v", student_id="s1", target="e13")])
        await rig.catch_up()
        sent = stack.read(stack.topics.decisions)
        assert [json.loads(one.value)["stop"] for one in sent] == [True, False, True, False, True]
        await rig.kafka.send({(stack.topics.decisions, at): [(sent[0].key, sent[stale].value)]})
        assert await rig.modeler.audit(at) == 1
        assert stack.read(stack.topics.decisions)[-1].value == sent[-1].value

    in_rig(stack, Engine(policy=PolicySettings(policy="streak"), learn=False), test)


def test_a_commit_that_redis_stops_midway_is_restored_and_each_output_comes_once(stack):
    events = answers("1101")

    async def test(rig):
        await rig.append(events[:2])
        await rig.catch_up()
        at = journal.partition_of(student_key(*S1), 2)
        classes = f"{{{stack.prefix}:{at}}}:{rig.store.head(at).space}:classes"
        rig.store.redis.run([("SET", classes, "of the wrong type")])
        await rig.append([replace(event, group="7b") for event in events[2:]])
        with pytest.raises(UnavailableError):
            await rig.catch_up()
        with pytest.raises(OperationError, match="does not hold"):
            view(stack).everyone()
        rig.restart()
        await rig.catch_up()
        assert view(stack).groups() == {("default", "7b"): 1}
        assert [one["seq"] for one in stack.read_json(stack.topics.predictions)] == [1, 2, 3, 4]

    in_rig(stack, Engine(learn=False), test)


def test_a_derive_record_that_is_appended_twice_counts_once(stack):
    student = student_key(*S1)
    place = (stack.topics.journal, journal.partition_of(student, 2))

    async def test(rig):
        await rig.append(answers("111"))
        await rig.kafka.send({place: [journal.derive_entry(student, 1) for _ in range(2)]})
        await rig.catch_up()
        assert view(stack).everyone()[S1].generation == 2

    in_rig(stack, Engine(), test)


def test_derive_records_that_carry_no_state_are_applied_a_few_at_a_time(stack, monkeypatch):
    monkeypatch.setattr(micro_batch, "_EVENTS_DERIVED_AT_ONCE", 15)
    students, fetched = [f"s{who}" for who in range(12)], []

    async def test(rig):
        await rig.append([one for who in students for one in answers("1" * 10, student_id=who)])
        await rig.catch_up()
        await rig.append(
            [VoidStruct(event_id="v", student_id=who, target="e0") for who in students]
        )
        for student in (student_key("default", who) for who in students):
            place = (stack.topics.journal, journal.partition_of(student, 2))
            await rig.kafka.send({place: [journal.derive_entry(student, 1)]})
        histories = rig.modeler.deriver.histories
        rig.modeler.deriver.histories = lambda *asked: (
            fetched.append(asked[-1]) or histories(*asked)
        )
        await rig.catch_up()
        assert max(map(len, fetched)) == 2
        assert [state.seq for state in view(stack).everyone().values()] == [9] * 12

    in_rig(stack, Engine(learn=False), test)


def test_a_student_with_many_skills_ends_as_if_all_were_read_each_time(stack, monkeypatch):
    monkeypatch.setattr(pace.Pace, "is_due", lambda *_: True)
    monkeypatch.setattr(roster, "MAX_SKILLS_PER_STUDENT", 200)
    chance, engine, events = random.Random(2), Engine(learn=False), []
    for number in range(400):
        about = {"event_id": f"e{number}", "student_id": "s1"}
        skills = tuple(f"k{chance.randrange(20 + number)}" for _ in range(3))
        if number % 90 == 60:
            events.append(
                RenameStruct(**about, skill=f"k{number // 90}", to=f"k{number // 90 + 10}")
            )
        elif number % 130 == 129:
            events.append(VoidStruct(**about, target=f"e{number - 9}"))
        elif number % 7 == 0:
            events.append(ActionStruct(**about, action="read"))
        else:
            events.append(ResponseStruct(**about, skills=(*skills, "k0"), correct=number % 11 > 0))

    async def test(rig):
        for start in range(0, len(events), 8):
            await rig.append(events[start : start + 8])
            await rig.catch_up()
        assert len(view(stack).everyone()[S1].skills) >= 200
        assert stack.read(stack.topics.dead_letters)
        assert_equals_journal(stack, engine)

    in_rig(stack, engine, test)


def test_priors_hold_from_a_courses_first_event_and_reach_other_courses_once_they_play(stack):
    engine, items = Engine(), {"q0": CourseItem(("slope",), 0.9, None)}

    async def test(rig):
        await rig.append(dated("1") + dated("1", course="maths"))
        await rig.catch_up()
        await rig.learn()
        await rig.append(dated("1", course="maths", student_id="s2"))
        await rig.catch_up()
        predicted = {
            (one["course"], one["student_id"]): one["response"]["predicted"]
            for one in stack.read_json(stack.topics.predictions)
        }
        ((_, replayed),) = MemoryHost(engine, Contents.listing(items)).run(dated("1"))
        assert predicted[S1] == pytest.approx(replayed.prediction.response.predicted)
        assert predicted["maths", "s2"] < predicted["maths", "s1"] - 0.1

    in_rig(stack, engine, test, items)


def test_a_learner_that_was_replaced_changes_nothing_when_it_wakes(stack):
    engine = Engine()

    async def test(rig):
        for who in "abc":
            await rig.append(dated("1101", student_id=who))
            await rig.catch_up()
            await rig.learn()
            if who == "b":
                rig.restart()
        await rig.catch_up()
        before = view(stack).learnt(engine).tables("default")
        old = [one for one in stack.read(stack.topics.journal) if one.key.startswith(b"parameters")]
        await rig.kafka.send(
            {(stack.topics.journal, 0): [(one.key + b"-again", one.value) for one in old]}
        )
        await rig.catch_up()
        assert view(stack).learnt(engine).tables("default") == before
        assert view(stack).learnt(engine).answers("default") == 12

    in_rig(stack, engine, test)


@pytest.mark.parametrize("limit", ["work", "bytes of states"])
def test_one_commit_is_bounded_however_much_a_chunk_holds(stack, monkeypatch, limit):
    skills = tuple(f"skill-{number}" for number in range(64))
    events = [
        one for who in range(300) for one in answers("10", student_id=f"s{who}", skills=skills)
    ]
    steps, step = [], Processor.step

    def measured(processor, events, *rest):
        students = {event.student_id for event in events}
        steps.append(sum(map(work_of, events)) if limit == "work" else len(students))
        return step(processor, events, *rest)

    async def test(rig):
        await rig.append(events[::2])
        await rig.catch_up()
        monkeypatch.setattr(Processor, "step", measured)
        monkeypatch.setattr(
            store_module.Store.read, "__defaults__", (2**30 if limit == "work" else 50_000,)
        )
        rig.restart()
        await rig.append(events[1::2])
        await rig.catch_up()
        assert len(steps) > 1 and max(steps) <= (BATCH_WORK + 65 if limit == "work" else 30)
        assert {state.seq for state in view(stack).everyone().values()} == {2}
        assert (
            len(
                {
                    json.loads(one.value)["student_id"]
                    for one in stack.read(stack.topics.predictions)
                }
            )
            == 300
        )

    in_rig(stack, Engine(learn=False), test)


def answers_in_each_partition():
    owners = {journal.partition_of(student_key("default", f"s{n}"), 2): f"s{n}" for n in range(9)}
    return (dated("1011", student_id=owners[at]) for at in (0, 1))


def test_a_switch_is_followed_also_while_its_students_are_cached(stack):
    first, second = answers_in_each_partition()

    async def test(rig):
        await rig.append([first[0], second[0]])
        await rig.catch_up()
        switch = await switching.next_switch(
            rig.kafka, rig.store, rig.engine, rig.priors, rig.switch
        )
        await switching.append_switch(rig.kafka, rig.store, switch)
        await rig.append([second[1]])
        install, installs = rig.store.install, count()

        def bounded(*arguments, **keywords):
            assert next(installs) < 10, "the modeler goes round in circles"
            install(*arguments, **keywords)

        rig.store.install = bounded
        await rig.catch_up()
        assert sorted(state.seq for state in view(stack).everyone().values()) == [1, 2]

    in_rig(stack, Engine(), test)


def test_cached_students_are_not_read_and_their_repeats_still_count_once(stack):
    first, second = answers_in_each_partition()

    async def test(rig):
        await rig.append([first[0], second[0]])
        await rig.catch_up()
        reads, read = [], rig.store.read
        rig.store.read = lambda wanted: (
            reads.extend(one.students for one in wanted.values()) or read(wanted)
        )
        await rig.append([first[1], second[1]])
        await rig.apply_once()
        assert reads == [[], []]

        await rig.append([first[0], first[2], second[2]])
        await rig.apply_once()
        assert reads == [[]] * 4
        assert [state.seq for state in view(stack).everyone().values()] == [3, 3]
        await rig.learn()
        await rig.catch_up()
        assert view(stack).learnt(rig.engine).answers("default") == 6

        wipe(stack)
        await rig.append([first[3], second[3]])
        await rig.catch_up()
        assert_equals_journal(stack, rig.engine)
        assert len(stack.read(stack.topics.predictions)) == 8

    in_rig(stack, Engine(), test)


def test_a_rebuild_learns_from_every_student_however_large_the_partition(stack, monkeypatch):
    monkeypatch.setattr(relearning, "_EVENTS_IN_MEMORY", 2)
    events = [one for who in range(60) for one in dated("1011", student_id=f"s{who}")]

    async def test(rig):
        await rig.append(events[::2] + events[1::2])
        learnt = await relearning.relearn(rig.kafka, rig.engine, rig.priors)
        assert learnt.answers("default") == len(events)

    in_rig(stack, Engine(), test)
