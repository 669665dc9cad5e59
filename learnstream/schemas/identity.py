"""Digests that name a student, an event and its content. They are stored, so they never change."""

import re
from hashlib import blake2b

from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.event_structs import EventStruct

StudentKey = tuple[str, str]
"""(course, student_id): the owner of one state."""

_ATTEMPT_ID = re.compile(rb',"attempt_id":"[0-9a-f]{16}"')
_CORRECTED_TIME = re.compile(rb'"timestamp":"[^"]+","sender_timestamp":')
_ATTRIBUTION = re.compile(rb',"made_(?:by|at)":"(?:[^"\\]|\\.)*"')
_WITH_VALUES = (b'{"type":"response"', b'{"type":"action"', b'{"type":"profile"')
# Copying a hash takes less time than setting one up.
_new_student_digest, _new_event_digest, _new_content_digest = (
    blake2b(digest_size=size).copy for size in (16, 8, 4)
)


def student_digest(course: str, student_id: str) -> bytes:
    """16 bytes that stand for a student in keys. The length prefix keeps any two pairs apart."""
    digest = _new_student_digest()
    digest.update(f"{len(course)}:{course}{student_id}".encode())
    return digest.digest()


def event_digest(event_id: str) -> bytes:
    """8 bytes that stand for an event id among those of one student."""
    digest = _new_event_digest()
    digest.update(event_id.encode())
    return digest.digest()


def content_digest(event: EventStruct) -> bytes:
    """4 bytes that tell a repeat from another event under the same id, however it was spelt."""
    return json_digest(canonical_json(event))


def json_digest(canonical: bytes) -> bytes:
    """The content digest of an event that is already canonical JSON."""
    if canonical.find(b',"attempt') >= 0:
        # Release 0.1.0 stored Caliper's grades without an `attempt_id`. A live statement leaves
        # its attempt to the engine, where a file's reader has numbered it.
        canonical = _ATTEMPT_ID.sub(b"", canonical, 1).replace(b',"attempt":null', b"")
    if canonical.find(b'"sender_timestamp":') >= 0:
        # Each retry of an event gets another correction.
        canonical = _CORRECTED_TIME.sub(b'"timestamp":', canonical, 1)
    if not canonical.startswith(_WITH_VALUES):
        # A retry comes at another time, and perhaps with another token.
        canonical = _ATTRIBUTION.sub(b"", canonical)
    digest = _new_content_digest()
    digest.update(canonical)
    return digest.digest()
