"""A topic is recreated or trimmed, or a server stays away. The worker copes, or says why not."""

import pytest
import redis

from learnstream.schemas.events import Response, dump_event
from tests.agents.helpers import DOOMED, trim, trim_journal

ONE_PARTITION = ("--partitions", 1, "--http-port", 0)
KEPT_FOR_EVER = {"cleanup.policy": "compact", "retention.ms": "-1"}


def answer(stack, numbers):
    events = [
        Response(event_id=f"e{number}", student_id="s1", skills=("slope",), correct=True)
        for number in numbers
    ]
    stack.send(stack.topics.gameplay, map(dump_event, events))


def serving(stack, *options):
    worker = stack.start_worker(*ONE_PARTITION, *options)
    answer(stack, range(100))
    stack.settle()
    return worker


def predicted(stack):
    stack.settle()
    return {(one["seq"], one["event_id"]) for one in stack.read_json(stack.topics.predictions)}


def assert_stops_saying(worker, *words):
    assert worker.exit_status() == 1
    assert "Traceback" not in worker.log
    last_words = worker.log.rpartition("error: ")[2]
    assert [word for word in words if word not in last_words] == [], worker.log


def test_a_recreated_input_topic_that_outgrew_the_old_one_is_read_from_its_start(stack):
    worker = serving(stack)
    worker.freeze()
    stack.recreate(stack.topics.gameplay, 1)
    answer(stack, range(100, 250))
    worker.thaw()
    assert predicted(stack) == {(number + 1, f"e{number}") for number in range(250)}


@pytest.mark.parametrize("running", [True, False], ids=["under the worker", "between runs"])
def test_a_recreated_journal_stops_the_worker(stack, running):
    worker = serving(stack)
    worker.freeze() if running else worker.stop()
    stack.recreate(stack.topics.journal, 1, KEPT_FOR_EVER)
    answer(stack, range(100, 250))
    if running:
        worker.thaw()
    else:
        worker = stack.start_worker(*ONE_PARTITION)
    assert_stops_saying(worker, "journal", "recreated", "Restore")
    assert len(stack.read(stack.topics.predictions)) == 100


def test_a_trimmed_journal_cannot_restore_a_wiped_redis_and_stops_the_worker(
    install, private_redis
):
    stack = install(redis=private_redis.url)
    worker = serving(stack)
    worker.freeze()
    trim_journal(stack, keep=30)
    redis.Redis.from_url(private_redis.url).flushall()
    answer(stack, range(100, 110))
    worker.thaw()
    assert_stops_saying(worker, "journal", "trimmed", "Restore")
    assert len(stack.read(stack.topics.predictions)) == 100


def test_a_recreated_decisions_topic_is_given_the_current_decisions_again(stack):
    serving(stack)
    current = stack.read_json(stack.topics.decisions)[-1]
    stack.recreate(stack.topics.decisions, 1, KEPT_FOR_EVER)
    assert stack.read_json(stack.topics.decisions, at_least=1) == [current]


def test_input_trimmed_before_it_was_read_is_skipped_only_on_request(stack):
    serving(stack).stop()
    answer(stack, range(100, 150))
    trim(stack, stack.topics.gameplay, keep=10)
    assert_stops_saying(stack.start_worker(*ONE_PARTITION), "gameplay", "--skip-lost-input")
    assert len(stack.read(stack.topics.predictions)) == 100
    stack.start_worker(*ONE_PARTITION, "--skip-lost-input")
    assert max(predicted(stack)) == (110, "e149")


def test_a_worker_whose_redis_stays_away_stops_and_its_successor_loses_nothing(
    install, private_redis
):
    stack = install(redis=private_redis.url)
    worker = serving(stack, "--patience", 10, *DOOMED)
    private_redis.kill()
    answer(stack, range(100, 150))
    assert_stops_saying(worker, "Redis")
    private_redis.start()
    stack.start_worker(*ONE_PARTITION)
    assert predicted(stack) == {(number + 1, f"e{number}") for number in range(150)}


def test_a_worker_whose_broker_stays_away_stops_rather_than_idling(install, private_kafka):
    worker = serving(install(kafka=private_kafka.address), "--patience", 10)
    private_kafka.kill()
    assert_stops_saying(worker, "Kafka")
