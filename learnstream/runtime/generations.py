"""A student's generation, and the pace of the derivations that raise it."""

_SHORTEST_REST_SECONDS = 1.0
_REST_SECONDS_PER_EVENT = 0.002


def generation(switches: int, marked: int = 0, derivations: int = 0) -> int:
    """A student's generation. Nothing lowers these counts, so it never goes backwards.

    `marked` is what the student's marks add: one for each erasure, the derivations that went
    with the erased events, and any steps that an export carried here.
    """
    return 1 + switches + marked + derivations


class Pace:
    """Spaces out each student's derivations, so that a late upload's events are taken together.

    The first is due at once. After one, the student rests for a time that grows with their history.
    """

    def __init__(self) -> None:
        self._resting: dict[bytes, float] = {}

    def is_due(self, student: bytes, now: float) -> bool:
        return self._resting.get(student, now) <= now

    def note_derived(self, student: bytes, events: int, now: float) -> None:
        self._resting = {other: until for other, until in self._resting.items() if until > now}
        self._resting[student] = now + max(_SHORTEST_REST_SECONDS, events * _REST_SECONDS_PER_EVENT)
