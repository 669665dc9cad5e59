"""Names of the topics, and the keys of their records. Keys hold digests, never ids."""

from hashlib import blake2b
from typing import NamedTuple, Self

from learnstream.schemas.identity import student_digest


class Topics(NamedTuple):
    """Every topic of one installation."""

    gameplay: str
    responses: str
    journal: str
    predictions: str
    decisions: str
    dead_letters: str
    evidence: str
    revocations: str

    @classmethod
    def under(cls, prefix: str) -> Self:
        return cls(*(f"{prefix}.{name.replace('_', '-')}" for name in cls._fields))


def student_key(course: str, student_id: str) -> bytes:
    """The key of a student's input events and predictions."""
    return student_digest(course, student_id).hex().encode()


def decision_key(course: str, student_id: str, skill: str) -> bytes:
    """The key that the decisions topic is compacted by: the student's key, a colon, the skill's."""
    skill_digest = blake2b(skill.encode(), digest_size=12).hexdigest().encode()
    return student_key(course, student_id) + b":" + skill_digest
