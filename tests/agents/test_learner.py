"""Workers learn through the journal, so that a replay of it gives what they gave."""

import pytest

from learnstream.agents.learner import Schedule
from learnstream.engine.engine import Engine
from learnstream.schemas.events import dump_event
from learnstream.simulation import simulate_class
from tests.agents.helpers import (
    assert_equals_journal,
    compacted,
    metric,
    play,
    serve,
    view,
    wait_until_caught_up,
    wipe,
)
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("answers_a_second", "records"), [(2000, 60), (20, 12), (1, 3), (0.2, 12), (0, 1)]
)
def test_a_minute_of_play_gives_few_records_and_none_waits_long(answers_a_second, records):
    schedule, published, heard = Schedule(), [], 0
    for now in (tick / 4 for tick in range(240)):
        if new := int(now * answers_a_second) - heard:
            schedule.hear(170 * new, now)
            heard += new
        if schedule.is_due(now):
            schedule.note_published(5000, now)
            published.append(now)
    assert len(published) == records


@pytest.mark.parametrize("answers", [1000, 10_000])
def test_over_a_quiet_week_the_records_take_less_room_than_the_evidence(answers):
    schedule, records = Schedule(), 0
    for now in range(5 * answers):
        if now % 5 == 0:
            schedule.hear(170, now)
        if schedule.is_due(now):
            schedule.note_published(8000, now)
            records += 1
    assert answers / 200 < records < 170 * answers / 8000


def test_the_last_answers_of_a_long_lesson_are_published_when_it_ends():
    schedule = Schedule()
    for now in range(3000):
        schedule.hear(170 * 20, now)
        if schedule.is_due(now):
            schedule.note_published(60_000, now)
    schedule.hear(170, 3000)
    assert schedule.is_due(3003)


@pytest.mark.parametrize("seconds_apart", [1, 5, 60])
def test_the_last_answers_of_a_lesson_with_pauses_are_published_too(seconds_apart):
    schedule = Schedule()
    for now in range(2400):
        if now % seconds_apart == 0 and now % 20 < 15:
            schedule.hear(170, now)
        if schedule.is_due(now):
            schedule.note_published(8000, now)
    schedule.hear(170, 2400)
    assert schedule.is_due(2400 + 1800)


def test_two_workers_a_kill_a_rebuild_and_wipes_give_what_the_journal_says(stack):
    engine, events = Engine(), simulate_class(16, seed=5, steps=300).events
    answered = [one.type == "response" and one.attempt == 1 for one in events]
    workers = [serve(stack, "--session-timeout", 6) for _ in range(2)]
    learnt = lambda: view(stack).learnt(engine).answers("default")  # noqa: E731
    play(stack, events[:1500])
    wait_until(lambda: learnt() == sum(answered[:1500]), stack.logs)

    stack.send(stack.topics.gameplay, map(dump_event, events[1500:3000]), partition=lambda _: 0)
    max(workers, key=lambda worker: metric(worker, "parameter_records_total")).kill()
    stack.settle()
    before = learnt()
    play(stack, events[3000:])
    wait_until(lambda: learnt() >= before + sum(answered[3000:]), stack.logs)
    wipe(stack)
    wait_until_caught_up(stack)
    assert_equals_journal(stack, engine)

    old_steps = {one.key for one in stack.read(stack.topics.journal) if b"param" in one.key}
    stack.run("rebuild")
    assert learnt() == sum(answered)
    assert not [key for key in compacted(stack, stack.topics.journal) if key in old_steps]
    rebuilt = view(stack).everyone()
    wipe(stack)
    wait_until_caught_up(stack)
    assert_equals_journal(stack, engine, outputs=False)
    assert {state.generation for state in rebuilt.values()} == {2}
    assert view(stack).everyone().keys() == rebuilt.keys()
