"""A student's state as Redis holds it.

A worker decodes only the skills that its events name. A student with many skills is also *split*:
each is kept apart, and read and written alone. So an event's cost does not grow with their number.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple, replace

from learnstream.engine.state import SkillState, StudentState, dump_state, load_state
from learnstream.schemas.errors import OperationError
from learnstream.schemas.identity import StudentKey

MOST_SKILLS_IN_ONE_VALUE = 128

Stored = bytes | tuple[bytes, Sequence[bytes]]
"""What the read script gives for a student: their value, alone or with all their skills."""

_Kind = TypeVar("_Kind")


class _Value(msgspec.Struct, array_like=True, gc=False):
    key: StudentKey
    state: memoryview
    split_skills: int = 0


class _Skimmed(StudentState):
    skills: dict[str, msgspec.Raw] = {}  # type: ignore[assignment]  # noqa: RUF012


_encode = msgspec.msgpack.Encoder().encode
_VALUE, _SKIMMED = msgspec.msgpack.Decoder(_Value), msgspec.msgpack.Decoder(_Skimmed)
_SKILL = msgspec.msgpack.Decoder(SkillState)
_SPLIT_SKILL = msgspec.msgpack.Decoder(tuple[int, str, SkillState])
DAMAGED = "a stored state is damaged; run `learnstream rebuild` with the workers' options"


class Student(msgspec.Struct, gc=False):
    """A state with its owner, whom its key in Redis does not name."""

    key: StudentKey
    state: StudentState
    packed: dict[str, Any] | None = None
    """If they were skimmed and are not split: all their skills, still encoded."""
    places: dict[str, int] | None = None
    """If they were skimmed and are split: where each skill that was read stands among all."""


def is_split(state: StudentState) -> bool:
    return len(state.skills) + state.unread_skills > MOST_SKILLS_IN_ONE_VALUE


def load_student(stored: Stored) -> Student:
    """The whole student."""
    if isinstance(stored, bytes):
        value = _decoded(_VALUE, stored)
        return Student(value.key, load_state(value.state))
    student = skim_student(stored[0])
    add_split_skills(student, stored[1])
    if student.state.unread_skills:
        raise OperationError(DAMAGED)
    return Student(student.key, student.state)


def skim_student(stored: bytes) -> Student:
    """The student with all their skills unread."""
    value = _decoded(_VALUE, stored)
    state = StudentState(*astuple(load_state(value.state, _SKIMMED)))
    packed, state.skills = state.skills, {}
    state.unread_skills = value.split_skills or len(packed)
    return Student(value.key, state, packed, {} if value.split_skills else None)


def unpack_skills(student: Student, names: Collection[str] | None) -> None:
    """Give a skimmed student who is not split these skills, or for None all."""
    packed = student.packed or {}
    found = packed if names is None else filter(packed.__contains__, names)
    _add(student.state, {name: _decoded(_SKILL, packed[name]) for name in found})


def add_split_skills(student: Student, stored: Iterable[bytes]) -> None:
    """Give a skimmed student who is split the skills that were read for them."""
    found = sorted(_decoded(_SPLIT_SKILL, one) for one in stored)
    student.places = {name: place for place, name, _ in found}
    _add(student.state, {name: skill for _, name, skill in found})


def load_dumped(stored: Stored) -> tuple[StudentKey, bytes]:
    """The owner, and the state as `dump_state` gives it."""
    if isinstance(stored, bytes):
        value = _decoded(_VALUE, stored)
        return value.key, bytes(value.state)
    student = load_student(stored)
    return student.key, dump_state(student.state)


def dump_student(student: Student) -> bytes:
    """The student's value, which leaves out the skills of one who is split."""
    state = student.state
    split: tuple[int, ...] = ()
    if is_split(state):
        split = (len(state.skills) + state.unread_skills,)
        state = replace(state, skills={}, unread_skills=0)
    elif student.packed:
        state = replace(state, skills=student.packed | state.skills, unread_skills=0)
    # Copied, since msgspec leaves half as much again unused, and the cache would keep that too.
    return memoryview(_encode((student.key, dump_state(state), *split))).tobytes()


def dump_skills(student: Student) -> Iterator[bytes]:
    """The name and then the value of each skill of a split student that is to be written."""
    skills: Mapping[str, Any] = (student.packed or {}) | student.state.skills
    places = student.places or {}
    new_places = count(0 if student.places is None else len(places) + student.state.unread_skills)
    for name, skill in skills.items():
        yield name.encode()
        yield _encode((places[name] if name in places else next(new_places), name, skill))


def _add(state: StudentState, skills: dict[str, SkillState]) -> None:
    state.skills, state.unread_skills = skills, state.unread_skills - len(skills)


def _decoded(decoder: msgspec.msgpack.Decoder[_Kind], stored: bytes) -> _Kind:
    try:
        return decoder.decode(stored)
    except msgspec.DecodeError:
        raise OperationError(DAMAGED) from None
