"""What a journal says that every state and output must be, with no host and no processor."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

import msgspec

from learnstream.engine.history import state_of
from learnstream.engine.learning import Learnt
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import StudentState
from learnstream.hosts.cluster import journal
from learnstream.journal.lives import succeed
from learnstream.schemas.workload import in_batches, work_of


class Replayed(NamedTuple):
    """Outputs are as JSON gives them, and as if the active switch had always served."""

    states: dict
    predictions: list
    decisions: list


def replay_journal(installation, engine):
    partitions = defaultdict(dict)
    for record in installation.read(installation.topics.journal):
        partitions[record.partition][record.offset] = record
    found = {at: [*map(journal.read_record, own.values())] for at, own in partitions.items()}
    switches = [one for one in found[0] if isinstance(one, journal.Switch)]
    switch = max(switches, key=lambda one: one.number)
    replayed = Replayed({}, [], [])
    for own in found.values():
        _Partition(engine, switch, partitions[0], replayed).run(own)
    return replayed


class _Partition:
    def __init__(self, engine, switch, first_partition, replayed):
        self.engine, self.switch, self.first_partition = engine, switch, first_partition
        self.states, self.predictions, self.decisions = replayed
        self.erasures, self.derivations = defaultdict(list), defaultdict(int)
        self.histories, self.seen = defaultdict(list), set()
        self.load(switch.snapshot)

    def run(self, found):
        for mark in found:
            if isinstance(mark, journal.ErasureRecord):
                self.erasures[mark.student].append(mark.erasure)
                self.derivations[mark.student] = max(
                    self.derivations[mark.student], mark.derivations
                )
        for kind, run in groupby(found, type):
            if kind is journal.Journaled:
                for batch in in_batches(filter(self.counts, run), lambda one: work_of(one.event)):
                    self.step(batch)
            elif obey := {
                journal.ParameterRecord: self.learn,
                journal.DeriveRecord: self.derive,
            }.get(kind):
                for one in run:
                    obey(one)

    def counts(self, one):
        if not self.erasures[one.student]:
            return True
        mark, dated = max(self.erasures[one.student]), one.event.timestamp
        stated = one.event.sender_timestamp or dated
        checksum = crc32(f"{one.event.event_id} {stated and stated.timestamp()}".encode())
        if any(checksum in erasure.checksums for erasure in self.erasures[one.student]):
            return False
        soon_after = one.record.timestamp / 1000 + 300
        return (
            one.record.offset > mark.offset and dated and mark.at < dated.timestamp() <= soon_after
        )

    def is_new(self, one):
        if one.name in self.seen or not self.engine.serves(one.event.course):
            return False
        self.seen.add(one.name)
        self.histories[one.student].append(one.arrival)
        return True

    def generation(self, student):
        return 1 + self.switch.number + len(self.erasures[student]) + self.derivations[student]

    def step(self, batch):
        batch = [*filter(self.is_new, batch)]
        new = {_key(one.event): StudentState(self.generation(one.student)) for one in batch}
        step = self.engine.step(
            {key: self.states.get(key, empty) for key, empty in new.items()},
            [one.event for one in batch],
            self.learnt,
            [one.record.timestamp / 1000 for one in batch],
            journalled=True,
        )
        self.states.update(step.states)
        for outcome in step.outcomes:
            if isinstance(outcome, Applied):
                self.predictions.append(outcome.prediction.model_dump(mode="json"))
                self.decisions += [made.model_dump(mode="json") for made in outcome.decisions]

    def derive(self, order):
        if order.number <= self.derivations[order.student]:
            return
        self.derivations[order.student] = order.number
        if history := self.histories[order.student]:
            key, generation = _key(history[0].event), self.generation(order.student)
            new = state_of(self.engine, key, history, self.learnt)
            new = msgspec.structs.replace(new, generation=generation)
            self.states[key], news = succeed(self.engine, key, self.states[key], new, self.learnt)
            self.decisions += [made.model_dump(mode="json") for made in news]

    def learn(self, one):
        snapshot, changes = one.version
        if one.switch != self.switch.number:
            return
        if changes == 0 and snapshot > self.snapshot:
            self.load(snapshot)
        elif (snapshot, changes) == (self.snapshot, self.changes + 1):
            self.apply(one.change)
            self.changes = changes

    def load(self, snapshot):
        self.learnt, self.snapshot, self.changes = Learnt(self.engine), snapshot, 0
        for offset in snapshot:
            self.apply(self.first_partition[offset].value.removeprefix(journal.SNAPSHOT_PART))

    def apply(self, pack):
        for record in msgspec.msgpack.decode(pack):
            self.learnt.apply(record)


def _key(event):
    return event.course, event.student_id
