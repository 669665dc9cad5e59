"""A cluster gateway's decision streams: from the output topics, or else from the states."""

import asyncio
from contextlib import suppress

import msgspec

from learnstream.broker import Record
from learnstream.engine.engine import Engine
from learnstream.engine.state import StudentState
from learnstream.runtime.announcing import (
    RESET,
    Announcement,
    Said,
    addressed_to,
    correction,
    erasure_notice,
)
from learnstream.runtime.audience import Audience, Pupil
from learnstream.runtime.cluster.recent import Entry, RecentOutputs, Sighting
from learnstream.runtime.host import Host, Student
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision, dump_output
from learnstream.schemas.topics import Topics, student_key

_SIGHTING = msgspec.json.Decoder(Sighting)
_EARLIER_STOP = Said(0, 0, "", "limit")
"""What a listener may have been told under an earlier model."""


class Streams:
    """Gives each listener what concerns it. Call it on the event loop."""

    def __init__(self, host: Host, topics: Topics) -> None:
        self._host, self._topics, self._recent = host, topics, RecentOutputs()

    def take(self, records: list[Record]) -> None:
        """Follow records of the output topics, and wake the streams that they concern."""
        news: list[Pupil | None] = []
        tombstones = set()
        for record in records:
            is_decision = record.topic == self._topics.decisions
            if record.value is None:
                tombstones.add(record.key)
            elif is_decision or record.topic == self._topics.predictions:
                # Whatever else is written to these topics is no concern of the gateway's.
                with suppress(msgspec.DecodeError):
                    news.append(
                        self._recent.add(record, _SIGHTING.decode(record.value), is_decision)
                    )
        if tombstones:
            news += self._recent.add_tombstones(tombstones)
        self._host.bell.ring(filter(None, news))

    def start_afresh(self) -> None:
        """Forget every cursor, since some records were missed."""
        self._recent = RecentOutputs()
        self._host.bell.ring_all()

    async def read(self, audience: Audience, cursor: str | None) -> tuple[list[Announcement], str]:
        """As `Host.decisions`."""
        reached, entries = self._recent.cursor, self._recent.after(cursor, audience)
        if entries is None:
            return await self._current(audience, reached, resuming=bool(cursor)), reached
        announcements: dict[bytes, Announcement] = {}
        for entry in entries:
            for one in await self._announced(entry):
                announcements.setdefault(one.record, one)
        return list(announcements.values()), reached

    async def _announced(self, entry: Entry) -> list[Announcement]:
        course, student_id, group = entry.pupil
        key = course, student_id
        if entry.record:
            return [Announcement(entry.cursor, addressed_to(group, entry.record.value or b""))]
        if entry.kind == "tombstone":
            # A worker also tombstones a decision on a skill that a rebuild has left out.
            erased = any(mark.erased_at for mark in await self._host.marks([key]))
            return [erasure_notice(entry.cursor, course, student_key(*key), student_id)] * erased
        student = await self._host.student(key)
        stops = [
            addressed_to(group, dump_output(one))
            for one in (self._host.engine.decisions(key, student.state) if student else ())
            # Those made since the move come by the topic.
            if one.stop and not (one.generation == entry.version[0] and one.seq >= entry.version[1])
        ]
        return _together(stops, entry.cursor)

    async def _current(
        self, audience: Audience, reached: str, *, resuming: bool
    ) -> list[Announcement]:
        engine, records = self._host.engine, list[bytes]()
        known: list[tuple[Pupil, tuple[int, int]]] = []

        def add(students: list[Student]) -> None:
            for student in students:
                key, state = (audience.course, student.student_id), student.state
                known.append((Pupil(*key, state.group), (state.generation, state.seq)))
                decisions = _current_decisions(engine, key, state, resuming=resuming)
                records.extend(addressed_to(state.group, dump_output(one)) for one in decisions)

        async for part in self._host.in_parts(audience):
            await asyncio.to_thread(add, part)
        for pupil, version in known:
            self._recent.note_state(student_key(pupil.course, pupil.student_id), pupil, version)
        return [RESET] * resuming + _together(records, reached)


def _together(records: list[bytes], cursor: str) -> list[Announcement]:
    """A listener that is cut off before the last of these has to start again."""
    unfinished = [Announcement(RESET.cursor, record) for record in records[:-1]]
    return unfinished + [Announcement(cursor, record) for record in records[-1:]]


def _current_decisions(
    engine: Engine, key: StudentKey, state: StudentState, *, resuming: bool
) -> list[Decision]:
    """A listener that was away during a rebuild is also told which skills are not stopped."""
    decisions = engine.decisions(key, state)
    if resuming and state.generation > 1:
        undecided = (name for name, skill in state.skills.items() if skill.decision is None)
        lifted = (correction(engine, key, state, name, _EARLIER_STOP) for name in undecided)
        decisions += filter(None, lifted)
    return sorted(decisions, key=lambda decision: decision.seq)
