"""Digests that name a student, an event and its content. They are stored, so they never change."""

from hashlib import blake2b

from learnstream.schemas.events import Event, dump_event

StudentKey = tuple[str, str]
"""(course, student_id): the owner of one state."""


def student_digest(course: str, student_id: str) -> bytes:
    """16 bytes that stand for a student in keys. The length prefix keeps any two pairs apart."""
    return blake2b(f"{len(course)}:{course}{student_id}".encode(), digest_size=16).digest()


def event_digest(event_id: str) -> bytes:
    """8 bytes that stand for an event id among those of one student."""
    return blake2b(event_id.encode(), digest_size=8).digest()


def content_digest(event: Event) -> bytes:
    """4 bytes that tell a repeat from another event under the same id, however it was spelt."""
    return json_digest(canonical_json(event))


def json_digest(canonical: bytes) -> bytes:
    """The content digest of an event that is already canonical JSON."""
    return blake2b(canonical, digest_size=4).digest()


def canonical_json(event: Event) -> bytes:
    """The one spelling of an event: `dump_event`, with its values in order of name."""
    if event.type != "resume" and len(event.values) > 1:
        names = sorted(event.values)
        if names != list(event.values):
            event = event.model_copy(
                update={"values": {name: event.values[name] for name in names}}
            )
    return dump_event(event)
