"""Intake's short cut gives exactly what pydantic would, or leaves the record to it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learnstream.schemas.canonical import as_struct, canonical_json, canonicalise, read_canonical
from learnstream.schemas.events import dump_event, parse_event
from learnstream.simulation import simulate_class

TEXT = st.sampled_from(
    ["default", "a", "7", "é", "学生", "\x7f", "\u2028", "😀", " ", "", '"', "\\", "\x1f\n/"]
)
NUMBERS = st.floats(-2e15, 2e15) | st.floats(-1, 1) | st.integers(-(2**51), 2**51)
TIMES = st.builds(
    "{}-{}{}{}{}{}".format,
    st.sampled_from([1969, 1970, 1971, 2024, 2026, 2199, 2200]),
    st.sampled_from(["01-01", "02-29", "12-31"]),
    st.sampled_from("TTt "),
    st.sampled_from(["00:00:00", "23:59:59"]),
    st.sampled_from(["", ".0", ".5", ".120", ".999999", ".9999996", ".123456789"]),
    st.sampled_from(["Z", "z", "+00:00", "-00:00", "+05:30", "-2359"]),
)
VALUES = st.dictionaries(TEXT, NUMBERS | TEXT, max_size=4)
COMMON = {"course": TEXT, "group": st.none() | TEXT, "timestamp": st.none() | TIMES}
ANSWER = {
    "item": st.none() | TEXT,
    "skills": st.lists(TEXT, max_size=3),
    "attempt": st.sampled_from([None, 0, 1, 2, 2**31 - 1, 2**31]),
}


def documents(kind, required, optional):
    ids = {"type": st.just(kind), "event_id": TEXT, "student_id": TEXT}
    return st.fixed_dictionaries(ids | required, optional=COMMON | optional)


DOCUMENTS = st.one_of(
    documents("response", {"correct": st.booleans()}, ANSWER | {"values": VALUES}),
    documents("action", {"action": TEXT}, {"target": TEXT, "location": TEXT, "values": VALUES}),
    documents("profile", {"values": VALUES}, {}),
    documents("resume", {"skills": ANSWER["skills"]}, {}),
    documents("regrade", {"target": TEXT, "correct": st.booleans()}, {}),
)


def as_pydantic_writes(event):
    """The spelling that earlier releases stored."""
    if hasattr(event, "values"):
        event = event.model_copy(update={"values": dict(sorted(event.values.items()))})
    return dump_event(event)


def check(record):
    if found := canonicalise(record):
        own = parse_event(record)
        assert found == (own.course, own.student_id, as_pydantic_writes(own))
        struct = read_canonical(found[2])
        assert {name: getattr(struct, name) for name, _ in own} == dict(own)
        assert canonical_json(struct) == canonical_json(as_struct(own)) == found[2]


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(DOCUMENTS, st.booleans(), st.booleans())
def test_it_agrees_with_pydantic_on_what_it_accepts(document, sorted_keys, escaped):
    check(json.dumps(document, ensure_ascii=escaped, sort_keys=sorted_keys).encode())


@pytest.mark.parametrize(
    "field",
    [
        *('"item":""', '"skills":[""]', '"values":{"":1}', f'"item":"{"x" * 1025}"'),
        f'"skills":{json.dumps([str(number) for number in range(65)])}',
        *(f'"values":{{"a":{value}}}' for value in ["-0", "-0.0", "1E2", "1e999", "NaN", "true"]),
        *('"values":{"a":1,"a":2}', '"correct":false', '"type":"action"', '"skill":"a"'),
        *('"attempt":1.0', '"course":null', '"item":"\\ud800"', '"timestamp":1769851800'),
        *(
            f'"timestamp":"2026-01-31{time}"'
            for time in ["", "T09:30:00", "T09:30Z", "T23:59:60Z", "T24:00:00Z", "T09:30:00+24:00"]
        ),
        '"timestamp":"2026-01-31T09:30:00.1234567Z"',
        '"item":' + "[" * 940,
        f'"item":"{"😀" * 1025}"',
        f'"values":{json.dumps(dict.fromkeys(map(str, range(100)), "x" * 1000))}',
        *('"timestamp":""', '"item":"","item":"a"', '"values":{"a":9007199254740993}'),
    ],
    ids=lambda field: field[:40],
)
def test_it_accepts_no_oddity_that_pydantic_refuses_or_reads_otherwise(field):
    usual = '"type":"response","event_id":"e","student_id":"s","correct":true'
    check(f"{{{usual},{field}}}".encode())
    check(f"{{{field},{usual}}}".encode())


def test_it_takes_ordinary_play():
    events = simulate_class(3, steps=50).events
    found = [canonicalise(dump_event(event))[2] for event in events]
    assert found == list(map(as_pydantic_writes, events))
