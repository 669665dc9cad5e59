"""The outputs that arrive for a request's students while it waits."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import inf

import msgspec

from learnstream.engine.outcomes import Refused
from learnstream.engine.state import StudentState
from learnstream.hosts.host import Outcome, Published
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Prediction
from learnstream.schemas.topics import student_key

EventName = tuple[str, str, str]


class Heard(msgspec.Struct, gc=False):
    """What a request needs to know of a prediction, or of a decision, which has a `skill`."""

    course: str
    student_id: str
    event_id: str
    generation: int
    seq: int
    skill: str | None = None
    skills: dict[str, msgspec.Raw] | None = None


_hear = msgspec.json.Decoder(Heard).decode


def name_of(about: EventStruct | Prediction | Heard) -> EventName:
    """Course, student and event id."""
    return about.course, about.student_id, about.event_id


def student_key_in(record_key: bytes | None) -> bytes:
    """The student of an output's key. A decision's key goes on to name the skill."""
    return (record_key or b"").partition(b":")[0]


class Inbox:
    """Predictions, decisions and refusals, which come by three topics and in any order."""

    def __init__(self, events: Iterable[EventStruct] = ()) -> None:
        self._sent = set(map(name_of, events))
        self._predictions: dict[EventName, tuple[bytes, Iterable[str]]] = {}
        self._decisions: defaultdict[EventName, dict[str, bytes]] = defaultdict(dict)
        self._refusals: dict[EventName, Refused] = {}
        self._decided: dict[tuple[str, str, str], tuple[int, int]] = {}
        self._firsts: defaultdict[StudentKey, dict[int, int]] = defaultdict(dict)
        """The `seq` of each student's first event of the request, in each generation."""
        self._arrival: asyncio.Future[None] | None = None

    def add(self, record: bytes) -> None:
        """A record that is no output raises `msgspec.DecodeError`."""
        output = _hear(record)
        name, place = name_of(output), (output.generation, output.seq)
        if output.skill is None:
            self._predictions[name] = record, list(output.skills or ())
            if name in self._sent:
                self._firsts[output.course, output.student_id].setdefault(*place)
        else:
            self._decisions[name][output.skill] = record
            key = (output.course, output.student_id, output.skill)
            self._decided[key] = max(self._decided.get(key, (0, 0)), place)
        self._wake()

    def refuse(self, event: EventStruct, refusal: Refused) -> None:
        self._refusals[name_of(event)] = refusal
        self._wake()

    def has_answer(self, event: EventStruct) -> bool:
        return (name := name_of(event)) in self._predictions or name in self._refusals

    def awaits(self, key: StudentKey, state: StudentState) -> bool:
        """Whether a skill's latest decision, which comes after all its others, is yet to come."""
        first = self._firsts[key].get(state.generation, inf)
        for name, skill in state.skills.items():
            if not (latest := skill.decision) or latest.seq < first:
                continue
            if self._decided.get((*key, name), (0, 0)) < (state.generation, latest.seq):
                return True
        return False

    def precedes(self, key: StudentKey, state: StudentState) -> bool:
        """Whether an event of the request was applied in an earlier generation than a decision."""
        is_earlier = min(self._firsts[key], default=inf) < state.generation
        return is_earlier and any(skill.decision for skill in state.skills.values())

    def outcome(self, event: EventStruct, state: StudentState | None) -> Outcome:
        if (name := name_of(event)) not in self._predictions:
            return self._refusals.get(name, "pending")
        (prediction, skills), decisions = self._predictions[name], self._decisions[name]
        return Published([prediction, *filter(None, map(decisions.get, skills))], state)

    def arrival(self) -> asyncio.Future[None]:
        """Done when something more has come."""
        self._arrival = asyncio.get_running_loop().create_future()
        return self._arrival

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


class Inboxes:
    """The open inboxes, by the key of each student whom they wait for."""

    def __init__(self) -> None:
        self._open: dict[bytes, set[Inbox]] = {}

    @contextmanager
    def open(self, events: Sequence[EventStruct]) -> Iterator[Inbox]:
        inbox = Inbox(events)
        keys = {student_key(event.course, event.student_id) for event in events}
        for key in keys:
            self._open.setdefault(key, set()).add(inbox)
        try:
            yield inbox
        finally:
            for key in keys:
                self._open[key].remove(inbox)
                if not self._open[key]:
                    del self._open[key]

    def waiting_for(self, record_key: bytes | None) -> Iterable[Inbox]:
        return self._open.get(student_key_in(record_key), ())
