"""Logs go through Kafka, two workers and Redis, and what comes out equals `replay`."""

import gzip
import zlib
from itertools import islice

import pytest
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.state_reader import StateReader
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.events import dump_event
from learnstream.simulation import simulate_class
from learnstream.web.demo import BUNDLE
from tests.agents.helpers import assert_equals_journal, exported, wait_until_caught_up
from tests.shared_data import SHARED, needs_shared
from tests.support.events import as_json
from tests.support.streaming import assert_equals_replay, received

pytestmark = pytest.mark.usefixtures("frozen")

MODEL = ("--model", BUNDLE)


def start_two_workers(stack, *options):
    workers = [stack.start("worker", "--http-port", 0, *options) for _ in range(2)]
    stack.wait_until_ready(*workers)
    return workers


def first_rows(source, count, target, step=1):
    with gzip.open(source, "rb") as rows:
        target.write_bytes(next(rows) + b"".join(islice(rows, 0, count * step, step)))
    return target


def write_answers(log, count, dated=True):
    """Some rows are equal in every column, and are separate answers all the same."""
    lines = ["student_id,skills,correct,timestamp"]
    for row in range(count):
        lines.append(
            f"s{row % 5},slope,{int(row % 7 > 1 or row % 5 == 0)},2026-01-05T09:{row // 20:02}:00Z"
        )
    log.write_text("\n".join(line if dated else line.rpartition(",")[0] for line in lines))
    return log


def test_a_simulated_class_gets_the_predictions_and_decisions_of_replay(stack, simulated_files):
    logs = (simulated_files.events, "--profile", simulated_files.profile)
    workers = start_two_workers(stack, *MODEL)
    stack.run("publish", *logs)
    outputs = assert_equals_replay(stack, *logs, *MODEL)
    assert len(outputs[0]["posttest"]["items"]) == 17
    assert stack.read(stack.topics.dead_letters) == []
    assert [worker.stop() for worker in workers] == [0, 0]


@needs_shared
def test_two_real_courses_are_trained_and_served_side_by_side(stack, tmp_path):
    data = SHARED / "data"
    answers = first_rows(data / "algebra05" / "train.csv.gz", 4000, tmp_path / "algebra.csv")
    play = first_rows(data / "epm" / "events.csv.gz", 3000, tmp_path / "epm.csv", step=70)
    sheet = ("--posttest", data / "epm" / "posttest.csv", "--posttest-epochs", 3)
    stack.run("train", answers, "--course", "algebra", "--out", tmp_path / "algebra")
    stack.run("train", play, "--course", "epm", *sheet, "--out", tmp_path / "epm")
    models = ("--model", tmp_path / "algebra", "--model", tmp_path / "epm")
    start_two_workers(stack, *models)

    both = tmp_path / "both.jsonl"
    for course, log in {"algebra": answers, "epm": play}.items():
        stack.run("publish", log, "--course", course)
        with both.open("a") as converted:
            converted.write(stack.run("convert", log, "--course", course).stdout)

    outputs = assert_equals_replay(stack, both, *models)
    assert sum("response" in output for output in outputs) == 4000
    assert sum(len(output.get("posttest", {}).get("items", ())) == 16 for output in outputs) == 3000


def test_publish_refuses_a_row_that_its_items_skills_take_past_the_limit(stack, tmp_path):
    log, items = tmp_path / "log.csv", tmp_path / "items.csv"
    header = ",".join(f"values.v{number}" for number in range(64))
    log.write_text(f"student_id,item,correct,{header}\ns1,q1,1" + f",{'x' * 1000}" * 64)
    items.write_text("item,skills\nq1," + "~~".join(f"{number}{'y' * 200}" for number in range(8)))
    stack.start_worker()
    refused = stack.run("publish", log, "--item-skills", items, exits=None)
    assert refused.returncode and "the limit is 65536" in refused.stderr


def test_events_with_foreign_keys_or_none_equal_a_replay_of_the_journal(stack):
    played = simulate_class(12, seed=5, steps=150).events
    events = [dump_event(event) for event in played]
    start_two_workers(stack, *MODEL, "--partitions", 4)
    stack.send(stack.topics.gameplay, events[0::4])
    stack.send(stack.topics.responses, events[1::4], key=lambda value: b"level-%d" % len(value))
    stack.send(stack.topics.gameplay, events[2::4], partition=lambda value: zlib.crc32(value) % 4)
    stack.send(stack.topics.responses, events[3::4] + events[:100])
    stack.settle()
    wait_until_caught_up(stack)

    as_sent = (
        replace(one, timestamp=one.sender_timestamp or one.timestamp, sender_timestamp=None)
        for one in exported(stack)
    )
    assert sorted(map(canonical_json, as_sent)) == sorted(map(as_json, played))
    assert_equals_journal(stack, Engine([load_bundle(BUNDLE)], learn=False))


@pytest.mark.parametrize("dated", [True, False], ids=["with timestamps", "without"])
def test_publishing_a_file_twice_changes_no_state_and_adds_no_output(stack, tmp_path, dated):
    log = write_answers(tmp_path / "answers.csv", 200, dated)
    stack.start_worker()
    stack.run("publish", log)
    outputs, states = received(stack), StateReader(stack.redis, stack.prefix).everyone()
    assert [state.seq for state in states.values()] == [40] * 5

    stack.run("publish", log)
    assert sorted(received(stack)) == sorted(outputs)
    assert StateReader(stack.redis, stack.prefix).everyone() == states
    assert stack.read(stack.topics.dead_letters) == []


def test_a_file_and_then_a_longer_export_equal_the_longer_one(stack, tmp_path):
    shorter = write_answers(tmp_path / "monday.csv", 110)
    longer = write_answers(tmp_path / "tuesday.csv", 200)
    stack.start_worker()
    stack.run("publish", shorter)
    stack.settle()
    stack.run("publish", longer)
    assert_equals_replay(stack, longer)
    assert len(exported(stack)) == 200
