import json

from learnstream.schemas.canonical import as_struct
from learnstream.schemas.events import parse_event
from learnstream.schemas.identity import content_digest, event_digest
from learnstream.schemas.topics import decision_key, student_key

ACTION = {
    "type": "action",
    "event_id": "e1",
    "student_id": "Zoë",
    "action": "read",
    "timestamp": "2026-01-31T09:30:00.25Z",
    "values": {"a": 1, "b": "x", "c": 1e-7},
}


def digest(**changes):
    return content_digest(as_struct(parse_event(json.dumps(ACTION | changes)))).hex()


def test_digests_are_those_that_installations_have_stored():
    assert digest() == "f23fd487"
    assert event_digest("e1").hex() == "1b5d5e51f54f0f04"
    key = b"7b62e527802cbca686d18e404bd5a334:f40b6eff651b034c1b93c4b6"
    assert decision_key("default", "Zoë", "slope") == key


def test_another_spelling_is_the_same_content():
    assert digest() == digest(
        course="default",
        group=None,
        timestamp="2026-01-31T10:30:00.250+01:00",
        values={"c": 0.0000001, "b": "x", "a": 1.0},
    )


def test_another_value_is_other_content():
    assert digest() != digest(values=ACTION["values"] | {"a": "1"})


def test_a_course_and_a_student_never_run_together():
    pairs = [("ab", "c"), ("a", "bc"), ("a:b", "c"), ("a", "b:c"), ("1:a", "b"), ("1", ":ab")]
    assert len({student_key(*pair) for pair in pairs}) == len(pairs)
