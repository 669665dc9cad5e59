"""Relearning: the parameters that new models start from, learnt from the journal."""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from learnstream.engine.engine import Engine
from learnstream.engine.history import corrected_log
from learnstream.engine.learning import ItemPrior, Learner, Learnt
from learnstream.engine.state import StudentState
from learnstream.engine.timeline import dated_by_arrival
from learnstream.hosts.cluster.histories import partition_events
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.workload import in_batches, work_of

_EVENTS_IN_MEMORY = 200_000
_MOST_SHARES = 20
"""Each share of a partition's students takes a pass over it. The rest would add little."""


class Priors(NamedTuple):
    """What `--item-skills` says of each item, and the course of events that name none."""

    items: Mapping[str, ItemPrior] | None = None
    course: str = DEFAULT_COURSE

    def learner(self, engine: Engine, learnt: Learnt | None = None) -> Learner:
        """A learner that has taught the courses known so far, and teaches others as they come."""
        learner = Learner(engine, learnt, self.items)
        for course in (self.course, *engine.courses):
            learner.meet(course)
        return learner


async def relearn(kafka: KafkaClient, engine: Engine, priors: Priors) -> Learnt:
    """Learn from students' corrected histories, so that a regraded answer key is put right too."""
    learner = priors.learner(engine)
    if engine.learns:
        async for events in _histories(kafka):
            states: dict[StudentKey, StudentState] = {}
            for batch in in_batches(corrected_log(events), work_of):
                states |= engine.step(states, batch, learner).states
                kafka.on_progress()
    return learner.learnt


async def _histories(kafka: KafkaClient) -> AsyncIterator[list[EventStruct]]:
    """All the events of a share of the students, one share at a time."""
    for (_, partition), end in (await kafka.ends(kafka.places(kafka.topics.journal))).items():
        shares = -(-end // _EVENTS_IN_MEMORY)
        for share in range(min(shares, _MOST_SHARES)):
            parts = partition_events(kafka, partition, share, shares)
            yield [dated_by_arrival(*one) async for arrivals in parts for one in arrivals]
