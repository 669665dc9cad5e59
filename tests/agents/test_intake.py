"""Whatever a game sends, its neighbours are served and nothing vanishes."""

import asyncio
import base64
import json
import os
from contextlib import closing

from aiokafka import AIOKafkaProducer
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import KafkaProducer

from learnstream.engine.engine import Engine
from learnstream.models.bundle_files import save_bundle
from tests.agents.helpers import assert_states_equal_replay, exported, metric, serve, view
from tests.engine.helpers import answers, bkt_bundle
from tests.formats.samples import attempt, envelope, grade
from tests.support.events import as_json
from tests.support.waiting import wait_until

XAPI = {
    "id": "6690e6c9-3ef0-4ed3-8b37-7f3964730bee",
    "actor": {"account": {"homePage": "https://game.example", "name": "ann"}},
    "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
    "object": {"id": "https://game.example/q1"},
    "result": {"success": True},
}
VOID = XAPI | {
    "id": "00000000-0000-4000-8000-000000000002",
    "verb": {"id": "http://adlnet.gov/expapi/verbs/voided"},
    "object": {"objectType": "StatementRef", "id": "00000000-0000-4000-8000-00000000dead"},
}


def send(stack, values, topic=None):
    stack.send(topic or stack.topics.gameplay, values, partition=lambda _: 0)


def letters(stack):
    stack.settle()
    found = stack.read_json(stack.topics.dead_letters)
    for letter in found:
        letter["value"] = base64.urlsafe_b64decode(letter["value"])
    return found


def test_unusable_records_become_dead_letters_and_their_neighbours_are_applied(stack, tmp_path):
    save_bundle(bkt_bundle(0.2, 0.1, 0.2, 0.1), tmp_path / "bundle")
    (tmp_path / "skills.csv").write_text("item,skills\nhttps://game.example/q1,slope\n")
    worker = serve(stack, "--model", tmp_path / "bundle", "--item-skills", tmp_path / "skills.csv")
    good = [as_json(event) for event in answers("101", student_id="kim-private")]
    (conflict,) = answers("0", student_id="kim-private")
    (stray,) = answers("1", course="chemistry")
    bad = {
        b"\xff{": "invalid",
        b"": "invalid",
        good[0].replace(b"true", b"NaN"): "invalid",
        os.urandom(1_000_000): "invalid",
        b'LS1X{"at":1e9}': "invalid",
        json.dumps(VOID).encode(): "voided",
        as_json(conflict): "conflict",
        as_json(stray): "unknown_course",
    }
    send(stack, [good[0], *bad, good[1], good[0], json.dumps(XAPI).encode(), good[2]])
    send(stack, [b'{"type":"erasure","student_id":"kim-private"}'], stack.topics.responses)
    stack.send(stack.topics.journal, [good[1]], key=lambda _: b"k")

    found = {letter["value"]: letter for letter in letters(stack)}
    assert {value: found[value]["kind"] for value in bad} == bad
    assert len(found) == len(bad) + 2
    assert found[b""]["origin"] == {"topic": stack.topics.gameplay, "partition": 0, "offset": 2}
    assert "chemistry" in found[as_json(stray)]["cause"]
    assert "straight to the journal" in found[good[1]]["cause"]

    states = view(stack).everyone()
    assert sorted(state.skills["slope"].attempts for state in states.values()) == [1, 3]
    assert len(stack.read(stack.topics.predictions)) == 5
    assert metric(worker, "dead_letters_total", kind="invalid") == 7
    assert metric(worker, "duplicates_total") == 1
    assert "kim-private" not in worker.log


def test_caliper_grades_are_answers_and_a_bad_member_does_not_hold_up_the_envelope(stack):
    serve(stack)
    retry = grade(0, 5, 3, object=attempt(count=2))
    record = json.dumps(envelope(grade(5, 5, 1), grade(2, 5, 2), retry)).encode()
    send(stack, [record], stack.topics.responses)
    (letter,) = letters(stack)
    assert (letter["value"], "--pass-mark" in letter["cause"]) == (record, True)
    answered = [one["response"] for one in stack.read_json(stack.topics.predictions)]
    assert [(one["item"], one["correct"]) for one in answered] == [
        ("https://school.test/q1", True),
        ("https://school.test/q1", False),
    ]


def test_every_codec_transactions_and_large_records_are_read(stack, frozen):
    serve(stack)
    options, expected = stack.kafka.client_options(), []
    # Together these pass the largest batch that a broker takes.
    heavy = {f"v{number}": "x" * 1000 for number in range(60)}
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        events = answers("10" * 15, student_id=codec, values=heavy)
        expected += events
        send_compressed(options, stack.topics.gameplay, codec, map(as_json, events))
    send_compressed(options, stack.topics.gameplay, "gzip", [b" x" * 2_000_000])

    with closing(KafkaProducer(**options, transactional_id=stack.prefix)) as producer:
        producer.init_transactions()
        for student_id, end in [("aborted", "abort_transaction"), ("kept", "commit_transaction")]:
            producer.begin_transaction()
            (event,) = answers("1", student_id=student_id)
            producer.send(stack.topics.responses, as_json(event), partition=0).get()
            getattr(producer, end)()

    (letter,) = letters(stack)
    assert "only the first" in letter["cause"]
    assert_states_equal_replay(stack, Engine(learn=False), [*expected, event])


def test_records_behind_an_open_transaction_count_as_lag_and_status_names_the_cause(stack):
    worker, topic = serve(stack), stack.topics.gameplay
    first, *others = map(as_json, answers("1" * 21))
    with closing(KafkaProducer(**stack.client_options, transactional_id=stack.prefix)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, first, partition=0).get()
        send(stack, others)
        wait_until(lambda: metric(worker, "lag_records", topic="gameplay") == 21, "the lag")
        status = json.loads(stack.run("status", "--json", exits=None).stdout)
        assert status["waiting"]["gameplay"] == 21
        assert any("21 records wait behind an open transaction" in one for one in status["notes"])
        producer.commit_transaction()
    wait_until(lambda: metric(worker, "lag_records", topic="gameplay") == 0, "the lag to go")


def send_compressed(options, topic, codec, values):
    # aiokafka has all four codecs, where kafka-python needs a library for each.
    async def run():
        sizes = {"max_batch_size": 10_000_000, "max_request_size": 10_000_000}
        async with AIOKafkaProducer(**options, **sizes, compression_type=codec) as producer:
            await asyncio.gather(*[await producer.send(topic, one, partition=0) for one in values])

    asyncio.run(run())


IDS = st.sampled_from(["{a}", "a:b", "}{", "学生", "*", "\x00", " "]) | st.text(max_size=4)
NUMBERS = st.floats() | st.integers() | st.sampled_from([1e15, -1e15, 1e308])
DATES = st.datetimes().map(lambda moment: moment.isoformat() + "Z")
RECORDS = st.binary(max_size=20) | st.fixed_dictionaries(
    {"type": st.just("response"), "event_id": IDS, "student_id": IDS, "correct": st.booleans()},
    optional={
        "course": IDS,
        "group": IDS,
        "skills": st.lists(IDS, max_size=3),
        "timestamp": DATES,
        "values": st.dictionaries(IDS, NUMBERS, max_size=2),
    },
).map(lambda fields: json.dumps(fields).encode())


def test_hostile_records_neither_stall_a_partition_nor_corrupt_a_state(stack, frozen):
    records = []

    @settings(max_examples=400)
    @given(RECORDS)
    def collect(record):
        records.append(record)

    collect()
    worker = serve(stack)
    send(stack, records)
    refused = len(letters(stack))
    applied = len(stack.read(stack.topics.predictions))
    assert min(applied, refused) > 50
    assert applied + refused + metric(worker, "duplicates_total") == len(records)
    assert_states_equal_replay(stack, Engine(learn=False), exported(stack))
