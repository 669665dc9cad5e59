"""Redis is only a view of the journal, and the decisions topic is kept true."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest
import redis

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.kafka.topics import TopicAdmin
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.hosts.cluster.redis.store import Store
from learnstream.schemas.topics import decision_key, student_key
from learnstream.simulation import simulate_class
from tests.agents.helpers import (
    DOOMED,
    SMALL,
    assert_states_equal_replay,
    compacted,
    metric,
    play,
    rolled_back,
    serve,
    stops,
    true_stops,
    view,
    wait_until_caught_up,
    wipe,
)
from tests.engine.helpers import answers
from tests.support.cluster import move_slot
from tests.support.events import as_json
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("frozen")


def output_counts(stack):
    return [len(stack.read(topic)) for topic in (stack.topics.predictions, stack.topics.decisions)]


@pytest.mark.parametrize("running", [True, False], ids=["under the worker", "between runs"])
def test_a_wiped_redis_is_restored_without_a_single_repeated_output(stack, running):
    events = simulate_class(12, seed=2, steps=200).events
    worker = serve(stack)
    play(stack, events)
    before = output_counts(stack)
    if not running:
        assert worker.stop() == 0
    wipe(stack)
    worker = worker if running else serve(stack)
    wait_until_caught_up(stack)
    assert_states_equal_replay(stack, Engine(learn=False), events)
    assert metric(worker, "recoveries_total", kind="restore") == 2

    play(stack, [*events[:100], *answers("1")])
    assert output_counts(stack) == [before[0] + 1, before[1]]
    assert stops(stack) == true_stops(Engine(learn=False), events)


def test_a_redis_that_lost_its_last_writes_catches_up_with_no_new_input(install, private_redis):
    stack = install(redis=private_redis.url)
    worker, events = serve(stack), answers("1110011")
    play(stack, events[:3])
    with rolled_back(stack, worker):
        play(stack, events[3:])
    wait_until_caught_up(stack)
    assert_states_equal_replay(stack, Engine(learn=False), events)


def test_an_old_decision_from_a_worker_that_woke_and_died_is_overruled(stack):
    worker = serve(stack)
    play(stack, answers("1" * 10 + "00"))
    stop, lifted = stack.read(stack.topics.decisions)
    assert json.loads(stop.value)["stop"]
    routing = {"key": lambda _: stop.key, "partition": lambda _: stop.partition}
    stack.send(stack.topics.decisions, [stop.value], **routing)
    truth = {decision_key("default", "s1", "slope"): lifted.value}
    wait_until(lambda: compacted(stack, stack.topics.decisions) == truth, "the correction")
    assert metric(worker, "recoveries_total", kind="stale_decision") == 1


@pytest.mark.parametrize("running", [True, False], ids=["under the worker", "between runs"])
def test_a_recreated_decisions_topic_is_mended_and_gets_the_current_stops(stack, running):
    worker = serve(stack)
    events = [one for who in "abcdef" for one in answers("1" * 10, student_id=who)]
    play(stack, events + answers("1" * 10 + "00"))
    worker.freeze() if running else worker.stop()
    stack.recreate(stack.topics.decisions, 1)
    worker.thaw() if running else serve(stack)
    with closing(TopicAdmin(stack.kafka)) as admin:
        # A reader that opens while the topic grows can wait out its request timeout.
        wait_until(lambda: admin.layout()[stack.topics.decisions].partitions == 2, stack.logs)
        assert admin.layout()[stack.topics.decisions].cleanup == "compact"
    wait_until(lambda: stops(stack) == true_stops(Engine(learn=False), events), stack.logs)
    assert {record.partition for record in stack.read(stack.topics.decisions)} == {0, 1}
    assert "does not answer" not in worker.log


def test_a_worker_that_lost_an_input_topic_exits_and_the_next_creates_it(stack):
    worker = serve(stack, "--patience", 15, *DOOMED)
    with stack.admin() as admin:
        admin.delete_topics([stack.topics.gameplay])
    assert worker.exit_status() == 1
    assert f"Kafka has lost {stack.topics.gameplay}" in worker.log
    serve(stack)
    play(stack, answers("1"))
    assert len(stack.read(stack.topics.predictions)) == 1


def test_a_journal_with_other_records_than_were_applied_stops_the_worker(stack):
    worker = serve(stack)
    play(stack, answers("111"))
    assert worker.stop() == 0
    store = Store(RedisClient(stack.redis), stack.prefix)
    partition, head = max(store.heads().items(), key=lambda pair: pair[1].offset)
    other = (head.fingerprint[0], head.fingerprint[1] + 1)
    store.rewrite(partition, msgspec.structs.replace(head, fingerprint=other), {})

    worker = stack.start_worker(*SMALL)
    assert worker.exit_status() == 1
    assert "holds another record" in worker.log


def test_workers_serve_from_a_redis_cluster(install, redis_cluster_url):
    stack = install(redis=redis_cluster_url, redis_cluster=True)
    events = simulate_class(12, seed=4, steps=60).events
    stack.start_worker("--http-port", 0)
    play(stack, events)
    stack.run("erase", "sim-001")
    stack.run("rebuild")
    others = [event for event in events if event.student_id != "sim-001"]
    assert_states_equal_replay(stack, Engine(learn=False), others, generation=2)
    assert view(stack).groups() == {("default", "sim-class-1"): 11}
    members = view(stack).members("default", "sim-class-1")
    assert set(members) == {student_key("default", event.student_id) for event in others}


def test_moving_a_partitions_slot_under_load_loses_nothing(install, redis_cluster_url):
    stack = install(redis=redis_cluster_url, redis_cluster=True)
    worker = serve(stack, "--partitions", 1)
    with ThreadPoolExecutor() as threads:
        head = f"{{{stack.prefix}:0}}:head"
        play(stack, events := [answers("1", student_id=f"s{who}")[0] for who in range(200)])
        moves = threads.submit(lambda: [move_slot(redis_cluster_url, head, 0.02) for _ in range(4)])
        while not moves.done():
            more = [answers("1", start=len(events), student_id=f"s{who}")[0] for who in range(200)]
            stack.send(stack.topics.gameplay, map(as_json, more), partition=lambda _: 0)
            events += more
    moves.result()
    stack.settle()
    assert_states_equal_replay(stack, Engine(learn=False), events)
    assert metric(worker, "recoveries_total", kind="retry")
    assert metric(worker, "recoveries_total", kind="restore") == 0


def test_a_damaged_state_stops_the_worker_and_a_rebuild_mends_it(stack):
    worker, events = serve(stack), answers("1101")
    play(stack, events[:3])
    assert worker.stop() == 0  # It has the state in memory, and would write over the damage.
    worker = serve(stack)
    server = redis.Redis.from_url(stack.redis.redis)
    (key,) = server.scan_iter(f"{{{stack.prefix}:*students", 10_000)
    server.hset(key, student_key("default", "s1"), b"\x92damaged")
    stack.send(stack.topics.gameplay, [as_json(events[3])])
    assert worker.exit_status() == 1
    assert "learnstream rebuild" in worker.log
    stack.run("rebuild")
    assert_states_equal_replay(stack, Engine(learn=False), events, generation=2)
    assert [one["seq"] for one in stack.read_json(stack.topics.predictions)] == [1, 2, 3, 4]
