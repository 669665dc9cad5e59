"""The outputs that arrive for a request's students while it waits."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import inf

from learnstream.engine.outcomes import Refused
from learnstream.hosts.host import Outcome, Published
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision, Prediction, dump_output
from learnstream.schemas.topics import student_key

EventName = tuple[str, str, str]


def name_of(about: EventStruct | Prediction | Decision) -> EventName:
    """Course, student and event id."""
    return about.course, about.student_id, about.event_id


def student_key_in(record_key: bytes | None) -> bytes:
    """The student of an output's key. A decision's key goes on to name the skill."""
    return (record_key or b"").partition(b":")[0]


def _place(output: Prediction | Decision) -> tuple[int, int]:
    return output.generation, output.seq


class Inbox:
    """Predictions, decisions and refusals, which come by three topics and in any order."""

    def __init__(self, events: Iterable[EventStruct] = ()) -> None:
        self._sent = set(map(name_of, events))
        self._predictions: dict[EventName, Prediction] = {}
        self._decisions: defaultdict[EventName, dict[str, Decision]] = defaultdict(dict)
        self._refusals: dict[EventName, Refused] = {}
        self._decided: dict[tuple[str, str, str], tuple[int, int]] = {}
        self._firsts: defaultdict[StudentKey, dict[int, int]] = defaultdict(dict)
        """The `seq` of each student's first event of the request, in each generation."""
        self._arrival = asyncio.Event()

    def add(self, output: Prediction | Decision) -> None:
        if isinstance(output, Prediction):
            self._predictions[name_of(output)] = output
            if name_of(output) in self._sent:
                self._firsts[output.course, output.student_id].setdefault(*_place(output))
        else:
            self._decisions[name_of(output)][output.skill] = output
            key = (output.course, output.student_id, output.skill)
            self._decided[key] = max(self._decided.get(key, (0, 0)), _place(output))
        self._arrival.set()

    def refuse(self, event: EventStruct, refusal: Refused) -> None:
        self._refusals[name_of(event)] = refusal
        self._arrival.set()

    def awaits(self, latest: Decision) -> bool:
        """Whether a skill's latest decision, which comes after all its others, is yet to come."""
        student = (latest.course, latest.student_id)
        made_meanwhile = latest.seq >= self._firsts[student].get(latest.generation, inf)
        reached = self._decided.get((*student, latest.skill), (0, 0))
        return made_meanwhile and reached < _place(latest)

    def precedes(self, latest: Decision) -> bool:
        """Whether an event of the request was applied in an earlier generation than this."""
        return min(self._firsts[latest.course, latest.student_id], default=inf) < latest.generation

    def outcome(self, event: EventStruct) -> Outcome:
        name = name_of(event)
        prediction = self._predictions.get(name)
        if prediction is None:
            return self._refusals.get(name, "pending")
        decisions = self._decisions[name]
        skills = (skill for skill in prediction.skills or () if skill in decisions)
        return Published(
            [dump_output(prediction), *(dump_output(decisions[one]) for one in skills)]
        )

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._arrival.clear()
            await self._arrival.wait()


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
