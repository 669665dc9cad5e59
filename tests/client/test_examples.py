"""Outside programs against a real worker."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.stack.kafka import java
from deploy.stack.server import free_port
from learnstream.client import Publisher, Subscriber, Tombstone
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Response
from learnstream.schemas.topics import decision_key
from tests.support.processes import run_cli
from tests.support.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
ALONE = f"""
import runpy, sys
sys.modules["learnstream"] = None
runpy.run_path({str(EXAMPLES)!r} + "/" + sys.argv[1])
"""


@pytest.fixture
def served(stack):
    stack.wait_until_ready(stack.start_worker("--partitions", 2))
    return stack


def answer(event_id, *, correct=True):
    return Response(event_id=event_id, student_id="ada", skills=("slope",), correct=correct)


def test_the_game_gets_a_prediction_for_every_event_and_the_tutor_obeys_each_stop(served):
    played = served.run(EXAMPLES / "game.py", launcher=[sys.executable]).stdout
    count = int(re.match(r"Published (\d+)", played)[1])
    predictions = served.read_json(served.topics.predictions, at_least=count)
    assert [prediction["seq"] for prediction in predictions] == list(range(1, count + 1))

    tutored = served.run(EXAMPLES / "kafka_tutor.py", launcher=[sys.executable]).stdout
    served.settle()
    player = predictions[0]["student_id"]
    stops = [
        (decision["skill"], decision["reason"], decision["attempts"])
        for decision in served.read_json(served.topics.decisions)
        if decision["student_id"] != player
    ]
    assert len(stops) == 3
    assert stops == [
        (skill, reason, len(re.findall(f"^{skill}: ", tutored, re.MULTILINE)))
        for skill, reason in re.findall(r"STOP (.+): (\w+)", tutored)
    ]


def test_a_game_and_a_tutor_need_only_kafka_python(served):
    python = [sys.executable, "-c", ALONE]
    tutor = served.start("plain_tutor.py", launcher=python)
    student = served.run("plain_game.py", launcher=python).stdout.split()[-1]
    wait_until(lambda: tutor.output.count("\n") == 2 or not tutor.alive, served.logs)
    repeat = served.read(served.topics.decisions)[0]
    served.send(
        repeat.topic, [repeat.value], key=lambda _: repeat.key, partition=lambda _: repeat.partition
    )
    served.run("erase", student)
    wait_until(lambda: tutor.output.count("forgotten") == 2 or not tutor.alive, served.logs)
    heard = [
        "sums: mastered",
        "fractions: wheel_spinning",
        "sums: forgotten",
        "fractions: forgotten",
    ]
    assert sorted(tutor.output.splitlines()) == sorted(f"{student}, {one}" for one in heard)


def test_the_manuals_program_for_asyncio_runs(served):
    manual = (EXAMPLES.parent / "docs/tutors.md").read_text("utf-8")
    code = re.search(r"```python\n(import asyncio.*?)```", manual, re.DOTALL)[1]
    assert 0 < float(served.run("-c", code, launcher=[sys.executable]).stdout) < 1


def test_javascript_and_kafkas_own_producer_reach_the_same_student(served):
    port = free_port()
    secret = {"LEARNSTREAM_TOKEN_SECRET": "only-for-this-test-" * 2}
    gateway = served.start("serve", "--port", port, "--wait-seconds", 120, env=secret)
    token = served.run("token", "player", "--student", "ada", env=secret).stdout.strip()
    producer = java(
        "org.apache.kafka.tools.ConsoleProducer",
        *("--bootstrap-server", served.kafka.kafka, "--topic", served.topics.responses),
        *("--property", "parse.key=true", "--property", "key.separator=|"),
    )
    lines = "".join(f"ada|{answer(name).model_dump_json()}\n" for name in ("e1", "e2"))
    subprocess.run(producer, input=lines, text=True, check=True)
    served.read_json(served.topics.predictions, at_least=2)

    gateway.wait_for_log("Serving on")
    script = ["node", EXAMPLES / "publish.mjs"]
    posted = run_cli(f"http://127.0.0.1:{port}", launcher=script, env={"LEARNSTREAM_TOKEN": token})
    status, skill = posted.stdout.split(" ", 1)
    assert (status, json.loads(skill)["attempts"]) == ("applied", 3)


def test_a_tutor_learns_of_a_refusal_and_of_an_erasure(served):
    answers = [answer(f"e{number}") for number in range(10)]
    with Subscriber(served.kafka, topics=["decisions"]) as tutor, Publisher(served.kafka) as game:
        game.publish(answers)
        assert tutor.wait_for(answers[-1], timeout=120).seq == 10
        assert next(tutor.read(timeout=120)).reason == "mastered"

        changed = answer("e3", correct=False)
        game.publish(changed)
        with pytest.raises(InputError, match=r"'e3' was refused.*other content"):
            tutor.wait_for(changed, timeout=120)

        served.run("erase", "ada")
        assert next(tutor.read(timeout=120)) == Tombstone(
            key=decision_key("default", "ada", "slope")
        )
