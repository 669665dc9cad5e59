"""The worker, the client and the commands, on servers that demand TLS and a login."""

import asyncio
import re
import ssl

import httpx
import pytest

from deploy.stack.server import HOST, free_port, listening
from learnstream.client import Publisher, Subscriber
from learnstream.hosts.cluster.kafka.connection import Connection
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Response
from tests.support.comparing import json_lines
from tests.support.installation import Installation
from tests.support.secured import KAFKA_PASSWORD, REDIS_PASSWORD, secured_servers
from tests.support.waiting import wait_until

pytestmark = pytest.mark.integration

WRONG_PASSWORD = "not-the-password"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secured_servers(tmp_path_factory.mktemp("secured")) as servers:
        yield servers


@pytest.fixture
def connect(secured, tmp_path):
    made = []

    def make(kafka=secured.sasl, **changes):
        made.append(Installation(tmp_path, **kafka | secured.redis | changes))
        return made[-1]

    yield make
    for installation in made:
        installation.kill_all()


def assert_no_password(text):
    for password in (KAFKA_PASSWORD, REDIS_PASSWORD, "test%40password", WRONG_PASSWORD):
        assert password not in text


def answer_through_the_client(stack):
    answer = Response(event_id="e0", student_id="s1", skills=("slope",), correct=True)
    with Subscriber(stack.kafka) as subscriber, Publisher(stack.kafka) as publisher:
        publisher.publish(answer)
        assert subscriber.wait_for(answer, timeout=120).skills["slope"].attempts == 1


def test_every_command_works_over_tls_with_passwords(connect, tmp_path):
    stack = connect()
    worker = stack.start_worker()
    answer_through_the_client(stack)
    log = tmp_path / "answers.csv"
    log.write_text("student_id,skills,correct\n" + "s2,slope,1\n" * 12)
    said = [stack.run("publish", log)]
    stack.send(stack.topics.responses, [b"not an event"])
    stack.settle()

    def output_of(*arguments):
        said.append(stack.run(*arguments))
        return said[-1].stdout

    assert len(json_lines(output_of("tail", "predictions", "--no-follow"))) == 13
    assert len(json_lines(output_of("dead-letters"))) == 1
    assert "2 in 'default'" in output_of("status")
    output_of("erase", "s1")
    mark, *lines = json_lines(output_of("export"))
    assert mark["erased_at"]
    assert {line["student_id"] for line in lines if line["type"] != "mark"} == {"s2"}
    assert worker.stop() == 0
    output_of("rebuild", "--policy", "streak")
    stack.start_worker("--policy", "streak")
    stack.settle()
    assert_no_password(stack.logs() + "".join(done.stdout + done.stderr for done in said))


def test_the_gateway_fronts_the_secured_servers(connect):
    stack, port = connect(), free_port()
    stack.wait_until_ready(stack.start_worker())
    gateway = stack.start("serve", "--port", port)
    wait_until(lambda: listening(port) or not gateway.alive, "the gateway")
    answer = {"type": "response", "event_id": "e1", "student_id": "s1", "correct": True}

    def status():
        reply = httpx.post(f"http://{HOST}:{port}/v1/events", json=answer, timeout=120)
        return reply.json()["results"][0]["status"]

    wait_until(lambda: status() in ("applied", "duplicate"), stack.logs)
    assert_no_password(stack.logs())


@pytest.mark.parametrize("login", ["PLAIN", "SCRAM-SHA-256", "client certificate"])
def test_worker_and_client_log_in_each_other_way(connect, secured, login):
    by_certificate = login == "client certificate"
    stack = (
        connect(secured.client_certificate) if by_certificate else connect(kafka_mechanism=login)
    )
    stack.start_worker()
    answer_through_the_client(stack)


def start_aiokafka(settings):
    async def run():
        connection = Connection(settings, patience=60)
        try:
            await connection.start()
        finally:
            await connection.stop()

    asyncio.run(run())


def test_an_authority_that_librdkafka_trusts_serves_under_python_3_13s_defaults(
    connect, monkeypatch
):
    def strict(*arguments, usual=ssl.create_default_context, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    stack = connect()
    start_aiokafka(stack.kafka)
    assert RedisClient(stack.redis).run([("ECHO", "heard")]) == [b"heard"]


def test_aiokafka_too_names_an_untrusted_server(connect, secured):
    with pytest.raises(OperationError, match=r"certificate verify failed.*TLS settings"):
        start_aiokafka(connect(kafka_ca_file=secured.other_authority).kafka)


def test_a_failed_login_or_an_untrusted_server_is_named(connect, secured):
    wrong_url = f"rediss://:{WRONG_PASSWORD}@{secured.redis['redis'].rpartition('@')[2]}"
    worker, tail = ["worker", "--http-port", 0], ["tail", "predictions"]
    mistakes = [
        ({"kafka_password": WRONG_PASSWORD}, [worker, tail], "Kafka.*(password|SASL)"),
        ({"kafka_ca_file": secured.other_authority}, [worker, tail], "Kafka.*certificate"),
        ({"redis": wrong_url}, [worker], "Redis.*password"),
        ({"redis_ca_file": secured.other_authority}, [worker], "Redis.*certificate"),
    ]
    running = [
        (connect(**mistake).start(*command), message)
        for mistake, commands, message in mistakes
        for command in commands
    ]
    for process, message in running:
        assert process.exit_status() == 1
        assert re.match(f"error: {message}", process.log.splitlines()[-1]), process.log
        assert "Traceback" not in process.log
        assert_no_password(process.log)
