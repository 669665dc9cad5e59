"""The courses on a cluster.

Each change is stored once, in the switches' partition. An *edition* names the changes that make the
courses, and is copied to every partition. Of two with one number, the first in that partition wins.
"""

import asyncio
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence

import msgspec

from learnstream.hosts.cluster import histories, journal
from learnstream.hosts.cluster.journal import SWITCH_PARTITION, Edition, EditionRecord
from learnstream.hosts.cluster.journal_checks import lost_journal
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.redis.records import Head
from learnstream.hosts.cluster.redis.store import Store
from learnstream.journal.courses import retagged_keys
from learnstream.tutoring.contents import NO_CONTENTS, Change, Contents

_PIECE_BYTES = 256 * 1024
_CHANGES_BETWEEN_SNAPSHOTS = 200
_MOST_EDITIONS = 4
_CHANGES = msgspec.msgpack.Decoder(list[Change])
_CHAIN = msgspec.msgpack.Decoder(tuple[tuple[int, ...], ...])

_Chain = tuple[tuple[int, ...], ...]
"""For each set of changes since the last snapshot, the offsets of its pieces."""


class CourseLog:
    """Reads and appends editions, and keeps the contents of the last few that it has read."""

    def __init__(self, kafka: KafkaClient, store: Store) -> None:
        self._kafka, self._store = kafka, store
        self._place = (kafka.topics.journal, SWITCH_PARTITION)
        self._known: dict[Edition, tuple[_Chain, Contents]] = {}
        self._in_use: Collection[Edition] = ()
        self._highest = Edition()
        self._late: set[tuple[int, Edition]] = set()
        self._retagged: dict[tuple[Edition, Edition], dict[str, set[int]]] = {}
        self._scanned, self._newest = 0, Edition()
        """How far this log has read the switches' partition, and the edition there."""

    async def contents(self, edition: Edition) -> Contents:
        return (await self._load(edition))[1]

    async def retagged(self, old: Edition, new: Edition, courses: set[str]) -> set[int]:
        """As `retagged_keys`. Every partition asks the same, so the last answer is kept."""
        before, after = await self.contents(old), await self.contents(new)
        known = self._retagged.get((old, new), {})
        self._retagged = {(old, new): known}
        for course in courses - known.keys():
            known[course] = retagged_keys(before, after, [course])
        return set[int]().union(*(known[course] for course in courses))

    async def applied(self) -> Contents:
        """The courses as far as workers, or this log, have read. It costs one read of Redis."""
        head = await asyncio.to_thread(self._store.head, SWITCH_PARTITION)
        # A partition that is being restored passes through the old ones.
        self._highest = max(self._highest, self._newest, head.edition if head else Edition())
        return await self.contents(self._highest)

    async def newest(self) -> Edition:
        """The edition at the journal's very end, which workers may not have reached yet."""
        head = await asyncio.to_thread(self._store.head, SWITCH_PARTITION)
        if head and head.offset > self._scanned:
            self._scanned, self._newest = head.offset, head.edition
        start, edition = self._scanned, self._newest
        end = (await self._kafka.ends([self._place]))[self._place]
        for found in await self._editions(start, end):
            edition = found if found.number > edition.number else edition
        if end > self._scanned:
            self._scanned, self._newest = end, edition
        return edition

    async def change(self, plan: Callable[[Contents], Sequence[Change]]) -> Contents:
        """Make the plan's changes, and give the courses then. If another was first, plan again."""
        while True:
            old, start = await self.newest(), self._scanned
            if old != self._newest:
                continue
            chain, contents = await self._load(old)
            if not (changes := await asyncio.to_thread(plan, contents)):
                return contents
            contents = await asyncio.to_thread(contents.after, changes)
            if len(chain) > _CHANGES_BETWEEN_SNAPSHOTS:
                chain, changes = (), await asyncio.to_thread(contents.snapshot)
            pieces = await asyncio.to_thread(_pieces, changes)
            chain += (tuple([await self._append(journal.course_entry(one)) for one in pieces]),)
            at = await self._append(journal.course_entry(msgspec.msgpack.encode(chain)))
            own = Edition(old.number + 1, at)
            rivals = await self._editions(start, await self._append(journal.edition_entry(own)) + 1)
            if own == next(one for one in rivals if one.number == own.number):
                self._keep(own, chain, contents)
                await self._copy(own, range(1, self._kafka.journal.partitions))
                await self.newest()
                return contents

    async def tend(self, heads: Mapping[int, Head]) -> None:
        """Copy an edition to the partitions that lack it: its writer may have died too soon."""
        self._in_use = {head.edition for head in heads.values()}
        if first := self._store.head(SWITCH_PARTITION):
            behind = {at for at, head in heads.items() if head.edition < first.edition}
            # A copy that is on its way arrives within one round.
            await self._copy(
                first.edition, [at for at in behind if (at, first.edition) in self._late]
            )
            self._late = {(at, first.edition) for at in behind} - self._late

    async def _editions(self, start: int, end: int) -> list[Edition]:
        found = histories.scan(self._kafka, SWITCH_PARTITION, (journal.EDITION,), start, end)
        return [one.edition async for one in found if isinstance(one, EditionRecord)]

    async def _copy(self, edition: Edition, partitions: Collection[int]) -> None:
        if partitions:
            entries = [journal.edition_entry(edition)]
            await self._kafka.send({(self._place[0], at): entries for at in partitions})

    async def _append(self, entry: journal.Entry) -> int:
        return (await self._kafka.send({self._place: [entry]}))[self._place] - 1

    async def _load(self, edition: Edition) -> tuple[_Chain, Contents]:
        if not edition.number:
            return (), NO_CONTENTS
        if edition not in self._known:
            chain = _CHAIN.decode((await self._read([edition.at]))[edition.at])
            starts = [one for one in self._known.values() if one[0] == chain[: len(one[0])]]
            done, base = max(starts, key=lambda one: len(one[0]), default=((), NO_CONTENTS))
            pieces = await self._read([at for own in chain[len(done) :] for at in own])
            packs = [b"".join(pieces[at] for at in own) for own in chain[len(done) :]]
            changes = (one for pack in packs for one in _CHANGES.decode(zlib.decompress(pack)))
            self._keep(edition, chain, await asyncio.to_thread(base.after, changes))
        return self._known[edition]

    def _keep(self, edition: Edition, chain: _Chain, contents: Contents) -> None:
        spare = [one for one in self._known if one not in self._in_use]
        for one in spare[:-_MOST_EDITIONS]:
            del self._known[one]
        self._known.setdefault(edition, (chain, contents))

    async def _read(self, offsets: Sequence[int]) -> dict[int, bytes]:
        start = (await self._kafka.starts([self._place]))[self._place]
        reading = self._kafka.read_at(self._place, [at for at in offsets if at >= start])
        records = [one async for some in reading for one in some]
        if len(records) < len(offsets):
            raise lost_journal(self._kafka, f"has lost a course at offset {offsets[0]}")
        return {one.offset: journal.body_of(one, journal.COURSE_PIECE) or b"" for one in records}


def _pieces(changes: Sequence[Change]) -> list[bytes]:
    packed = zlib.compress(msgspec.msgpack.encode(changes))
    return [packed[at : at + _PIECE_BYTES] for at in range(0, len(packed), _PIECE_BYTES)]
