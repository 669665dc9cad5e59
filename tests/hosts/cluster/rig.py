"""A modeler and a learner in the test's own process, on real servers, driven a chunk at a time."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager
from itertools import repeat

from prometheus_client import CollectorRegistry

from learnstream.agents.learner import LearnerAgent
from learnstream.hosts import tuning
from learnstream.hosts.cluster import journal, switching
from learnstream.hosts.cluster.courses import CourseLog
from learnstream.hosts.cluster.kafka.chunks import Cursor
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.modeler import Modeler
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.relearning import Priors
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.schemas.topics import student_key
from learnstream.tutoring.contents import Contents
from learnstream.tutoring.editing import edit, read_course
from tests.support.events import as_json

PARTITIONS = 2


def in_rig(stack, engine, test, items=None):
    """Run `await test(rig)`."""

    async def run():
        async with _opened(stack, engine, Priors(Contents.listing(items or {}))) as rig:
            await test(rig)

    tuning.run(run())


@asynccontextmanager
async def _opened(stack, engine, priors):
    async with KafkaClient.open(stack.kafka) as kafka:
        kafka.layout = kafka.admin.prepare(PARTITIONS)
        store = Store(RedisClient(stack.redis), stack.prefix)
        yield Rig(kafka, store, engine, priors, await switching.join(kafka, store, engine, priors))


class Rig:
    def __init__(self, kafka, store, engine, priors, switch):
        self.priors = priors
        self.kafka, self.store, self.engine, self.switch = kafka, store, engine, switch
        self.delivered, self.evidence_read = dict.fromkeys(range(PARTITIONS), 0), 0
        self.restart()

    def restart(self):
        """Forget all that a killed worker would."""
        kafka, store, engine = self.kafka, self.store, self.engine
        restorer = switching.Restorer(kafka, store, engine, self.switch)
        self.metrics = WorkerMetrics(CollectorRegistry())
        self.modeler = Modeler(kafka, store, engine, restorer, self.metrics)
        self.learner = LearnerAgent(kafka, store, engine, restorer, self.priors, self.metrics)
        self.cursors = [
            Cursor(kafka.topics.journal, at, kafka.journal.id, max(done - 1, 0), done)
            for at, done in self.delivered.items()
        ]
        self.evidence = Cursor(kafka.topics.evidence, 0, "", self.evidence_read, self.evidence_read)

    async def append(self, events):
        entries, suffixes = defaultdict(list), journal.unique_suffixes()
        for event in events:
            student = student_key(event.course, event.student_id)
            place = self.kafka.topics.journal, journal.partition_of(student, PARTITIONS)
            entries[place].append((student + next(suffixes), journal.EVENT + as_json(event)))
        await self.kafka.send(entries)

    async def set_course(self, document, course="default"):
        log, given = CourseLog(self.kafka, self.store), read_course(document)
        await self.learner.follow(await log.change(lambda now: edit(now, course, given)[0]))
        await self.learn()

    async def apply_once(self, size=4096):
        """Apply one chunk of each partition, and say whether there was any."""
        chunks = [chunk for cursor in self.cursors if (chunk := await self._chunk(cursor, size))]
        await self.modeler.apply(chunks)
        self.delivered = {cursor.partition: cursor.done for cursor in self.cursors}
        return bool(chunks)

    async def catch_up(self, sizes=None):
        sizes = sizes or repeat(4096)
        await self.modeler.apply([cursor.idle() for cursor in self.cursors])
        while await self.apply_once(next(sizes)) or self.modeler.deriver.working:
            await asyncio.gather(*self.modeler.deriver.working)

    async def learn(self):
        """Let the learner hear all the evidence so far, and publish at once."""
        await self.learner.send_evidence(self.modeler.take_evidence())
        while chunk := await self._chunk(self.evidence, 4096):
            await self.learner.take([chunk])
        self.evidence_read = self.evidence.done
        await self.learner.publish(self.evidence, is_leaving=True)

    async def _chunk(self, cursor, size):
        async for records in self.kafka.read((cursor.topic, cursor.partition), cursor.fetched):
            return cursor.chunk(records[:size], records[:size][-1].offset + 1)
        return None
