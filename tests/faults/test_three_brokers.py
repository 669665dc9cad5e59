"""On three brokers: one of them freezes, and topics have too few replicas."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from deploy.stack.kafka import three_brokers
from deploy.stack.server import HOST, free_port
from learnstream.client import Publisher, Subscriber
from learnstream.schemas.events import Response
from tests.agents.helpers import serve
from tests.support.installation import Installation
from tests.support.waiting import wait_until

pytestmark = pytest.mark.integration

RESUMES_WITHIN_SECONDS = 15
_numbers = count()


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with three_brokers(tmp_path_factory.mktemp("brokers")) as nodes:
        yield nodes


@pytest.fixture
def stack(brokers, redis_url, tmp_path):
    addresses = ",".join(node.address for node in brokers)
    installation = Installation(tmp_path, kafka=addresses, redis=redis_url)
    yield installation
    installation.kill_all()


def round_trip(publisher, subscriber):
    """Enough students to need every partition, and so every broker."""
    answers = [
        Response(event_id=f"e{next(_numbers)}", student_id=f"s{number}", correct=True)
        for number in range(40)
    ]
    publisher.publish(answers)
    for answer in answers:
        subscriber.wait_for(answer, timeout=200)
    return time.monotonic()


def through_the_gateway(port):
    """Posts until all are applied: a post that Kafka keeps waiting comes back as pending."""
    answers = [
        {"type": "response", "event_id": f"e{next(_numbers)}", "student_id": f"s{number}"}
        | {"correct": True}
        for number in range(40)
    ]

    def is_applied():
        reply = httpx.post(f"http://{HOST}:{port}/v1/events", json=answers, timeout=200)
        return "pending" not in {
            one["status"] for one in reply.raise_for_status().json()["results"]
        }

    wait_until(is_applied, "the gateway to have every answer applied", every=0.3)
    return time.monotonic()


def test_too_few_replicas_are_reported_and_the_default_is_three(stack):
    worker = serve(stack, "--replicas", 1)
    assert "too few replicas" not in worker.log
    worker.stop()
    serve(stack).wait_for_log("too few replicas")
    status = json.loads(stack.run("status", "--json", exits=None).stdout)
    assert status["replicas"] == 1
    assert any("too few replicas" in problem for problem in status["problems"])


def test_work_resumes_soon_after_a_frozen_brokers_leaders_have_moved(stack, brokers):
    worker = stack.start_worker("--partitions", 6, "--http-port", 0)
    stack.wait_until_ready(worker)
    gateway = stack.start("serve", "--port", port := free_port(), "--wait-seconds", 3)
    gateway.wait_for_log("Serving on")
    through_the_gateway(port)
    with stack.admin() as admin:
        coordinator = admin.describe_topics(["__consumer_offsets"])[0]["partitions"][0]["leader_id"]
        assert (
            len(admin.describe_topics([stack.topics.journal])[0]["partitions"][0]["isr_nodes"]) == 3
        )
    frozen = brokers[coordinator - 1]  # The worst one to lose: it also holds the group.

    def leaders_have_moved():
        # A new client each time, since an old one may wait a minute for the frozen broker.
        witness = AdminClient(
            {"bootstrap.servers": brokers[coordinator % 3].address, "log_level": 0}
        )
        with suppress(KafkaException):
            return coordinator not in witness.list_topics(stack.topics.journal, 1).brokers

    with (
        Subscriber(stack.kafka) as subscriber,
        Publisher(stack.kafka) as publisher,
        ThreadPoolExecutor() as threads,
    ):
        round_trip(publisher, subscriber)
        frozen.freeze()
        try:
            resumed = threads.submit(round_trip, publisher, subscriber)
            posted = threads.submit(through_the_gateway, port)
            status = threads.submit(stack.run, "status", "--json")
            wait_until(leaders_have_moved, "Kafka to move the leaders", every=0.3)
            moved_at = time.monotonic()
            assert max(resumed.result(), posted.result()) - moved_at < RESUMES_WITHIN_SECONDS, (
                stack.logs()
            )
            assert json.loads(status.result().stdout)["replicas"] == 3

            assert worker.stop() == 0
            stack.wait_until_ready(successor := stack.start("worker", "--http-port", 0))
            round_trip(publisher, subscriber)
        finally:
            frozen.thaw()
    assert "TLS" not in worker.log + successor.log + gateway.log
