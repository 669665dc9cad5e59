"""What a gateway's streams make of tombstones, however they fall among the other records."""

import json
from unittest.mock import AsyncMock

import pytest

from learnstream.broker import Record
from learnstream.engine.engine import Engine
from learnstream.hosts.announcing import Audience
from learnstream.hosts.cluster.streams import Streams
from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.outputs import dump_output
from learnstream.schemas.topics import decision_key
from tests.hosts.hosts import MASTERY, STUCK, correction, from_now, opened
from tests.web.gateways import answers

ADA, TOPICS = ("default", "ada"), KafkaSettings().topics


class Stream:
    """A stream of ada's decisions, on records made by hand. A data folder holds her state."""

    def __init__(self, host):
        self.host, self.streams, self.cursor = host, Streams(host.plain, TOPICS), None
        self.after([])

    def play(self, pattern, skill="slope", **fields):
        self.host.post(answers(pattern, "ada", skills=[skill], **fields))
        last = self.host.engine.decisions(ADA, self.host.state(*ADA))[-1]
        return [record(skill, dump_output(last))]

    def after(self, records):
        self.streams.take(records)
        news, self.cursor = self.host.portal.call(self.streams.read, Audience(*ADA), self.cursor)
        return [json.loads(one.record).get("reason", one.kind) for one in news]


def record(skill, value=None):
    return Record(TOPICS.decisions, 0, 0, decision_key(*ADA, skill), value)


@pytest.fixture
def stream(tmp_path):
    with opened(tmp_path, Engine(learn=False)) as host:
        stream = Stream(host)
        assert stream.after(stream.play(MASTERY * 2)) == ["mastered"]
        yield stream


def test_a_stop_that_follows_an_erasure_in_one_poll_is_told_after_it(stream):
    stream.host.erase([ADA])
    returned = stream.play(STUCK, timestamp=from_now(seconds=5))
    assert stream.after([record("slope"), *returned]) == ["erasure", "wheel_spinning"]


def test_the_tombstone_of_a_skill_that_a_rebuild_dropped_hides_no_later_erasure(stream):
    assert stream.after([record("dropped")]) == []
    stream.host.erase([ADA])
    assert stream.after([record("slope")]) == ["erasure"]
    assert stream.after([record("slope")]) == []


def test_such_a_tombstone_leaves_a_student_who_was_once_erased_their_stops(stream):
    stream.host.erase([ADA])
    assert stream.after([record("slope")]) == ["erasure"]
    stop = stream.play(STUCK, timestamp=from_now(seconds=5))
    assert stream.after([*stop, record("dropped")])[-1] == "wheel_spinning"


def test_a_state_that_outlasts_its_tombstones_for_a_moment_is_not_told_again(stream, monkeypatch):
    lingering = AsyncMock(return_value=stream.host.student(ADA))
    stream.host.erase([ADA])
    monkeypatch.setattr(stream.host.plain, "student", lingering)
    assert stream.after([record("slope")]) == ["erasure"]


def test_a_lift_for_a_resumed_stream_has_the_learnt_chances(tmp_path):
    with opened(tmp_path, Engine()) as host:
        for classmate in range(30):
            host.post(answers("000", f"c{classmate}"))
        host.post(played := answers("001", "ada"))
        host.post([correction("void", played[0])])
        true = host.engine.status(ADA, host.state(*ADA), host.learnt()).skills["slope"]
        read = Streams(host.plain, TOPICS).read
        _, lift = host.portal.call(read, Audience(*ADA), "an unknown cursor")[0]
        by_priors = host.engine.status(ADA, host.state(*ADA)).skills["slope"]
    assert json.loads(lift.record)["p_correct"] == true.p_correct < by_priors.p_correct - 0.1
