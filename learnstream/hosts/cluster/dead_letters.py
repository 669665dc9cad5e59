"""Making the dead letter for a record."""

from learnstream.schemas.dead_letters import DeadLetter, Origin

_CAUSE_LENGTH = 4000
_KEY_BYTES = 4096
_ROOM_FOR_THE_REST = 64 * 1024


def dead_letter(
    kind: str, cause: str, origin: Origin, key: bytes | None, value: bytes | None, limit: int
) -> bytes:
    """A letter of at most `limit` bytes, since one that Kafka refused would stall its partition."""
    cause = cause[:_CAUSE_LENGTH]
    room = max(limit - _ROOM_FOR_THE_REST, 0) * 3 // 4  # Base64 takes four bytes for three.
    if value and len(value) > room:
        cause += f" (only the first {room} of the record's {len(value)} bytes are kept)"
        value = value[:room]
    letter = DeadLetter(
        kind=kind, cause=cause, origin=origin, key=key and key[:_KEY_BYTES], value=value
    )
    return letter.model_dump_json().encode()
