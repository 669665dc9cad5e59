"""What a journal says that every state and output must be, with no host and no processor."""

import zlib
from collections import Counter, defaultdict
from itertools import groupby
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from learnstream.engine.history import Arrival, History, state_of
from learnstream.engine.learning import Learnt
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import NO_TALLY, StudentState
from learnstream.hosts.cluster import journal
from learnstream.journal.lives import succeed
from learnstream.schemas.workload import in_batches, work_of
from learnstream.tutoring.contents import Change, Contents

_NOT_OF_A_LIFE = "knowledge online p_correct attempts history items answered_at practised_at tally"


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
    for at, own in found.items():
        begun_at = switch.begun_at[at] if switch.begun_at else 0
        _Partition(engine, switch, partitions[0], replayed).run(own, begun_at)
    return replayed


class _Partition:
    def __init__(self, engine, switch, first_partition, replayed):
        self.engine, self.switch, self.first_partition = engine, switch, first_partition
        self.states, self.predictions, self.decisions = replayed
        self.erasures, self.derivations = defaultdict(list), defaultdict(int)
        self.histories, self.seen = defaultdict(list), set()
        self.answers = defaultdict(lambda: defaultdict(set))
        """By student and skill, the ids and grades that the state shows. A resume has no grade."""
        self.edition, self.skills_of = 0, {}
        """By course and item. The empty name is for courses that have had no change."""
        self.contents = Contents()
        """Only for the tests."""
        self.versions = {}
        self.load(switch.snapshot)

    def run(self, found, begun_at):
        for mark in found:
            if isinstance(mark, journal.DeriveRecord) and mark.lives is None:
                skipped = mark.number - 1 if mark.offset < begun_at else 0
                self.derivations[mark.student] = max(self.derivations[mark.student], skipped)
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
                journal.EditionRecord: self.list_items,
            }.get(kind):
                for one in run:
                    obey(one)

    def counts(self, one):
        if not self.erasures[one.student]:
            return True
        mark, dated = max(self.erasures[one.student]), one.event.timestamp
        stated = one.event.sender_timestamp or dated
        checksum = zlib.crc32(f"{one.event.event_id} {stated and stated.timestamp()}".encode())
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
        self.histories[one.student].append(one)
        return True

    def generation(self, student):
        return 1 + self.switch.number + len(self.erasures[student]) + self.derivations[student]

    def step(self, batch):
        batch = [*filter(self.is_new, batch)]
        new = {_key(one.event): StudentState(self.generation(one.student)) for one in batch}
        step = self.engine.step(
            {key: self.states.get(key, empty) for key, empty in new.items()},
            [self.tagged(one.event) for one in batch],
            self.learnt,
            [one.record.timestamp / 1000 for one in batch],
            journalled=True,
            contents=self.contents,
        )
        self.states.update(step.states)
        for one, outcome in zip(batch, step.outcomes, strict=True):
            if isinstance(outcome, Applied):
                if outcome.counted or one.event.type == "resume":
                    _note(self.answers[one.student], one.event, outcome.prediction.skills or ())
                self.predictions.append(outcome.prediction.model_dump(mode="json"))
                self.decisions += [made.model_dump(mode="json") for made in outcome.decisions]

    def derive(self, order):
        until = order.head_start.until if order.head_start else order.offset
        if any(until <= mark.offset < order.offset for mark in self.erasures[order.student]):
            return
        is_next = order.number > self.derivations[order.student]
        if is_next:
            self.derivations[order.student] = order.number
        if not (history := self.histories[order.student]) or (order.number and not is_next):
            return
        old = self.states[key := _key(history[0].event)]
        new = self.derived(key, order, old) if order.lives is None else self.heir(key, order, old)
        if is_next:
            new = replace(new, generation=self.generation(order.student))
            new, news = succeed(self.engine, key, old, new, self.learnt)
            self.decisions += [made.model_dump(mode="json") for made in news]
        self.states[key] = new

    def derived(self, key, order, old):
        """It compares the answers themselves, where the processor has only their tallies."""
        start, own = order.head_start, self.histories[order.student]
        if start and (start.switch_id, start.edition.number) != (self.switch.id, self.edition):
            start = None
        arrivals = [Arrival(self.tagged(one.event), one.arrived_at) for one in own]
        count = sum(one.offset < start.until for one in own) if start else len(own)
        history, were, now, lives = arrivals[:count], self.answers[order.student], {}, {}
        if start:
            new = self.redone(key, History(history), start.versions)
        else:
            new = state_of(self.engine, key, history, self.learnt, self.contents)
        for event, at in arrivals[count:]:
            step = self.engine.step({key: new}, [event], self.learnt, [at], True, self.contents)
            new, (outcome,) = step.states.get(key, new), step.outcomes
            if isinstance(outcome, Applied) and (outcome.counted or event.type == "resume"):
                _note(now, event, outcome.prediction.skills or ())
        new.results = {test: replace(one, marked=None) for test, one in new.results.items()}
        for event in History(history).events:
            counts = event.type == "resume" or (event.type == "response" and event.attempt == 1)
            if counts and new.skills.keys() >= {*event.skills}:  # Else it had too many skills.
                _note(now, event, event.skills)
        self.answers[order.student] = defaultdict(set, now)
        renamed = {frozenset(own): name for name, own in were.items() if own != now.get(name)}
        for name, own in now.items():
            was, is_lost = were.get(name), new.skills[name].reason != "mastered"
            is_kept = was and old.skills[name].reason == "mastered" and _is_better(own, was)
            if was == own or (is_kept and is_lost):
                lives[name] = old.skills[name]
            elif frozenset(own) in renamed:
                lives[name] = old.skills[renamed[frozenset(own)]]
            elif is_lost:
                for former in sorted(were.keys() - now.keys(), reverse=True):
                    is_joined = new.timeline.renamed.get(former) == name
                    is_kept = is_joined and _is_better(own, were[former])
                    if is_kept and old.skills[former].reason == "mastered":
                        lives[name] = old.skills[former]
        count = 1 + (old.timeline.derivations if old.timeline else 0)
        return _with_lives(replace(new, timeline=replace(new.timeline, derivations=count)), lives)

    def redone(self, key, history, versions):
        """The state that a derive record carries, from the history and the versions alone."""
        state, ends = StudentState(), [first for first, _ in versions[1:]]
        for (first, version), end in zip(versions, [*ends, None], strict=True):
            steps, came = history.steps[first:end], history.arrivals[first:end]
            learnt = self.versions[version]
            if steps:
                step = self.engine.step({key: state}, steps, learnt, came, contents=self.contents)
                state = step.states.get(key, state)
        return replace(state, timeline=history.timeline)

    def heir(self, key, order, old):
        """It knows only handovers to students who have not answered since."""
        lives, now = {}, self.engine.status(key, old, self.learnt).skills
        for name in now.keys() & order.lives.keys() if order.switch_id == self.switch.id else ():
            life, is_lost = order.lives[name], now[name].reason != "mastered"
            is_denied = life.reason != "mastered" or (is_lost and now[name].forecast < 0.5)
            fits = is_lost if life.tally == NO_TALLY else life.tally == old.skills[name].tally
            if fits and not (order.is_foreign and is_denied):
                lives[name] = life
        return _with_lives(old, lives)

    def list_items(self, one):
        def piece(offset):
            return self.first_partition[offset].value.removeprefix(journal.COURSE_PIECE)

        if one.edition.number <= self.edition:
            return
        self.edition, self.skills_of, self.contents = one.edition.number, {}, Contents()
        for offsets in msgspec.msgpack.decode(piece(one.edition.at)):
            for change in msgspec.msgpack.decode(zlib.decompress(b"".join(map(piece, offsets)))):
                self.contents = self.contents.after([msgspec.convert(change, Change)])
                listed = {name: row[0] for name, row in change.get("new", {}).get("items", ())}
                before = self.table(change["course"]) | change.get("unlisted", {})
                self.skills_of[change["course"]] = before | listed

    def table(self, course):
        return self.skills_of.get(course, self.skills_of.get("", {}))

    def tagged(self, event):
        if event.type == "result" and not event.timestamp:
            test = self.contents.of(event.course).tests.get(event.test)
            return replace(event, timestamp=test and test.at)
        if event.type != "response" or event.skills:
            return event
        return replace(event, skills=tuple(self.table(event.course).get(event.item, ())))

    def learn(self, one):
        snapshot, changes = one.version
        if one.switch != self.switch.number:
            return
        if changes == 0 and snapshot > self.snapshot:
            self.load(snapshot)
        elif (snapshot, changes) == (self.snapshot, self.changes + 1):
            self.learnt, self.changes = self.learnt.copy(), changes
            self.versions[one.version] = self.learnt
            self.apply(self.part(one.change) if isinstance(one.change, int) else one.change)

    def load(self, snapshot):
        self.learnt, self.snapshot, self.changes = Learnt(self.engine), snapshot, 0
        self.versions[snapshot, 0] = self.learnt
        for offset in snapshot:
            self.apply(self.part(offset))

    def part(self, offset):
        return self.first_partition[offset].value.removeprefix(journal.SNAPSHOT_PART)

    def apply(self, pack):
        for record in msgspec.msgpack.decode(zlib.decompress(pack)):
            self.learnt.apply(record)


def _note(answers, event, skills):
    for name in skills:
        answers.setdefault(name, set()).add((event.event_id, getattr(event, "correct", None)))


def _is_better(own, was):
    now, then = (Counter(grade for _, grade in answers) for answers in (own, was))
    is_no_worse = now[True] >= then[True] and now[False] <= then[False]
    return now != then and is_no_worse and now[None] == then[None]


def _with_lives(state, lives):
    skills = dict(state.skills)
    for name, life in lives.items():
        own = {field: getattr(skills[name], field) for field in _NOT_OF_A_LIFE.split()}
        last = life.decision and replace(life.decision, seq=min(life.decision.seq, state.seq))
        run_from = min(life.run_from, own["attempts"])
        skills[name] = replace(life, **own, decision=last, run_from=run_from)
    return replace(state, skills=skills)


def _key(event):
    return event.course, event.student_id
