import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learnstream.schemas import limits
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import dump_event, parse_event

ANSWER = {"type": "response", "event_id": "e1", "student_id": "s1", "correct": True}
TOO_LONG = "x" * (limits.MAX_TEXT_LENGTH + 1)


def answer(**fields):
    return json.dumps(ANSWER | fields)


def names(count):
    return [str(number) for number in range(count)]


def test_an_answer_gets_the_defaults_of_the_contract():
    event = parse_event(answer())
    assert (event.course, event.attempt, event.skills, event.timestamp) == ("default", 1, (), None)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b"", "Invalid JSON"),
        (b"\xff\xfe", "Invalid JSON"),
        ("[" * 50_000, "Invalid JSON"),
        ("[]", "object"),
        (answer(type="erase"), "erase"),
        (answer(event_id=""), "event_id"),
        (answer(student_id=7), "student_id"),
        (answer(student_id=TOO_LONG), "student_id"),
        (answer(skill="slope"), "skill"),
        (answer(skills="slope"), "skills"),
        (answer(skills=names(limits.MAX_SKILLS_PER_ANSWER + 1)), "skills"),
        (answer(correct=0.8), "correct"),
        (answer(correct=None), "correct"),
        (answer(attempt=0), "attempt"),
        (answer(timestamp=20260131), "RFC 3339"),
        (answer(timestamp="2026-01-31T09:30:00"), "timezone"),
        (answer(timestamp="0001-01-01T00:00:00+14:00"), "year"),
        (answer(timestamp="9999-12-31T23:59:59-14:00"), "year"),
        (answer(values={"seconds": float("nan")}), "values.seconds"),
        (answer(values={"seconds": float("inf")}), "values.seconds"),
        (answer(values={"seconds": 1e300}), "values.seconds"),
        (answer(values={"position": {"x": 1}}), "values.position"),
        (answer(values=dict.fromkeys(names(limits.MAX_VALUES_PER_EVENT + 1), 1)), "values"),
        (answer(item="x" * limits.MAX_EVENT_BYTES), "bytes"),
        ('{"type":"resume","event_id":"e1","student_id":"s1","skills":[]}', "at least 1"),
    ],
    ids=lambda value: repr(value[-40:]),
)
def test_a_bad_record_is_refused_with_its_cause(record, cause):
    with pytest.raises(InputError, match=cause):
        parse_event(record)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(min_size=1), st.floats(-1e15, 1e15))
def test_any_text_is_an_id_and_survives_a_round_trip(text, number):
    event = parse_event(answer(student_id=text, skills=[text], values={text: number}))
    assert (event.student_id, event.skills, event.values) == (text, (text,), {text: number})
    assert parse_event(dump_event(event)) == event
