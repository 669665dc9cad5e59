"""Wakes the open decision streams that have something new to send."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from learnstream.schemas.identity import StudentKey


class Bell:
    """A stream listens for one student, or for a whole course, so few wake for nothing."""

    def __init__(self) -> None:
        self.closed = False
        self._listeners: defaultdict[tuple[str, str | None], set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def listen(self, course: str, student_id: str | None) -> Iterator[asyncio.Event]:
        key, rung = (course, student_id), asyncio.Event()
        self._listeners[key].add(rung)
        try:
            yield rung
        finally:
            self._listeners[key].remove(rung)
            if not self._listeners[key]:
                del self._listeners[key]

    def ring(self, students: Iterable[StudentKey]) -> None:
        keys = {key for student in students for key in (student, (student[0], None))}
        for key in keys:
            for rung in self._listeners.get(key, ()):
                rung.set()

    def close(self) -> None:
        """End every stream, so that the server can stop."""
        self.closed = True
        for listeners in self._listeners.values():
            for rung in listeners:
                rung.set()
