"""Wakes the open decision streams that have something new to send."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from learnstream.hosts.audience import Audience


class Notifier:
    """Streams by the student, groups or course that they follow, so that none wakes for others."""

    def __init__(self) -> None:
        self.closed = False
        self._listeners: defaultdict[Audience, set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def listen(self, audience: Audience) -> Iterator[asyncio.Event]:
        course, student_id, groups = audience
        woken, keys = asyncio.Event(), {Audience(course, student_id)}
        if student_id is None and groups is not None:
            keys = {Audience(course, groups=(group,)) for group in groups}
        for key in keys:
            self._listeners[key].add(woken)
        try:
            yield woken
        finally:
            for key in keys:
                self._listeners[key].remove(woken)
                if not self._listeners[key]:
                    del self._listeners[key]

    def notify(self, pupils: Iterable[tuple[str, str, str | None]]) -> None:
        keys = set()
        for course, student_id, group in pupils:
            keys |= {Audience(course), Audience(course, student_id)}
            if group is not None:
                keys.add(Audience(course, groups=(group,)))
        for key in keys:
            for woken in self._listeners.get(key, ()):
                woken.set()

    def notify_all(self) -> None:
        for listeners in self._listeners.values():
            for woken in listeners:
                woken.set()

    def close(self) -> None:
        """End every stream, so that the server can stop."""
        self.closed = True
        self.notify_all()
