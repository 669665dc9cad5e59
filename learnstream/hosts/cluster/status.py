"""The state of an installation, gathered from Kafka and Redis."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from learnstream.hosts.cluster import journal_checks
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.switching import find_switch
from learnstream.schemas.errors import OperationError


async def gather_status(kafka: KafkaClient, store: Store) -> dict[str, Any]:
    """As `Host.status`."""
    problems, notes = (
        kafka.admin.too_few_replicas(kafka.layout),
        kafka.admin.limitations(kafka.layout),
    )
    journal, switch = kafka.journal, None
    heads, unsettled, classes, unskilled = store.under_heads(
        lambda heads: (heads, store.unsettled(heads), store.classes(heads), store.unskilled(heads))
    )
    with _noted_in(problems):
        journal_checks.check_retention(kafka)
    with _noted_in(problems):
        notes += store.redis.check_no_eviction()
    with _noted_in(problems):
        switch = await find_switch(kafka, store)

    topics, workers = kafka.topics, await kafka.workers()
    # In this order, an event on its way from an input to the journal is counted at least once.
    committed = {place: found.offset for place, found in (await kafka.committed()).items()}
    places = [place for topic in topics for place in kafka.places(topic)]
    starts, ends = await kafka.starts(places), await kafka.ends(places)
    for partition in range(journal.partitions):
        head, place = heads.get(partition), (topics.journal, partition)
        reached = (
            head.offset if head and switch and head.switch == switch and not head.unfinished else 0
        )
        committed[place] = min(committed.get(place, 0), reached)
    waiting = {
        role: sum(
            ends[at] - committed.get(at, starts[at]) for at in kafka.places(getattr(topics, role))
        )
        for role in ("gameplay", "responses", "journal")
    }
    # Each unsettled student has a derive record to come.
    waiting["journal"] += sum(map(len, unsettled.values()))
    if any(starts[place] for place in kafka.places(topics.journal)):
        problems.append("the journal was trimmed, so Redis can be neither rebuilt nor restored")
    if held := kafka.admin.held_back(
        kafka.places(topics.gameplay) + kafka.places(topics.responses)
    ):
        notes.append(
            f"{held:,} records wait behind an open transaction, until its producer ends it or it "
            "times out. If they stay, find it with kafka-transactions"
        )
    if not workers:
        problems.append("no worker is running; start `learnstream worker`")

    students: Counter[str] = Counter()
    for (course, _), size in classes.items():
        students[course] += size
    return {
        "engine": switch and switch.engine,
        "rebuilds": switch.number if switch else 0,
        "workers": workers,
        "students": dict(students),
        "answers_without_skills": unskilled,
        "partitions": journal.partitions,
        "replicas": journal.replicas,
        "journal_records": sum(ends[place] for place in kafka.places(topics.journal)),
        "waiting": waiting,
        "caught_up": not any(waiting.values()),
        "dead_letters": sum(ends[at] - starts[at] for at in kafka.places(topics.dead_letters)),
        "problems": problems,
        "notes": notes,
    }


@contextmanager
def _noted_in(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except OperationError as error:
        problems.append(str(error))
