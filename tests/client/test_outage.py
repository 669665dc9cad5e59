from concurrent.futures import ThreadPoolExecutor

import pytest

from learnstream.broker import records
from learnstream.client import Publisher, Subscriber
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Response
from tests.client.outputs import emit, prediction

FIRST, SECOND = (Response(event_id=name, student_id="ada", correct=True) for name in ("e1", "e2"))


def test_a_long_outage_is_raised_and_the_same_clients_work_after_it(
    install, private_kafka, monkeypatch
):
    monkeypatch.setattr(records, "OUTAGE_SECONDS", 300)  # A loaded machine restarts Kafka slowly.
    stack = install(kafka=private_kafka.address)
    with stack.admin() as admin:
        admin.create_topics({name: {"num_partitions": 1} for name in stack.topics})
    with (
        Subscriber(stack.kafka) as subscriber,
        Publisher(stack.kafka) as patient,
        ThreadPoolExecutor() as threads,
    ):
        with monkeypatch.context() as patch:
            patch.setattr(records, "OUTAGE_SECONDS", 1)
            hasty = Publisher(stack.kafka)
        private_kafka.kill()
        listening = threads.submit(next, subscriber.read(timeout=300))
        with pytest.raises(OperationError, match="confirmed only the first 0"):
            hasty.publish(SECOND)
        publishing = threads.submit(patient.publish, FIRST)
        private_kafka.start()
        assert publishing.result() == 1
        with hasty:
            assert hasty.publish(SECOND) == 1
        assert [sent["event_id"] for sent in stack.read_json(stack.topics.gameplay)] == ["e1", "e2"]
        emit(stack, prediction(1))
        assert listening.result() == prediction(1)
