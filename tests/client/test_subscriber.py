import pytest
from kafka import TopicPartition

from learnstream.broker import records
from learnstream.client import Subscriber
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import Action
from learnstream.schemas.outputs import dump_output
from tests.client.outputs import decision, emit, prediction, tombstone


def event(seq, student="ada"):
    return Action(event_id=f"e{seq}", student_id=student, action="read")


def test_it_hears_what_is_published_right_after_it_was_made_and_nothing_before(bare):
    emit(bare, prediction(1))
    with Subscriber(bare.kafka) as subscriber:
        emit(bare, prediction(2))
        assert list(subscriber.backlog()) == [prediction(2)]
        assert list(subscriber.read(timeout=0.1)) == []


def test_only_a_higher_generation_and_seq_is_kept_for_each_key(bare):
    rebuilt = prediction(1, generation=2)
    kept = [prediction(1), prediction(2), prediction(1, "bo"), prediction(1, course="x"), rebuilt]
    emit(bare, *kept[:2], *kept, prediction(3), rebuilt)
    emit(bare, decision(2), decision(2, skill="area"), decision(2), decision(1))
    with Subscriber(bare.kafka, history=True) as subscriber:
        outputs = list(subscriber.backlog())
    assert [output for output in outputs if output.type == "prediction"] == kept
    decisions = [output for output in outputs if output.type == "decision"]
    assert decisions == [decision(2), decision(2, skill="area")]


def test_a_late_tutor_gets_each_current_decision_and_then_every_change(bare):
    current = [decision(6, stop=False), decision(4, "bo")]
    emit(bare, decision(3), decision(2, "cy"), *current, decision(3), tombstone("cy"))
    with Subscriber(bare.kafka, topics=["decisions"]) as subscriber:
        changes = [decision(8), decision(10, stop=False)]
        emit(bare, current[0], *changes)
        assert list(subscriber.backlog()) == [*current, tombstone("cy"), *changes]


def test_leaving_a_loop_loses_nothing(bare):
    outputs = [decision(1, student) for student in "abcdef"]
    emit(bare, *outputs[:4])
    with Subscriber(bare.kafka, remember=2) as subscriber:
        emit(bare, *outputs[4:])
        assert [next(subscriber.read(timeout=60)) for _ in outputs] == outputs


def test_a_tombstone_comes_once_and_the_key_can_be_used_again(bare):
    emit(bare, decision(5), tombstone(), tombstone(), decision(5))
    with Subscriber(bare.kafka, history=True) as subscriber:
        assert list(subscriber.backlog()) == [decision(5), tombstone(), decision(5)]


def test_only_the_most_recently_active_keys_are_remembered(bare):
    kept = [prediction(1), prediction(1, "bo"), prediction(2), prediction(1, "cy")]
    emit(bare, *kept, prediction(2), prediction(1, "bo"))
    with Subscriber(bare.kafka, history=True, remember=2) as subscriber:
        assert list(subscriber.backlog()) == [*kept, prediction(1, "bo")]


@pytest.mark.parametrize(
    ("narrowing", "places"),
    [
        ({"student_id": "ada"}, [0, 2]),
        ({"course": "x"}, [2, 3]),
        ({"course": "x", "student_id": "ada"}, [2]),
    ],
)
def test_it_can_follow_one_course_or_student(bare, narrowing, places):
    outputs = [decision(1, name, course=c) for c in ("default", "x") for name in ("ada", "bo")]
    emit(bare, *outputs)
    with Subscriber(bare.kafka, **narrowing) as subscriber:
        assert list(subscriber.backlog()) == [outputs[place] for place in places]


def test_events_can_be_awaited_in_any_order_and_reading_still_gets_them(bare):
    outputs = [prediction(1, "bo"), prediction(1), prediction(2)]
    with Subscriber(bare.kafka) as subscriber:
        emit(bare, *outputs)
        assert subscriber.wait_for(event(2)) == prediction(2)
        assert subscriber.wait_for(event(1).model_dump()) == prediction(1)
        assert subscriber.wait_for(event(1, "bo")) == prediction(1, "bo")
        assert list(subscriber.backlog()) == outputs
        with pytest.raises(OperationError, match="no prediction for event 'e3'"):
            subscriber.wait_for(event(3), timeout=0.1)


def test_partitions_that_are_added_later_are_read(bare, monkeypatch):
    monkeypatch.setattr(records, "_METADATA_SECONDS", 0.5)
    with Subscriber(bare.kafka) as subscriber:
        with bare.admin() as admin:
            admin.create_partitions({bare.topics.predictions: 3})
        bare.send(bare.topics.predictions, [dump_output(prediction(1))], partition=lambda _: 2)
        assert next(subscriber.read(timeout=120)) == prediction(1)


def test_outputs_that_expired_unread_are_an_error(bare):
    with Subscriber(bare.kafka) as subscriber:
        emit(bare, prediction(1), prediction(2))
        with bare.admin() as admin:
            admin.delete_records({TopicPartition(bare.topics.predictions, 0): 1})
        with pytest.raises(OperationError, match="deleted records before they were read"):
            list(subscriber.backlog())


def test_a_foreign_record_is_reported_and_reading_can_go_on(bare):
    bare.send(bare.topics.predictions, [b"hello"], partition=lambda _: 0)
    emit(bare, prediction(1))
    with Subscriber(bare.kafka, history=True) as subscriber:
        with pytest.raises(OperationError, match="partition 0, offset 0"):
            list(subscriber.backlog())
        assert list(subscriber.backlog()) == [prediction(1)]


@pytest.mark.parametrize("topics", ["decisions", [], ["journal"]])
def test_it_takes_only_output_topics(topics):
    with pytest.raises(InputError, match="topics must be"):
        Subscriber(topics=topics)
