"""Simulated students who keep playing, whatever happens to the servers."""

import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

from kafka import KafkaProducer

from learnstream.schemas.events import dump_event
from learnstream.simulation import SKILLS, SimulatedStudent

_SEATS = 50
_EVENTS_A_STUDENT = (40, 400)
_SHARE_REPEATED = 0.03
_PAUSE_SECONDS = 0.25
_LARGEST_BURST = 2000


@dataclass
class _Seat:
    """A student keeps to one input partition, so the journal must keep the order they played in."""

    student: SimulatedStudent
    topic: str
    partition: int
    events_left: int


class Load:
    """`published` holds each event once, as JSON; a few in a hundred are sent twice."""

    def __init__(self, installation, seed, rate, partitions):
        self.published = []
        self.partitions = dict.fromkeys(installation.topics[:2], partitions)
        self._options = installation.client_options
        self._seed, self._random, self._rate = seed, Random(seed), rate
        self._seats, self._enrolled = [None] * _SEATS, 0
        self._producer = self._connect()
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
            self._producer.close()
            self._producer = self._connect()

    @property
    def playing(self):
        return self._thread.is_alive() or self._ended.is_set()

    def end(self):
        self._ended.set()
        self._thread.join()
        self._producer.close()

    def _connect(self):
        return KafkaProducer(
            **self._options,
            acks="all",
            enable_idempotence=True,
            linger_ms=50,
            delivery_timeout_ms=600_000,
            max_block_ms=600_000,
        )

    def _keep_playing(self):
        began = time.monotonic()
        while not self._ended.wait(_PAUSE_SECONDS):
            due = int((time.monotonic() - began) * self._rate) - len(self.published)
            self._play(self._random.choices(range(_SEATS), k=min(due, _LARGEST_BURST)))

    def _play(self, numbers):
        with self._turn:
            ids, deliveries = set(), []
            for number in numbers:
                seat, event = self._next_event(number)
                ids.add(event.event_id)
                self.published.append(value := dump_event(event))
                for _ in range(1 + (self._random.random() < _SHARE_REPEATED)):
                    deliveries.append(
                        self._producer.send(seat.topic, value, partition=seat.partition)
                    )
            self._producer.flush()
            for delivery in deliveries:
                delivery.get()
            return ids

    def _next_event(self, number):
        seat, random = self._seats[number], self._random
        if seat is None or not seat.events_left:
            seat = self._seats[number] = self._enrol()
            return seat, seat.student.profile()
        seat.events_left -= 1
        # More answers than in free play, and on two skills, so that decisions come thick and fast.
        if random.random() < 0.5:
            return seat, seat.student.answer(random.choice(SKILLS[:2]))
        return seat, seat.student.step()

    def _enrol(self):
        self._enrolled += 1
        topic, partitions = self._random.choice(sorted(self.partitions.items()))
        return _Seat(
            SimulatedStudent(f"sim-{self._enrolled}", self._seed),
            topic,
            self._random.randrange(partitions),
            self._random.randint(*_EVENTS_A_STUDENT),
        )
