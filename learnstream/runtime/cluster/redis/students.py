"""A student's state as Redis holds it.

The skills of a student who has many are kept apart, in pages, and a commit writes only the pages
that changed. So the cost of an event does not grow with the skills that its student has met.
"""

from collections.abc import Iterable, Sequence
from itertools import compress, count, islice
from operator import is_not, itemgetter

import msgspec
from msgspec.structs import replace

from learnstream.engine.state import SkillState, StudentState, dump_state, load_state
from learnstream.schemas.errors import OperationError
from learnstream.schemas.identity import StudentKey

MOST_SKILLS_WITHOUT_PAGES = 128
_PAGE_SKILLS = 32

Stored = bytes | tuple[bytes, Sequence[bytes]]
"""What the read script gives for a student: their value, or their value and their pages."""

_encode = msgspec.msgpack.Encoder().encode
_WHOLE = msgspec.msgpack.Decoder(tuple[StudentKey, memoryview])
_PAGED = msgspec.msgpack.Decoder(tuple[StudentKey, memoryview, int])
_PAGE = msgspec.msgpack.Decoder(tuple[int, dict[str, SkillState]])
_DAMAGED = "a stored state is damaged; run `learnstream rebuild` with the workers' options"


class Student(msgspec.Struct, gc=False):
    """A state with its owner, whom its key in Redis does not name."""

    key: StudentKey
    state: StudentState


def load_student(stored: Stored) -> Student:
    try:
        if isinstance(stored, bytes):
            key, dumped = _WHOLE.decode(stored)
            return Student(key, load_state(dumped))
        key, dumped, skill_count = _PAGED.decode(stored[0])
        pages = sorted(map(_PAGE.decode, stored[1]), key=itemgetter(0))
    except msgspec.DecodeError:
        raise OperationError(_DAMAGED) from None
    skills = {name: skill for _, page in pages for name, skill in page.items()}
    if len(skills) != skill_count:
        raise OperationError(_DAMAGED)
    return Student(key, replace(load_state(dumped), skills=skills))


def load_dumped(stored: Stored) -> tuple[StudentKey, bytes]:
    """The owner, and the state as `dump_state` gives it."""
    if not isinstance(stored, bytes):
        student = load_student(stored)
        return student.key, dump_state(student.state)
    try:
        key, dumped = _WHOLE.decode(stored)
    except msgspec.DecodeError:
        raise OperationError(_DAMAGED) from None
    return key, bytes(dumped)


def has_pages(state: StudentState) -> bool:
    return len(state.skills) > MOST_SKILLS_WITHOUT_PAGES


def dump_student(student: Student) -> bytes:
    """The student's value, which leaves out skills that are kept in pages."""
    state = student.state
    if has_pages(state):
        return _encode((student.key, dump_state(replace(state, skills={})), len(state.skills)))
    return _encode((student.key, dump_state(state)))


def dump_pages(state: StudentState, stored: StudentState | None) -> dict[int, bytes]:
    """The pages that differ from those of `stored`, whose skills are the first of the state's."""
    new, old = state.skills, stored.skills if stored else {}
    if new is old:
        return {}
    # The engine keeps the very object of each skill that it did not touch.
    changed: Iterable[int] = compress(count(), map(is_not, new.values(), old.values()))
    pages = sorted({place // _PAGE_SKILLS for place in (*changed, *range(len(old), len(new)))})
    dumped, skills, passed = {}, iter(new.items()), 0
    for page in pages:
        skipped, passed = (page - passed) * _PAGE_SKILLS, page + 1
        dumped[page] = _encode((page, dict(islice(skills, skipped, skipped + _PAGE_SKILLS))))
    return dumped
