"""The handover at a switch: students' lives go into the journal, so that a restore has them too.

Everyone's are written just before the switch. Whoever then replaces a partition's head first adds
those of the students who have played meanwhile.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pydantic import ValidationError

from learnstream.engine.state import NO_TALLY, SkillState
from learnstream.hosts.cluster import histories, journal
from learnstream.hosts.cluster.journal import DeriveRecord, Journaled, Switch
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.kafka.topics import same_topic
from learnstream.hosts.cluster.redis.records import Head
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.redis.students import load_student
from learnstream.journal.lives import announced_masteries, in_records, lives_of
from learnstream.schemas.errors import OperationError
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision
from learnstream.schemas.topics import student_key
from learnstream.schemas.workload import in_batches

_STUDENTS_AT_ONCE = 256

_Found = Iterable[tuple[StudentKey, dict[str, SkillState]]]


async def committed(kafka: KafkaClient) -> defaultdict[int, int]:
    """For each partition, the offset below which workers have delivered every output."""
    offsets: defaultdict[int, int] = defaultdict(int)
    for (topic, partition), found in (await kafka.committed()).items():
        if topic == kafka.topics.journal and same_topic(found.topic_id, kafka.journal.id):
            offsets[partition] = found.offset
    return offsets


async def served(kafka: KafkaClient, store: Store, partition: int) -> int:
    """The same for one partition, with what its head has applied since."""
    head = store.head(partition)
    return max(head.delivered if head else 0, (await committed(kafka))[partition])


async def hand_over_everyone(kafka: KafkaClient, store: Store, switch: Switch) -> None:
    """Where Redis has lost a student, the decisions topic still tells of their masteries."""
    for partition in range(switch.partitions):
        head, start = store.head(partition), await served(kafka, store, partition)
        lives, deciding = await _announced(kafka, partition)
        overtaken = await _against(kafka, partition, start, set() if start else deciding)
        members = store.student_keys(partition, head) if head and _precedes(head, switch) else []
        lives.update(_stored(store, partition, members))
        await _append(kafka, partition, switch, lives.items(), overtaken)


async def hand_over_the_rest(
    kafka: KafkaClient, store: Store, partition: int, head: Head, switch: Switch
) -> None:
    """Add the lives that may have changed since the switch was begun."""
    if _precedes(head, switch) and switch.begun_at:
        place, played = (kafka.topics.journal, partition), set()
        async for records in kafka.read(place, switch.begun_at[partition], head.offset):
            for found in map(journal.read_record, records):
                if isinstance(found, Journaled) or (
                    isinstance(found, DeriveRecord) and found.number
                ):
                    played.add(found.student)
        await _append(kafka, partition, switch, _stored(store, partition, played), set())


async def end_of_handover(kafka: KafkaClient, partition: int, start: int) -> int:
    """The offset after the last handover from `start` on, or 0."""
    found = histories.scan(kafka, partition, (journal.LIVES,), start)
    ends = [
        one.offset + 1 async for one in found if isinstance(one, DeriveRecord) and not one.number
    ]
    return max(ends, default=0)


def _precedes(head: Head, switch: Switch) -> bool:
    return head.switch.number == switch.number - 1 and not head.is_restoring


def _stored(store: Store, partition: int, students: Iterable[bytes]) -> _Found:
    for _, page in store.undecoded(partition, students):
        for stored in page:
            with suppress(OperationError):  # A rebuild is how a damaged state is mended.
                student = load_student(stored)
                yield student.key, lives_of(student.state)


async def _announced(
    kafka: KafkaClient, partition: int
) -> tuple[dict[StudentKey, dict[str, SkillState]], set[tuple[bytes, str]]]:
    """The masteries on the decisions topic, and the student and event id of each decision."""
    place, last = (kafka.topics.decisions, partition), dict[bytes | None, bytes | None]()
    async for records in kafka.read(place, (await kafka.starts([place]))[place]):
        last |= {record.key: record.value for record in records}
    lives: defaultdict[StudentKey, dict[str, SkillState]] = defaultdict(dict)
    deciding = set()
    for value in filter(None, last.values()):
        with suppress(ValidationError):
            one = Decision.model_validate_json(value)
            student = student_key(one.course, one.student_id)
            if journal.partition_of(student, kafka.journal.partitions) == partition:
                lives[one.course, one.student_id] |= announced_masteries([one])
                deciding.add((student, one.event_id))
    return lives, deciding


async def _against(
    kafka: KafkaClient, partition: int, start: int, deciding: set[tuple[bytes, str]]
) -> set[tuple[bytes, str]]:
    """The skills with a wrong answer or a resume that no worker has applied yet.

    With Redis and the group's offsets both lost, the `deciding` events tell how far workers came.
    """
    skills: set[tuple[bytes, str]] = set()
    async for found in histories.scan(kafka, partition, (journal.EVENT,), start):
        if not isinstance(found, Journaled):
            continue
        if (named := (found.student, found.event.event_id)) in deciding:
            deciding.remove(named)  # A repeat of it tells nothing.
            skills.clear()
        elif not getattr(found.event, "correct", False):
            skills.update((found.student, name) for name in getattr(found.event, "skills", ()))
    return skills


async def _append(
    kafka: KafkaClient,
    partition: int,
    switch: Switch,
    found: _Found,
    overtaken: set[tuple[bytes, str]],
) -> None:
    def entries() -> Iterator[journal.Entry]:
        for key, lives in found:
            student, is_foreign = student_key(*key), switch.changed.includes(key[0])
            # A life with no tally cannot tell by itself that later events have ended it.
            standing = {
                name: life
                for name, life in lives.items()
                if (life.reason == "mastered" or not is_foreign)
                and (life.tally != NO_TALLY or (student, name) not in overtaken)
            }
            for part in in_records(standing):
                yield journal.lives_entry(student, 0, switch, part, is_foreign)

    for some in in_batches(entries(), lambda _: 1, _STUDENTS_AT_ONCE):
        await kafka.send({(kafka.topics.journal, partition): some})
        kafka.on_progress()
