"""The Lua scripts, with the layout of their arguments and replies. `common.lua` lists the keys."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import chain
from typing import Any

import msgspec

from learnstream.engine.state import is_unsettled
from learnstream.hosts.cluster.journal import STUDENT_KEY_LENGTH, Version
from learnstream.hosts.cluster.redis.records import (
    OFFSET_BYTES,
    Commit,
    Indexed,
    Reading,
    dump_outbox,
    load_head,
    load_offsets,
    load_outbox,
    load_past,
)
from learnstream.hosts.cluster.redis.students import (
    dump_skills,
    is_split,
    load_student,
    skim_student,
)

_NAME_BYTES, _CONTENT_BYTES = STUDENT_KEY_LENGTH + 8, 4
_MOST_ARGUMENTS = 2000  # Lua cannot pass many more to one call.

_Write = tuple[str, bytes, Sequence[Any]]
"""A command's name, its key within the keyspace, and its arguments."""


def _script(name: str) -> bytes:
    """The script without its comments, since Redis is sent the text and hashes it at each call."""
    folder = files(__package__) / "lua"
    lines = b"".join((folder / f"{part}.lua").read_bytes() for part in ("common", name)).split(
        b"\n"
    )
    return b"\n".join(b"" if line.startswith(b"--") else line.strip() for line in lines)


READ, COMMIT, INSTALL, ERASE, INDEX = map(_script, ("read", "commit", "install", "erase", "index"))


def parameters_key(version: Version) -> bytes:
    return b"parameters:%d" % min(version.snapshot, default=0)


def load_reading(students: Sequence[bytes], whole: bool, reply: list[Any]) -> Reading:
    """The reply of the read script."""
    if not reply:
        return Reading(None, {}, {}, {}, {})
    *head, outbox, states, erased, derived, seen = reply
    erased, derived, size = dict(erased), dict(derived), _NAME_BYTES + _CONTENT_BYTES
    load = load_student if whole else skim_student
    return Reading(
        load_head(*head),
        load_outbox(outbox),
        {key: load(state) for key, state in zip(students, states, strict=False) if state},
        {key: load_past(erased.get(key, b""), derived.get(key, b"0")) for key in erased | derived},
        {
            seen[at : at + _NAME_BYTES]: seen[at + _NAME_BYTES : at + size]
            for at in range(0, len(seen), size)
        },
        students[len(states) :],
    )


def load_indexed(seen: bytes, others: bytes, erasures: bytes, derivations: bytes) -> Indexed:
    """One student's part of the reply of the index script."""
    applied = load_offsets(seen, _CONTENT_BYTES + OFFSET_BYTES)
    return Indexed(applied, load_offsets(others), load_past(erasures, derivations))


def commit_arguments(commit: Commit) -> list[Any]:
    """The arguments of the commit script."""
    changes, labels = commit.changes, list[bytes]()
    for key, student in changes.students.items():
        before = changes.before.get(key)
        if before is None or before.state.group != student.state.group:
            labels += key, msgspec.json.encode((student.key[0], student.state.group))
    arguments: list[Any] = [
        commit.expected,
        commit.head.token,
        msgspec.json.encode(commit.head),
        dump_outbox(commit.outbox),
        b"".join(changes.seen),
        len(labels) // 2,
        *labels,
    ]
    for name, key, own in _writes(commit):
        for start in range(0, len(own) or name == "DEL", _MOST_ARGUMENTS):
            part = own[start : start + _MOST_ARGUMENTS]
            arguments += name, key, len(part), *part
    return arguments


def _writes(commit: Commit) -> Iterator[_Write]:
    changes, unsettled = commit.changes, [*commit.changes.reached]
    for key in changes.derivations.keys() & changes.students.keys():
        yield "DEL", b"skills:" + key, ()
    for key, student in changes.students.items():
        if student.state.timeline and is_unsettled(student.state):
            unsettled.append(key)
        before = changes.before.get(key)
        if student.state.unskilled != (before.state.unskilled if before else 0):
            yield "HSET", b"unskilled", [key, student.state.unskilled]
        if student.state.skills and is_split(student.state):
            yield "HSET", b"skills:" + key, [*dump_skills(student)]
    yield "HSET", b"students", [*chain.from_iterable(changes.values.items())]
    yield "SREM", b"unsettled", changes.settled
    yield "SADD", b"unsettled", unsettled
    yield "HSET", b"derived", [*chain.from_iterable(changes.derivations.items())]
    yield "SADD", b"unserved", [*changes.unserved]
    for key, offsets in changes.others.items():
        yield "APPEND", b"others:" + key, [b"".join(one.to_bytes(OFFSET_BYTES) for one in offsets)]
    for key, items in changes.answered.items():
        yield "APPEND", b"answered:" + key, [items]
    if changes.replaced:
        yield "DEL", parameters_key(changes.replaced), ()
    yield "RPUSH", parameters_key(commit.head.version), changes.parameters
