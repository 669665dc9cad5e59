"""A student's state as Redis holds it.

A student with many skills is *split*: each skill is kept apart, and a worker reads and writes only
those that its events name. So the cost of an event does not grow with the skills that were met.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import msgspec
from msgspec.structs import replace

from learnstream.engine.state import SkillState, StudentState, dump_state, load_state
from learnstream.schemas.errors import OperationError
from learnstream.schemas.identity import StudentKey

MOST_SKILLS_IN_ONE_VALUE = 128

Stored = bytes | tuple[bytes, Sequence[bytes]]
"""What the read script gives for a student: their value, alone or with all their skills."""

_encode = msgspec.msgpack.Encoder().encode


class _Value(msgspec.Struct, array_like=True, gc=False):
    key: StudentKey
    state: memoryview
    split_skills: int = 0


_VALUE = msgspec.msgpack.Decoder(_Value)
_SKILL = msgspec.msgpack.Decoder(tuple[int, str, SkillState])
_DAMAGED = "a stored state is damaged; run `learnstream rebuild` with the workers' options"


class Student(msgspec.Struct, gc=False):
    """A state with its owner, whom its key in Redis does not name."""

    key: StudentKey
    state: StudentState
    places: dict[str, int] | None = None
    """If only some skills were read: where each stands in the order of them all."""


def is_split(state: StudentState) -> bool:
    return len(state.skills) + state.unread_skills > MOST_SKILLS_IN_ONE_VALUE


def load_student(stored: Stored) -> Student:
    """A split student who comes without skills has them all as `unread_skills`."""
    value = _load_value(stored if isinstance(stored, bytes) else stored[0])
    student = Student(value.key, load_state(value.state))
    student.state.unread_skills = value.split_skills
    if isinstance(stored, bytes):
        return student
    if len(stored[1]) != value.split_skills:
        raise OperationError(_DAMAGED)
    return Student(value.key, with_skills(student, stored[1]).state)


def with_skills(student: Student, stored: Iterable[bytes]) -> Student:
    """A split student, none of whose skills were read yet, with these."""
    try:
        found = sorted(map(_SKILL.decode, stored))
    except msgspec.DecodeError:
        raise OperationError(_DAMAGED) from None
    skills = {name: skill for _, name, skill in found}
    unread = student.state.unread_skills - len(skills)
    state = replace(student.state, skills=skills, unread_skills=unread)
    return Student(student.key, state, {name: place for place, name, _ in found})


def load_dumped(stored: Stored) -> tuple[StudentKey, bytes]:
    """The owner, and the state as `dump_state` gives it."""
    if isinstance(stored, bytes):
        value = _load_value(stored)
        return value.key, bytes(value.state)
    student = load_student(stored)
    return student.key, dump_state(student.state)


def dump_student(student: Student) -> bytes:
    """The student's value, which leaves out the skills of one who is split."""
    state = student.state
    if not is_split(state):
        return _encode((student.key, dump_state(state)))
    rest = dump_state(replace(state, skills={}, unread_skills=0))
    return _encode((student.key, rest, len(state.skills) + state.unread_skills))


def dump_skills(state: StudentState, before: Student | None) -> Iterator[bytes]:
    """The name and then the value of each skill of a split student that must be written.

    With no `before`, or one who was not split, that is all of them.
    """
    old, places, known = {}, {}, 0
    if before and before.places is not None:
        old, places = before.state.skills, before.places
        known = len(old) + before.state.unread_skills
    new_places = count(known)
    for name, skill in state.skills.items():
        # The engine keeps the very object of each skill that it did not touch.
        if skill is not old.get(name):
            yield name.encode()
            yield _encode((places[name] if name in places else next(new_places), name, skill))


def _load_value(stored: bytes) -> _Value:
    try:
        return _VALUE.decode(stored)
    except msgspec.DecodeError:
        raise OperationError(_DAMAGED) from None
