"""An installation of release 0.1.0 moves on when a worker starts. Never regenerate the fixture.

That release wrote it, with its starter: ann has 14 right answers and repeats three, ben 14 wrong,
and cal three right. dee has 14 right, and then ten wrong from a week before. kim was erased.
"""

import json
from contextlib import closing
from pathlib import Path

import pytest
import redis
from kafka import KafkaProducer
from kafka.errors import BrokerResponseError

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.kafka.topics import TopicAdmin
from tests.agents.helpers import (
    SMALL,
    assert_equals_journal,
    play,
    redis_contents,
    serve,
    stops,
    trim,
    trim_journal,
    view,
    wait_until_caught_up,
)
from tests.engine.helpers import answers
from tests.support.waiting import wait_until

RELEASED = json.loads((Path(__file__).parent / "fixtures" / "installation-1.json").read_text())


def install_released(stack):
    with closing(TopicAdmin(stack.kafka)) as admin:
        journal_id = admin.prepare(2)[stack.topics.journal].id
    with stack.admin() as admin:
        admin.delete_topics([stack.topics.evidence, stack.topics.revocations])
    with closing(KafkaProducer(**stack.client_options)) as producer:
        for role in ("journal", "decisions"):
            for one in RELEASED[role]:
                value, key = one["value"] and one["value"].encode(), one["key"].encode()
                topic, at = getattr(stack.topics, role), one["partition"]
                producer.send(topic, value, key, partition=at, timestamp_ms=one["timestamp"])
        producer.flush()
    server = redis.Redis.from_url(stack.redis.redis)
    for name, content in RELEASED["redis"].items():
        key = name.replace("PREFIX", stack.prefix)
        if isinstance(content, list):
            server.sadd(key, *map(bytes.fromhex, content))
            continue
        fields = {bytes.fromhex(field): bytes.fromhex(value) for field, value in content.items()}
        if key.endswith(":head"):
            fields[b"body"] = json.dumps(json.loads(fields[b"body"]) | {"journal_id": journal_id})
        server.hset(key, mapping=fields)
    return server


def test_the_same_command_keeps_every_student_and_moves_them_to_the_new_starter(stack):
    server, engine = install_released(stack), Engine()
    old_keys = {key for key in redis_contents(server, stack.prefix) if not key.endswith(b":head")}
    before, were = view(stack).everyone(), stops(stack)
    assert were["dee", "slope"] == "wheel_spinning"

    other = stack.start_worker(*SMALL, "--policy", "streak")
    assert other.exit_status() == 1
    assert "--policy is calibrated, not streak" in other.log
    assert len(stack.read(stack.topics.journal)) == len(RELEASED["journal"])

    serve(stack)
    wait_until_caught_up(stack)
    now = view(stack).everyone()
    assert {key: state.seq for key, state in now.items()} == {
        key: state.seq for key, state in before.items()
    }
    assert {state.model for state in now.values()} == {engine.course("default").id}
    assert view(stack).learnt(engine).answers("default") == sum(one.seq for one in now.values())
    assert [now["default", who].generation for who in ("ann", "dee")] == [2, 3]
    assert_equals_journal(stack, engine, outputs=False)

    true = {
        (who, name): skill.reason
        for (_, who), state in now.items()
        for name, skill in state.skills.items()
        if skill.reason
    }
    wait_until(lambda: stops(stack) == true, "the decisions that changed")
    assert true.get(("dee", "slope")) != "wheel_spinning"
    news = [one for one in stack.read_json(stack.topics.decisions) if one["generation"] > 1]
    changed = [pair for pair in were | true if were.get(pair) != true.get(pair)]
    assert sorted((one["student_id"], one["skill"]) for one in news) == sorted(changed)
    wait_until(
        lambda: not old_keys & redis_contents(server, stack.prefix).keys(), "the old keys to go"
    )

    play(stack, answers("1", student_id="kim") + answers("1", start=99, student_id="ann"))
    assert [one["seq"] for one in stack.read_json(stack.topics.predictions)] == [15]


def test_a_trimmed_journal_refuses_the_upgrade_and_leaves_all_as_that_release_had_it(stack):
    server = install_released(stack)
    with pytest.raises(BrokerResponseError):
        trim(stack, stack.topics.journal, keep=5)
    trim_journal(stack, keep=5)
    before = redis_contents(server, stack.prefix), stack.read(stack.topics.journal)

    worker = stack.start_worker(*SMALL)
    assert worker.exit_status() == 1
    assert "was trimmed" in worker.log
    assert (redis_contents(server, stack.prefix), stack.read(stack.topics.journal)) == before
