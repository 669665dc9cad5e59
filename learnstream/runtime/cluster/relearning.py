"""Relearning: the parameters that new models start from, learnt from the journal."""

from collections.abc import AsyncIterator, Mapping

from learnstream.engine.engine import Engine
from learnstream.engine.history import corrected_log
from learnstream.engine.learning.learner import ItemPrior, Learner
from learnstream.engine.learning.learnt import Learnt
from learnstream.engine.state import StudentState
from learnstream.engine.timeline import dated_by_arrival
from learnstream.engine.workload import in_batches, work_of
from learnstream.runtime.cluster.histories import partition_events
from learnstream.runtime.cluster.kafka.log import Log
from learnstream.schemas.event_structs import AnyEvent
from learnstream.schemas.identity import StudentKey

CourseItems = Mapping[str, Mapping[str, ItemPrior]]
"""What `--item-skills` says of each item, by course."""

_EVENTS_IN_MEMORY = 200_000
_MOST_SHARES = 20
"""Each share of a partition's students takes a pass over it. The rest would add little."""


async def relearn(log: Log, engine: Engine, items: CourseItems) -> Learnt:
    """Learn from students' corrected histories, so that a regraded answer key is put right too."""
    learner = Learner(engine)
    for course, own in items.items():
        learner.teach(course, own)
    if engine.learns:
        async for events in _histories(log):
            states: dict[StudentKey, StudentState] = {}
            for batch in in_batches(corrected_log(events), work_of):
                states |= engine.step(states, batch, learner).states
                log.on_progress()
    return learner.learnt


async def _histories(log: Log) -> AsyncIterator[list[AnyEvent]]:
    """All the events of a share of the students, one share at a time."""
    for (_, partition), end in (await log.ends(log.places(log.topics.journal))).items():
        shares = -(-end // _EVENTS_IN_MEMORY)
        for share in range(min(shares, _MOST_SHARES)):
            parts = partition_events(log, partition, share, shares)
            yield [dated_by_arrival(*one) async for arrivals in parts for one in arrivals]
