"""The worker, the client and the commands, on servers that demand TLS and a login."""

import pytest

from learnstream.client import Publisher, Subscriber
from learnstream.schemas.events import Response
from tests.support.comparing import json_lines
from tests.support.installation import Installation
from tests.support.secured import KAFKA_PASSWORD, REDIS_PASSWORD, secured_servers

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
        assert subscriber.wait_for(answer, timeout=120).response.predicted == pytest.approx(0.4125)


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
    assert stack.prefix in output_of("status")
    output_of("erase", "s1", "--yes")
    assert {event["student_id"] for event in json_lines(output_of("export"))} == {"s2"}
    assert worker.stop() == 0
    output_of("rebuild", "--policy", "streak")
    stack.start_worker("--policy", "streak")
    stack.settle()
    assert_no_password(stack.logs() + "".join(done.stdout + done.stderr for done in said))


@pytest.mark.parametrize("login", ["PLAIN", "SCRAM-SHA-256", "client certificate"])
def test_worker_and_client_log_in_each_other_way(connect, secured, login):
    by_certificate = login == "client certificate"
    stack = (
        connect(secured.client_certificate) if by_certificate else connect(kafka_mechanism=login)
    )
    stack.start_worker()
    answer_through_the_client(stack)


@pytest.mark.parametrize(
    ("mistake", "commands", "words"),
    [
        ("Kafka password", ["worker", "tail"], ["Kafka", "password"]),
        ("Kafka authority", ["worker", "tail"], ["Kafka", "certificate"]),
        ("Redis password", ["worker"], ["Redis", "password"]),
        ("Redis authority", ["worker"], ["Redis", "certificate"]),
    ],
)
def test_a_failed_login_or_an_untrusted_server_is_named(connect, secured, mistake, commands, words):
    wrong_url = f"rediss://:{WRONG_PASSWORD}@{secured.redis['redis'].rpartition('@')[2]}"
    stack = connect(
        **{
            "Kafka password": {"kafka_password": WRONG_PASSWORD},
            "Kafka authority": {"kafka_ca_file": secured.other_authority},
            "Redis password": {"redis": wrong_url},
            "Redis authority": {"redis_ca_file": secured.other_authority},
        }[mistake]
    )
    running = [stack.start(name, *["predictions"][: name == "tail"]) for name in commands]
    for process in running:
        assert process.exit_status() == 1
        assert all(word in process.log.splitlines()[-1] for word in words), process.log
        assert "Traceback" not in process.log
        assert_no_password(process.log)
