"""The pace of derivations."""

_SHORTEST_REST_SECONDS = 1.0
_REST_SECONDS_PER_WORK = 0.0001


class Pace:
    """Spaces out each student's derivations, so that a late upload's events are taken together.

    The first is due at once. After one, the student rests for a time that grows with its work.
    """

    def __init__(self) -> None:
        self._resting: dict[bytes, float] = {}

    def is_due(self, student: bytes, now: float) -> bool:
        return self._resting.get(student, now) <= now

    def note_derived(self, student: bytes, work: int, now: float) -> None:
        self._resting = {other: until for other, until in self._resting.items() if until > now}
        self._resting[student] = now + max(_SHORTEST_REST_SECONDS, work * _REST_SECONDS_PER_WORK)
