"""Relearning: the parameters that new models start from, learnt from the journal."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

from learnstream.engine.dating import Dating
from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival
from learnstream.engine.learning import Learner, Learnt
from learnstream.hosts.cluster.histories import partition_events
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.journal.rebuild import learn_from
from learnstream.schemas.canonical import canonical_json, read_canonical
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.tutoring.contents import NO_CONTENTS, Contents

_EVENTS_IN_MEMORY = 200_000
_SPOOL_KILOBYTES = 64 * 1024
"""Up to this size, a partition needs no temporary file."""


class Priors(NamedTuple):
    """The courses' items, and the course of events that name none."""

    contents: Contents = NO_CONTENTS
    course: str = DEFAULT_COURSE

    def learner(self, engine: Engine, learnt: Learnt | None = None) -> Learner:
        """A learner that has taught the courses known so far, and teaches others as they come."""
        learner = Learner(engine, learnt, self.contents)
        learner.meet(self.course, *engine.courses, *filter(None, self.contents.courses))
        return learner


async def relearn(kafka: KafkaClient, engine: Engine, priors: Priors) -> Learnt:
    """The parameters that every student's corrected history gives."""
    learner, ends = priors.learner(engine), await kafka.ends(kafka.places(kafka.topics.journal))
    for (_, partition), end in ends.items() if engine.learns else ():
        try:
            async for events in _in_shares(partition_events(kafka, partition), end):
                learn_from(engine, learner, events, kafka.on_progress)
        except sqlite3.OperationalError as error:
            raise OperationError(
                f"the temporary folder cannot hold a partition's events ({error}); set TMPDIR"
            ) from None
    return learner.learnt


async def _in_shares(
    parts: AsyncIterator[list[Arrival]], size: int
) -> AsyncIterator[list[EventStruct]]:
    """Whole histories, as many at a time as fit in memory. The rest wait in a temporary file."""
    shares, dating = size // _EVENTS_IN_MEMORY + 1, Dating()
    with closing(sqlite3.connect("")) as spool:
        spool.execute(f"PRAGMA cache_size = -{_SPOOL_KILOBYTES}")
        spool.execute("CREATE TABLE events (share, json)")
        async for arrivals in parts:
            events = map(dating, arrivals)
            rows = (
                (crc32(one.student_id.encode()) % shares, canonical_json(one)) for one in events
            )
            spool.executemany("INSERT INTO events VALUES (?, ?)", rows)
        spooled = spool.execute("SELECT share, json FROM events ORDER BY share, rowid")
        for _, own in groupby(spooled, itemgetter(0)):
            yield [read_canonical(json) for _, json in own]
