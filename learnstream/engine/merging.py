"""The ids of the events that make a merge, by which later corrections follow it.

A merge copies one student's events to another, and voids the originals.
"""

import re
from hashlib import blake2b
from zlib import crc32

import msgspec

MERGE_VOID = "merged"
"""Begins the id of the void of an original."""

_COPY = re.compile("merge-[0-9a-f]{24}:([0-9a-f]{8})").fullmatch


def copy_id(student_id: str, event_id: str) -> str:
    """The id of the copy of this student's event. Release 0.2.0 had only the part before `:`."""
    digest = blake2b(msgspec.json.encode([student_id, 0, {"of": event_id}]), digest_size=12)
    return f"merge-{digest.hexdigest()}:{origin(event_id).hex()}"


def is_copy(event_id: str) -> bool:
    return bool(_COPY(event_id))


def origin(event_id: str) -> bytes:
    """A checksum of the id that an event had before any merge."""
    copy = _COPY(event_id)
    return bytes.fromhex(copy[1]) if copy else crc32(event_id.encode()).to_bytes(4)
