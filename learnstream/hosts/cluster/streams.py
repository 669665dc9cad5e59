"""A cluster gateway's decision streams: from the output topics, or else from the states."""

import asyncio
from contextlib import suppress
from itertools import groupby

import msgspec

from learnstream.broker import Record
from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.engine.state import StudentState
from learnstream.hosts.announcing import (
    RESET,
    Announcement,
    Audience,
    Member,
    addressed_to,
    departure_notice,
    erasure_notice,
)
from learnstream.hosts.cluster.recent import Entry, RecentOutputs, Sighting
from learnstream.hosts.host import Host, Student
from learnstream.journal.rebuild import Said, correction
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
        news: list[Member] = []
        # In order, since a decision after an erasure is a returned student's, and must stay.
        for is_gone, run in groupby(records, lambda record: record.value is None):
            if is_gone:
                news += self._recent.add_tombstones({record.key for record in run})
            else:
                news += (member for record in run for member in self._follow(record))
        self._host.notifier.notify(news)

    def start_afresh(self) -> None:
        """Forget every cursor, since some records were missed."""
        self._recent = RecentOutputs()
        self._host.notifier.notify_all()

    async def read(self, audience: Audience, cursor: str | None) -> tuple[list[Announcement], str]:
        """As `Host.decisions`."""
        reached, entries = self._recent.cursor, self._recent.after(cursor, audience)
        if entries is None:
            return await self._current(audience, reached, resuming=bool(cursor)), reached
        announcements, told = [], set[bytes]()
        for entry in entries:
            for one in await self._announced(entry):
                if one.kind == "erasure":
                    told.clear()
                if one.record not in told:
                    told.add(one.record)
                    announcements.append(one)
        return announcements, reached

    def _follow(self, record: Record) -> list[Member]:
        is_decision = record.topic == self._topics.decisions
        if is_decision or record.topic == self._topics.predictions:
            # Whatever else is written to these topics is no concern of the gateway's.
            with suppress(msgspec.DecodeError):
                return self._recent.add(record, _SIGHTING.decode(record.value or b""), is_decision)
        return []

    async def _announced(self, entry: Entry) -> list[Announcement]:
        group, (generation, seq) = entry.member.group, entry.version
        if entry.record:
            return [Announcement(entry.cursor, addressed_to(group, entry.record.value or b""))]
        if entry.kind == "departure":
            return [departure_notice(entry.cursor, entry.member)]
        if entry.kind == "tombstone":
            return _together(await self._erasure(entry.member), entry.cursor)
        earlier = [
            _addressed(one, group)
            for one in await self._decisions(entry.member)
            # Those made since the move come by the topic.
            if one.generation != generation or one.seq < seq
        ]
        return _together(earlier, entry.cursor)

    async def _erasure(self, member: Member) -> list[Announcement]:
        """A notice, if the student was ever erased, and then their decisions since they returned.

        A worker also tombstones a skill that a rebuild has left out, so the erasure may be old.
        """
        key = member.course, member.student_id
        marks = [mark for mark in await self._host.marks([key]) if mark.erased_at]
        if not marks:
            return []
        notice = erasure_notice(RESET.cursor, member.course, student_key(*key), member.student_id)
        # The erased state itself can stay in Redis for a moment after its tombstones.
        since = (
            one for one in await self._decisions(member) if one.generation >= marks[0].generation
        )
        return [notice, *(_addressed(one, member.group) for one in since)]

    async def _decisions(self, member: Member) -> list[Decision]:
        key = member.course, member.student_id
        student = await self._host.student(key)
        return self._host.engine.decisions(key, student.state) if student else []

    async def _current(
        self, audience: Audience, reached: str, *, resuming: bool
    ) -> list[Announcement]:
        engine, learnt, current = self._host.engine, await self._host.learnt(), list[Announcement]()
        known: list[tuple[Member, tuple[int, int]]] = []

        def add(students: list[Student]) -> None:
            for student in students:
                key, state = (audience.course, student.student_id), student.state
                known.append((Member(*key, state.group), (state.generation, state.seq)))
                decisions = _current_decisions(engine, key, state, learnt, resuming=resuming)
                current.extend(_addressed(one, state.group) for one in decisions)

        async for part in self._host.in_parts(audience):
            await asyncio.to_thread(add, part)
        for member, version in known:
            self._recent.note_state(student_key(member.course, member.student_id), member, version)
        return [RESET] * resuming + _together(current, reached)


def _addressed(decision: Decision, group: str | None) -> Announcement:
    return Announcement(RESET.cursor, addressed_to(group, dump_output(decision)))


def _together(news: list[Announcement], cursor: str) -> list[Announcement]:
    """Only the last gets the cursor, so a listener that is cut off before it starts again."""
    return news[:-1] + [last._replace(cursor=cursor) for last in news[-1:]]


def _current_decisions(
    engine: Engine, key: StudentKey, state: StudentState, learnt: Learnt, *, resuming: bool
) -> list[Decision]:
    """A listener that was away during a rebuild is also told which skills are not stopped."""
    decisions = engine.decisions(key, state)
    if resuming and state.generation > 1:
        undecided = (name for name, skill in state.skills.items() if skill.decision is None)
        lifted = (correction(engine, key, state, name, _EARLIER_STOP, learnt) for name in undecided)
        decisions += filter(None, lifted)
    return sorted(decisions, key=lambda decision: decision.seq)
