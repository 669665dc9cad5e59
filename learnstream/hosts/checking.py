"""Reading what a check of forecasts needs from a host, and keeping the outcome."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from learnstream.engine.engine import Engine
from learnstream.engine.state import StudentState
from learnstream.hosts.host import Audience, Host
from learnstream.journal.checking import Sitting, checks, sittings
from learnstream.schemas.forecasts import Check, StudentForecast
from learnstream.tutoring.contents import Content, Contents

MOST_EVENTS = 300_000
"""Beyond this, a course is played again without some of the students who were not asked about."""
_STUDENTS_IN_A_SHORT_JOURNAL = 2000
_KEPT_SECONDS = 600
"""Others' late events count, and an erased student's marks are gone, after this long at most."""


class Taker(NamedTuple):
    """A student who has results. Their sittings hold for as long as the `version` does."""

    group: str | None
    version: object

    @classmethod
    def of(cls, state: StudentState) -> "Taker":
        ids = [one.event_id for one in state.results.values()]
        return cls(state.group, (state.generation, ids))


class _Played(NamedTuple):
    engine: Engine
    content: Content
    versions: dict[str, object]
    sittings: list[Sitting]
    notes: list[str]


class Checker:
    """Plays a course again, one at a time, and only when a result that is asked for is new."""

    def __init__(self) -> None:
        self._played: dict[str, _Played] = {}
        self._expiring: set[str] = set()
        self._lock = asyncio.Lock()

    async def checks(
        self, host: Host, engine: Engine, contents: Contents, audience: Audience
    ) -> list[Check]:
        """For each test that some of the audience have sat."""
        takers: dict[str, Taker] = {}
        if contents.of(audience.course).tests:
            async for part in host.in_parts(audience):
                states = await asyncio.to_thread(lambda: [one.state for one in part])  # noqa: B023
                for student, state in zip(part, states, strict=True):
                    if state.results:
                        takers[student.student_id] = Taker.of(state)
        return (await self.results(host, engine, contents, audience.course, takers))[0]

    async def results(
        self,
        host: Host,
        engine: Engine,
        contents: Contents,
        course: str,
        takers: Mapping[str, Taker],
    ) -> tuple[list[Check], list[StudentForecast]]:
        """These students' checks, and each of their results with the forecast from just before."""
        if not takers:
            return [], []
        played = await self.played(host, engine, contents, course, takers)
        groups = {student_id: one.group for student_id, one in takers.items()}
        own = [one.forecast for one in played.sittings if one.forecast.student_id in takers]
        return await asyncio.to_thread(checks, played.sittings, groups, played.notes), own

    async def played(
        self,
        host: Host,
        engine: Engine,
        contents: Contents,
        course: str,
        takers: Mapping[str, Taker],
    ) -> _Played:
        """With the sittings of at least these students."""

        def kept() -> _Played | None:
            old = self._played.get(course)
            if not (old and old.engine is engine and old.content is contents.of(course)):
                return None
            is_same = all(old.versions.get(name) == one.version for name, one in takers.items())
            return old if is_same else None

        if found := kept():
            return found
        async with self._lock:
            found = self._played[course] = kept() or await _play(
                host, engine, contents, course, takers
            )
            if course not in self._expiring:
                self._expiring.add(course)
                asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._forget, course)
            return found

    def _forget(self, course: str) -> None:
        self._expiring.remove(course)
        del self._played[course]


async def _play(
    host: Host, engine: Engine, contents: Contents, course: str, takers: Mapping[str, Taker]
) -> _Played:
    groups, ranked, versions, room = {one.group for one in takers.values()}, [], {}, MOST_EVENTS
    async for part in host.in_parts(Audience(course)):
        for student in part:
            name, state = student.student_id, student.state
            rank = name not in takers, state.group not in groups, not state.results
            ranked.append((rank, name, state.seq, Taker.of(state).version))
        await asyncio.sleep(0)
    for _, name, events, version in sorted(ranked):
        if (room := room - events) >= 0 or name in takers:
            versions[name] = version
    # The journal has the order of events that share a time, which histories lack.
    if sum((await host.groups()).values()) <= _STUDENTS_IN_A_SHORT_JOURNAL:
        journal = [
            one
            async for some in host.journal()
            for one in some
            if one.event.course == course and one.event.student_id in versions
        ]
    else:
        journal = [one for name in versions for one in await host.history((course, name))]
    notes = []
    if len(versions) < len(ranked):
        notes.append(
            f"The forecasts were worked out from {len(versions):,} of the course's "
            f"{len(ranked):,} students, so those that were served may have been a little better."
        )
    if len(journal) < sum(events for _, name, events, _ in ranked if name in versions):
        notes.append("The journal has lost some events, so the forecasts lack them.")
    found = await asyncio.to_thread(sittings, engine, contents, journal)
    return _Played(engine, contents.of(course), versions, found, notes)
