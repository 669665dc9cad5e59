import json

import pytest
from kafka import KafkaProducer

from learnstream.cli.tail import on_one_line
from learnstream.schemas.dead_letters import DeadLetter, Origin
from learnstream.schemas.outputs import dump_output
from tests.client.outputs import decision, emit, tombstone
from tests.support.processes import run_cli
from tests.support.waiting import wait_until


def answer(event_id, **fields):
    return {"type": "response", "event_id": event_id, "student_id": "ada", "correct": True} | fields


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_publish_sends_a_table_and_says_that_ids_come_from_row_numbers(bare, tmp_path):
    table = tmp_path / "log.csv"
    table.write_text("user,skills,correct\nada,slope,1\nada,slope,0\n")
    done = bare.run("publish", table, "--column", "student_id=user")
    assert "row number" in done.stderr
    assert "Published 2 events" in done.stderr
    sent = lines(bare.run("tail", bare.topics.gameplay, "--no-follow").stdout)
    assert [(event["student_id"], event["correct"]) for event in sent] == [
        ("ada", True),
        ("ada", False),
    ]


def test_publish_sends_nothing_of_a_file_with_a_bad_row(bare, tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text(f"{json.dumps(answer('e1'))}\n{json.dumps(answer('e2', correct='maybe'))}\n")
    assert "correct" in bare.run("publish", log, exits=2).stderr
    assert bare.read(bare.topics.gameplay) == []


def test_tail_follows_outputs_without_repeats(bare):
    emit(bare, decision(3), decision(3), decision(4, "bo"))
    tail = bare.start("tail", "decisions", "--student", "ada")
    wait_until(lambda: tail.output, lambda: tail.log)
    emit(bare, decision(3), tombstone())
    wait_until(lambda: "tombstone" in tail.output, lambda: tail.log)
    assert tail.alive
    assert tail.output.splitlines() == [
        dump_output(decision(3)).decode(),
        tombstone().model_dump_json(),
    ]


def test_tail_reads_compressed_records_and_skips_aborted_ones(bare):
    options = bare.kafka.client_options() | {"transactional_id": bare.prefix}
    with KafkaProducer(**options, compression_type="lz4") as producer:
        producer.init_transactions()
        for end, record in [
            (producer.commit_transaction, b"k"),
            (producer.abort_transaction, b"x"),
        ]:
            producer.begin_transaction()
            producer.send(bare.topics.responses, record * 500, partition=0).get()
            end()
    assert bare.run("tail", "responses", "--no-follow").stdout == "k" * 500 + "\n"


def test_tail_lists_the_topics_for_a_wrong_name():
    assert "predictions, decisions, dead-letters" in run_cli("tail", "decision", exits=2).stderr


@pytest.mark.parametrize("record", [b'{\r\n\t"a": "b\\nc"\n}\n', b'{"a": "\x1b[2J"}'])
def test_a_printed_record_is_one_line_that_means_the_same(record):
    line = on_one_line(record)
    assert not set(line) & set(b"\r\n\x1b")
    assert json.loads(line) == json.loads(record, strict=False)


def test_dead_letters_are_resent_once_each_in_their_first_order(bare):
    def letter(offset, value, kind="unknown_course"):
        origin = Origin(topic=bare.topics.journal, partition=0, offset=offset)
        fields = {"kind": kind, "cause": "why", "origin": origin, "key": None, "value": value}
        return DeadLetter(**fields).model_dump_json().encode()

    values = [json.dumps(answer(f"e{number}")).encode() for number in range(8)]
    letters = [letter(offset, value) for offset, value in enumerate(values * 2)]
    statement = {"actor": {"mbox": "mailto:a@b.example"}, "verb": {"id": "x:read"}}
    half_applied = json.dumps([statement | {"object": {"id": "x:book"}}, statement]).encode()
    others = [letter(98, half_applied), letter(99, b"{", "invalid")]
    bare.send(bare.topics.dead_letters, [*letters[::-1], *others])
    done = bare.run("dead-letters", "--kind", "unknown_course", "--resend")
    assert "17 unknown_course, 1 invalid" in done.stderr
    assert "Left out 1 records" in done.stderr
    assert [record.value for record in bare.read(bare.topics.gameplay)] == values


def test_a_dead_letter_can_be_read_mended_and_published(stack, tmp_path):
    stack.start_worker("--partitions", 1)
    misspelt = json.dumps(answer("e1", skill=["slope"]), indent=2)
    stack.send(stack.topics.responses, [misspelt.encode(), b"\xff", b""])
    stack.read_json(stack.topics.dead_letters, at_least=3)
    letters = lines(stack.run("dead-letters").stdout)
    assert [letter["record"] for letter in letters] == [misspelt, "\\xff", ""]
    assert "skill" in letters[0]["cause"]
    assert letters[0]["origin"] == {"topic": stack.topics.responses, "partition": 0, "offset": 0}

    records = stack.start("dead-letters", "--records")
    assert records.exit_status() == 0
    mended = tmp_path / "mended.jsonl"
    mended.write_text(records.output.splitlines()[0].replace('"skill"', '"skills"'))
    stack.run("publish", mended)
    (prediction,) = stack.read_json(stack.topics.predictions, at_least=1)
    assert prediction["skills"]["slope"]["attempts"] == 1
    journal = lines(stack.run("tail", "journal", "--no-follow").stdout)
    assert journal == [answer("e1", skills=["slope"])]
