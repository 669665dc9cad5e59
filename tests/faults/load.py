"""Simulated students who keep playing, whatever happens to the servers."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from random import Random

from confluent_kafka import Producer

from learnstream.broker import Reader
from learnstream.broker.admin import common_options
from learnstream.hosts.cluster.follower import Follower
from learnstream.schemas.events import Enrol, Regrade, Void, dump_event
from learnstream.simulation import SKILLS, SimulatedStudent
from tests.faults.editor import Editor

_SEATS = 50
_EVENTS_A_STUDENT = (40, 400)
_SHARE_REPEATED = 0.03
_SHARE_LATE = _SHARE_VOIDS = _SHARE_REGRADES = _SHARE_ENROLMENTS = 0.005
_GROUPS = ("7a", "7b", "7c")
_PAUSE_SECONDS = 0.25
_LARGEST_BURST = 2000
_GIVE_UP_SECONDS = 300


@dataclass
class _Seat:
    """A student keeps to one input partition, so the journal must keep the order they played in."""

    student: SimulatedStudent
    topic: str
    partition: int
    events_left: int
    answer_ids: list = field(default_factory=list)
    late_left: int = 0
    is_tutored: bool = False
    worksheet: str = ""
    """With one, answers name only an item of it, and the course gives the skills."""


class Load:
    """A class that plays, uploads late and is corrected. `published` holds each event, as JSON.

    A few events in a hundred are sent twice. Half the students have a tutor, which follows the
    decisions topic and asks nothing on a stopped skill. A third leave their answers' skills to the
    course, which `editor` changes.
    """

    def __init__(self, installation, seed, rate, partitions):
        self.published = []
        self.partitions = dict.fromkeys(installation.topics[:2], partitions)
        self._kafka = installation.kafka
        self._seed, self._random, self._rate = seed, Random(seed), rate
        self._seats, self._enrolled = [None] * _SEATS, 0
        self._producer, self.editor = self._connect(), Editor(installation, seed)
        self._latest, topics = {}, [installation.topics.decisions]
        listen = partial(Reader, self._kafka, topics, from_start=True)
        self._tutor = Follower(listen, self._hear, lambda _: None)
        self._tutor.start(listen())
        self._turn, self._ended = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_playing, daemon=True)
        self._thread.start()

    def round(self):
        """Publish one more event for every seat, and return their ids once Kafka has them."""
        return self._play(range(_SEATS))

    def change_class(self):
        """The present students leave for good, so nothing later can cover up harm done to them."""
        with self._turn:
            self._seats = [None] * _SEATS

    @contextmanager
    def paused(self):
        with self._turn:
            yield
            # The topics may be new ones now, which know nothing of this producer's sequence.
            self._producer = self._connect()

    @property
    def playing(self):
        return (self._thread.is_alive() or self._ended.is_set()) and self.editor.working

    def end(self):
        self._ended.set()
        self._thread.join()
        self._tutor.stop()
        self.editor.end()

    def _hear(self, records):
        for one in (json.loads(record.value) for record in records if record.value):
            pair, heard = (
                (one["student_id"], one["skill"]),
                (one["generation"], one["seq"], one["stop"]),
            )
            self._latest[pair] = max(heard, self._latest.get(pair, heard))

    def _stopped(self, seat):
        latest = {name: self._latest.get((seat.student.student_id, name)) for name in SKILLS}
        return [name for name, heard in latest.items() if seat.is_tutored and heard and heard[2]]

    def _connect(self):
        # A broker takes any batch as a producer's first, so one could pass another that failed.
        return Producer(
            common_options(self._kafka)
            | {"enable.idempotence": True, "message.timeout.ms": 0, "max.in.flight": 1}
        )

    def _keep_playing(self):
        began = time.monotonic()
        while not self._ended.wait(_PAUSE_SECONDS):
            due = int((time.monotonic() - began) * self._rate) - len(self.published)
            self._play(self._random.choices(range(_SEATS), k=min(due, _LARGEST_BURST)))

    def _play(self, numbers):
        with self._turn:
            ids, errors = set(), []
            for number in numbers:
                seat, event = self._next_event(number)
                if seat.worksheet and event.type == "response":
                    self.editor.hear_of(item := f"{seat.worksheet}: {event.item}", *event.skills)
                    event = event.model_copy(update={"item": item, "skills": ()})
                ids.add(event.event_id)
                self.published.append(value := dump_event(event))
                for _ in range(1 + (self._random.random() < _SHARE_REPEATED)):
                    self._producer.produce(
                        seat.topic,
                        value,
                        partition=seat.partition,
                        on_delivery=lambda error, _: errors.append(error),
                    )
            assert not self._producer.flush(_GIVE_UP_SECONDS), "Kafka confirms nothing"
            assert not any(errors), errors
            return ids

    def _next_event(self, number):
        seat, random = self._seats[number], self._random
        if seat is None or not seat.events_left:
            seat = self._seats[number] = self._new_seat()
            return seat, seat.student.profile()
        seat.events_left -= 1
        if seat.answer_ids and (correction := self._correction(seat)):
            return seat, correction
        if not seat.late_left and random.random() < _SHARE_LATE:
            seat.late_left = random.randint(1, 8)
        # More answers than in free play, and on two skills, so that decisions come thick and fast.
        stopped = self._stopped(seat)
        asked = [name for name in SKILLS if name not in stopped][:2]
        if not asked or (not seat.late_left and random.random() < 0.5):
            return seat, seat.student.step(stopped)
        answer = seat.student.answer(random.choice(asked))
        seat.answer_ids.append(answer.event_id)
        if seat.late_left:
            seat.late_left -= 1
            earlier = answer.timestamp - timedelta(minutes=random.randint(10, 60))
            answer = answer.model_copy(update={"timestamp": earlier})
        return seat, answer

    def _correction(self, seat):
        """Now and then a void, a regrade or an enrolment. Some voids come before their target."""
        random, student_id = self._random, seat.student.student_id
        names = {"event_id": f"correction-{len(self.published)}", "student_id": student_id}
        if random.random() < _SHARE_VOIDS:
            return Void(**names, target=f"{student_id}-{random.randint(1, 100)}")
        if random.random() < _SHARE_REGRADES:
            target = random.choice(seat.answer_ids)
            return Regrade(**names, target=target, correct=random.random() < 0.5)
        if random.random() < _SHARE_ENROLMENTS:
            return Enrol(**names, group=random.choice(_GROUPS))
        return None

    def _new_seat(self):
        self._enrolled += 1
        topic, partitions = self._random.choice(sorted(self.partitions.items()))
        return _Seat(
            SimulatedStudent(f"sim-{self._enrolled}", self._seed, group=_GROUPS[0]),
            topic,
            self._random.randrange(partitions),
            self._random.randint(*_EVENTS_A_STUDENT),
            is_tutored=self._enrolled % 2 == 0,
            worksheet=f"sheet {self._enrolled // _SEATS}" if self._enrolled % 3 == 0 else "",
        )
