"""What release 0.1.0 stored must open in every later release. Never regenerate these fixtures.

Both hold the same history: ann's profile, an action, 45 right answers and a resume; an answer of
ben, who was then erased; and the switch of the first worker.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis

from learnstream.engine.outcomes import CONFLICT
from learnstream.engine.state import load_state
from learnstream.hosts.cluster import journal
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.hosts.cluster.redis.store import Store, Wanted
from learnstream.schemas.errors import OperationError
from learnstream.schemas.topics import student_key
from tests.agents.helpers import generation_of, view, wipe
from tests.engine.helpers import answers

FIXTURES = Path(__file__).parent / "fixtures"


def record(offset, key, value):
    return SimpleNamespace(
        offset=offset, timestamp=2 * 10**12, key=key.encode(), value=value and value.encode()
    )


def test_a_journal_of_format_1_is_read():
    lines = (FIXTURES / "journal-1.jsonl").read_text().splitlines()
    switch, *events, erasure, tombstone = [
        journal.read_record(record(**json.loads(line))) for line in lines
    ]
    assert isinstance(switch, journal.Switch)
    assert (switch.number, switch.partitions, switch.engine["predictor"]) == (0, 1, "best")
    kinds = ["profile", "action", *["response"] * 45, "resume", "response"]
    assert [found.event.type for found in events] == kinds
    assert events[1].event.values == {"seconds": 41.0}
    assert [found.student for found in events[-2:]] == [
        student_key("default", student_id) for student_id in ("ann", "ben")
    ]
    assert (erasure.erasure.offset, erasure.derivations, tombstone) == (50, 0, None)


def test_students_keep_their_journal_partitions():
    students = [student_key("default", student_id) for student_id in ("ann", "ben", "学生")]
    assert [journal.partition_of(student, 1000) for student in students] == [515, 652, 667]


def test_a_journal_record_of_a_later_format_is_never_skipped():
    with pytest.raises(OperationError, match="upgrade"):
        journal.read_record(record(7, "k", "LS4E{}"))


def test_a_redis_of_format_1_is_read(stack):
    server = redis.Redis.from_url(stack.redis.redis)
    for name, content in json.loads((FIXTURES / "redis-1.json").read_text()).items():
        key = f"{{{stack.prefix}:0}}:{name}"
        if isinstance(content, list):
            server.sadd(key, *map(bytes.fromhex, content))
        else:
            server.hset(
                key, mapping={bytes.fromhex(at): bytes.fromhex(content[at]) for at in content}
            )

    ann = load_state(
        view(stack).stored_under(view(stack).members("default", "7b"))["default", "ann"]
    )
    assert (ann.generation, ann.seq, ann.skills["slope"].decision.event_id) == (1, 48, "again")
    assert view(stack).groups() == {("default", "7b"): 1}
    assert generation_of(stack, ("default", "ben")) == 2
    asked = answers("1" * 46, student_id="ann") + answers("0", student_id="ann")
    standing = view(stack).standing(asked + answers("1", student_id="ben"))
    assert standing == [None] * 45 + ["new", CONFLICT, "erased"]
    outbox = Store(RedisClient(stack.redis), stack.prefix).read({0: Wanted(published="")})[0].outbox
    assert json.loads(outbox["predictions"][0][1])["event_id"] == "again"

    server.hset(f"{{{stack.prefix}:0}}:head", "body", '{"format":4}')
    with pytest.raises(OperationError, match="upgrade"):
        view(stack).engine()
    wipe(stack)
