import subprocess
import sys
from collections import defaultdict

import pytest

from deploy.stack.server import free_port
from learnstream.broker import admin as broker_admin
from learnstream.client import Publisher, Subscriber
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import Action, Response, parse_event
from learnstream.schemas.topics import student_key

ANSWER = {"type": "response", "event_id": "e1", "student_id": "ada", "correct": True}


def test_a_students_events_of_every_type_share_a_partition_in_order(bare):
    events = [
        Response(event_id=f"e{number}", student_id=f"s{number % 7}", correct=True)
        if number % 3
        else Action(event_id=f"e{number}", student_id=f"s{number % 7}", action="read")
        for number in range(2500)
    ]
    with Publisher(bare.kafka) as publisher:
        assert publisher.publish(iter(events)) == len(events)
        records = bare.read(bare.topics.gameplay)
    received = defaultdict(list)
    for record in records:
        received[record.key, record.partition].append(parse_event(record.value))
    assert len(received) == 7
    for (key, _), own in received.items():
        assert own == [event for event in events if student_key("default", event.student_id) == key]


def test_settings_come_from_the_environment(bare, monkeypatch):
    for name, value in bare.env.items():
        monkeypatch.setenv(name, value)
    with Publisher() as publisher:
        assert publisher.publish(ANSWER) == 1
    assert bare.read_json(bare.topics.gameplay) == [ANSWER]
    monkeypatch.setenv("LEARNSTREAM_KAFKA_TLS", "perhaps")
    with pytest.raises(InputError, match="kafka_tls"):
        Publisher()


def test_a_bad_event_is_refused_before_it_is_sent(bare):
    with Publisher(bare.kafka) as publisher, pytest.raises(InputError, match="skill: Extra"):
        publisher.publish(ANSWER | {"skill": "slope"})
    assert bare.read(bare.topics.gameplay) == []


def test_a_record_that_kafka_refuses_is_raised(stack):
    with stack.admin() as admin:
        small = {"num_partitions": 1, "configs": {"max.message.bytes": "500"}}
        admin.create_topics({stack.topics.gameplay: small})
    with Publisher(stack.kafka) as publisher:
        with pytest.raises(OperationError, match="confirmed only the first 0"):
            publisher.publish(ANSWER | {"item": "x" * 1000})
        assert publisher.publish(ANSWER) == 1


@pytest.mark.parametrize("client", [Publisher, Subscriber])
def test_missing_topics_are_an_error_that_names_the_remedy(stack, client, monkeypatch):
    monkeypatch.setattr(broker_admin, "TOPIC_SECONDS", 0.5)
    with pytest.raises(OperationError, match=f"no topic {stack.prefix}.*learnstream worker"):
        client(stack.kafka)


@pytest.mark.parametrize("client", [Publisher, Subscriber])
def test_a_broker_that_is_not_there_is_an_error_that_names_it(client, monkeypatch):
    monkeypatch.setattr(broker_admin, "CONNECT_SECONDS", 0.5)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(OperationError, match=f"{address} does not answer: Connection refused"):
        client(KafkaSettings(kafka=address))


FORKING = """
import faulthandler, os, sys, psutil
from learnstream.client import Publisher, Subscriber

def use(event_id):
    publisher.publish({"type": "action", "event_id": event_id, "student_id": "s", "action": "a"})
    assert list(subscriber.backlog()) == list(subscriber.read(timeout=0)) == []

with Publisher() as publisher, Subscriber() as subscriber:
    use("before")
    for name in ("child", None):
        if not os.fork():
            faulthandler.dump_traceback_later(60, exit=True)
            sys.exit(name and use(name))
        assert os.wait()[1] == 0
        assert psutil.Process().num_threads() == 1, "a thread could have held a lock in the fork"
    use("parent")
"""


def test_clients_from_before_a_fork_work_on_both_sides_and_let_the_child_end(bare):
    bare.run("-c", FORKING, launcher=[sys.executable])
    stored = [event["event_id"] for event in bare.read_json(bare.topics.gameplay)]
    assert stored == ["before", "child", "parent"]


def test_importing_the_client_brings_no_heavy_library():
    code = "import sys, learnstream.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "confluent_kafka" in loaded
    assert not {"faust", "fastapi", "numpy", "polars", "redis", "torch", "typer"} & set(loaded)
