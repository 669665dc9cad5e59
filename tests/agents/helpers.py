"""What the tests of the agents do to an installation, and ask of it."""

import asyncio
import json
import re
import sys
import urllib.request
from contextlib import contextmanager
from urllib.error import HTTPError

import msgspec
import redis
from aiokafka import AIOKafkaProducer
from aiokafka.record.util import encode_varint
from kafka.admin import ConfigResource
from prometheus_client.parser import text_string_to_metric_families

from learnstream.hosts.cluster.state_reader import StateReader
from learnstream.hosts.memory import MemoryHost
from learnstream.journal.records import NO_PAST
from learnstream.schemas.events import parse_event
from learnstream.schemas.topics import student_key
from tests.support.comparing import alike, compare_outputs
from tests.support.events import as_json, struct
from tests.support.journal_replay import replay_journal
from tests.support.waiting import wait_until

SMALL = ("--partitions", 2, "--http-port", 0)
DOOMED = ("--session-timeout", 3)
"""For a worker that will end without leaving its group, whose successor must wait that long."""
LIFE = {"stop", "reason", "review_at", "retry_at", "mastered_at"}


def serve(stack, *options):
    worker = stack.start_worker(*SMALL, *options)
    stack.wait_until_ready(worker)
    return worker


def patched(code):
    """A launcher that runs `code` on the modules of the agents, and then the command."""
    start = "import os; from learnstream.agents import app"
    start += "; from learnstream.hosts.cluster import rebuild"
    return sys.executable, "-c", f"{start}\n{code}\nimport learnstream.__main__"


def play(stack, events):
    """Publish in order, and wait until the outputs are delivered."""
    stack.send(stack.topics.gameplay, map(as_json, events), partition=lambda _: 0)
    stack.settle()


def varints(*numbers):
    written = bytearray()
    for number in numbers:
        encode_varint(number, written.append)
    return bytes(written)


def send_batches(stack, batches):
    async def run():
        async with AIOKafkaProducer(**stack.kafka.client_options(), acks="all") as producer:
            for batch in batches:
                await (await producer.send_batch(batch, stack.topics.gameplay, partition=0))

    asyncio.run(run())


def exported(stack):
    lines = stack.run("export").stdout.encode().splitlines()
    return [struct(parse_event(line)) for line in lines if json.loads(line)["type"] != "mark"]


def view(stack):
    return StateReader(stack.redis, stack.prefix)


def generation_of(stack, key):
    """That of the student's state, or for one with no events the one that they would start in."""
    if state := view(stack).states([key])[0]:
        return state.generation
    student = student_key(*key)
    reading = view(stack)._look_up([student], (), 0)[student]
    return reading.pasts.get(student, NO_PAST).generation(reading.head.switch.number)


def assert_states_equal_replay(stack, engine, events, generation=1, kept=()):
    """Of the (student, skill) whose mastery was `kept` from other models, only numbers count."""
    replay = MemoryHost(engine)
    list(replay.run(map(struct, events)))
    stored = view(stack).everyone()
    assert stored.keys() == replay.states.keys()
    for key, state in replay.states.items():
        expected = engine.status(key, msgspec.structs.replace(state, generation=generation))
        lives = {"skills": {name: LIFE for who, name in kept if who == key[1]}}
        found = engine.status(key, stored[key])
        assert alike(found.model_dump(exclude=lives), expected.model_dump(exclude=lives))


def assert_equals_journal(stack, engine, outputs=True):
    """The states, and if asked every output, are those of a replay of the journal's records."""
    replayed, stored = replay_journal(stack, engine), view(stack).everyone()
    assert stored.keys() == replayed.states.keys()
    for key, state in replayed.states.items():
        assert alike(*(engine.status(key, one).model_dump() for one in (stored[key], state)))
    for role in ("predictions", "decisions") if outputs else ():
        received = [one.value for one in stack.read(getattr(stack.topics, role)) if one.value]
        assert not compare_outputs(received, getattr(replayed, role))


def compacted(stack, topic):
    """What is left of a topic once Kafka has compacted it."""
    last = {record.key: record.value for record in stack.read(topic)}
    return {key: value for key, value in last.items() if value is not None}


def stops(stack):
    """What a tutor that starts now believes: the reason for each stopped (student, skill)."""
    decisions = map(json.loads, compacted(stack, stack.topics.decisions).values())
    return {(one["student_id"], one["skill"]): one["reason"] for one in decisions if one["stop"]}


def true_stops(engine, events):
    replay = MemoryHost(engine)
    list(replay.run(map(struct, events)))
    return {
        (student_id, name): skill.reason
        for (_, student_id), state in replay.states.items()
        for name, skill in state.skills.items()
        if skill.reason
    }


def redis_contents(client, prefix):
    """Every key of a prefix, with its value."""
    readers = {b"hash": client.hgetall, b"set": client.smembers, b"string": client.get}
    return {
        key: readers.get(client.type(key), lambda key: client.lrange(key, 0, -1))(key)
        for key in client.scan_iter(f"{{{prefix}:*", count=10_000)
    }


def trim(stack, topic, keep):
    with stack.admin() as admin:
        admin.delete_records({at: end - keep for at, end in stack.ends(admin, topic).items()})


def trim_journal(stack, keep):
    def set_cleanup(policy):
        config = ConfigResource("topic", stack.topics.journal, {"cleanup.policy": policy})
        with stack.admin() as admin:
            admin.alter_configs([config])

    set_cleanup("compact,delete")
    trim(stack, stack.topics.journal, keep)
    set_cleanup("compact")


def wipe(stack):
    client = redis.Redis.from_url(stack.redis.redis)
    client.delete(*client.scan_iter(f"{{{stack.prefix}:*", count=10_000))


@contextmanager
def rolled_back(stack, worker):
    """A private Redis forgets, at the end, all that was written inside."""
    server = redis.Redis.from_url(stack.redis.redis)
    worker.freeze()
    earlier = {key: server.dump(key) for key in server.scan_iter()}
    worker.thaw()
    yield
    with server.pipeline() as rollback:
        rollback.flushall()
        for key, value in earlier.items():
            rollback.restore(key, 0, value)
        rollback.execute()


def get(worker, path):
    """The status and text of one of a worker's endpoints."""
    address = re.search(r"http://\S+", worker.log)[0]
    try:
        with urllib.request.urlopen(address + path, timeout=60) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def metric(worker, name, **labels):
    """The sum of the series that have these labels."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(get(worker, "/metrics")[1])
        for sample in family.samples
        if sample.name == f"learnstream_{name}" and labels.items() <= sample.labels.items()
    )


def wait_until_caught_up(stack):
    wait_until(stack.caught_up, stack.logs, every=0.5)
