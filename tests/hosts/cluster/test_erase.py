"""An erased student is gone, and stays gone."""

from datetime import UTC, datetime, timedelta

import pytest
import redis
from kafka.admin import ConfigResource

from learnstream.engine.engine import Engine
from learnstream.schemas.topics import student_key
from tests.agents.helpers import (
    DOOMED,
    SMALL,
    assert_states_equal_replay,
    compacted,
    exported,
    metric,
    patched,
    play,
    redis_contents,
    rolled_back,
    serve,
    stops,
    view,
    wait_until_caught_up,
    wipe,
)
from tests.engine.helpers import MORNING, answers
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("frozen")

KIM = "kim-private"
HERS = answers("1" * 10, student_id=KIM, timestamp=MORNING, group="kims-class")
OTHERS = [one for who in "abcd" for one in answers("1111", student_id=who)]


def assert_gone(stack):
    held = [
        redis_contents(redis.Redis.from_url(stack.redis.redis), stack.prefix),
        compacted(stack, stack.topics.journal),
        compacted(stack, stack.topics.decisions),
    ]
    assert [KIM in str(one) or "kims-class" in str(one) for one in held] == [False] * 3
    assert set(view(stack).everyone()) == {("default", who) for who in "abcd"}


def test_neither_a_late_upload_nor_a_rebuild_brings_the_student_back(stack):
    worker = serve(stack)
    play(stack, HERS + OTHERS)
    assert (KIM, "slope") in stops(stack)
    assert "10 events" in stack.run("erase", KIM).stderr
    assert_gone(stack)

    never_seen = answers("11", start=10, student_id=KIM, timestamp=MORNING)
    play(stack, HERS + never_seen + answers("1", start=20, student_id=KIM))
    assert_gone(stack)
    assert metric(worker, "erased_events_total") == 13
    assert view(stack).standing(never_seen) == ["erased"] * 2
    assert stack.read(stack.topics.dead_letters) == []

    stack.run("rebuild")
    assert_gone(stack)
    assert_states_equal_replay(stack, Engine(learn=False), OTHERS, generation=2)
    assert sorted(exported(stack), key=lambda event: event.student_id) == OTHERS
    assert len(stack.read(stack.topics.predictions)) == len(HERS + OTHERS)

    play(stack, answers("1", student_id=KIM, timestamp=datetime.now(UTC)))
    returned = view(stack).everyone()["default", KIM]
    assert (returned.generation, returned.seq) == (3, 1)


def test_erasing_needs_no_worker_and_outlasts_compaction_and_a_wiped_redis(stack):
    worker = serve(stack, *DOOMED)
    play(stack, OTHERS + HERS)
    worker.kill()
    stack.run("erase", KIM)
    assert_gone(stack)

    soon = {"max.compaction.lag.ms": "100", "delete.retention.ms": "100"}
    with stack.admin() as admin:
        admin.alter_configs([ConfigResource("topic", stack.topics.journal, soon)])
    worker = stack.start_worker(*SMALL, launcher=patched("app._COMPACTION_PROMPT_SECONDS = 2"))
    wait_until(
        lambda: KIM not in str([record.value for record in stack.read(stack.topics.journal)]),
        "Kafka to compact the journal",
        every=1,
    )
    key = student_key("default", KIM)
    (mark,) = [value for at, value in compacted(stack, stack.topics.journal).items() if key in at]
    assert mark.startswith(b'LS1X{"at":')

    assert worker.stop() == 0
    wipe(stack)
    serve(stack)
    play(stack, HERS)
    wait_until_caught_up(stack)
    assert_gone(stack)
    assert_states_equal_replay(stack, Engine(learn=False), OTHERS)


def test_a_redis_that_forgot_an_erasure_and_a_rebuild_learns_of_both_again(install, private_redis):
    stack = install(redis=private_redis.url)
    worker = serve(stack)
    play(stack, HERS + OTHERS)
    with rolled_back(stack, worker):
        stack.run("erase", KIM)
        stack.run("rebuild")
        stack.settle()
    wait_until_caught_up(stack)
    server = redis.Redis.from_url(private_redis.url)
    wait_until(lambda: KIM not in str(redis_contents(server, stack.prefix)), "the old space to go")
    assert_gone(stack)
    assert_states_equal_replay(stack, Engine(learn=False), OTHERS, generation=2)


def test_an_id_in_two_courses_is_erased_only_where_it_is_named(stack):
    serve(stack)
    play(stack, answers("1", course="maths") + answers("1", course="physics"))
    assert "'maths', 'physics'" in stack.run("erase", "s1", exits=2).stderr
    stack.run("erase", "s1", "--course", "maths")
    assert set(view(stack).everyone()) == {("physics", "s1")}

    assert "erased nobody" in stack.run("erase", "s2", exits=2).stderr
    play(stack, answers("1", student_id="s2"))
    assert ("default", "s2") in view(stack).everyone()


def test_events_from_a_fast_clock_stay_out_after_an_erasure_and_after_another(stack):
    serve(stack)
    early = answers("11", student_id=KIM, timestamp=datetime.now(UTC) + timedelta(seconds=290))
    play(stack, early + OTHERS)
    for _ in range(2):
        stack.run("erase", KIM, "--course", "default")
        play(stack, early)
        assert_gone(stack)
