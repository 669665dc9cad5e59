"""The host in memory, behind `live()`, `replay`, training and evaluation."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any, TypeVar

from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import StudentState
from learnstream.journal.courses import answer_key, retagged_keys
from learnstream.journal.processor import Derived, EventOutcome, Loaded, Processor, is_accepted
from learnstream.journal.records import END, NO_PAST, Derivation, EventRecord
from learnstream.schemas.canonical import canonical_json, read_canonical
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import EventStruct, PlayStruct
from learnstream.schemas.events import within_limit
from learnstream.schemas.identity import StudentKey, json_digest
from learnstream.schemas.outputs import Decision
from learnstream.schemas.workload import in_batches, work_of
from learnstream.tutoring.contents import NO_CONTENTS, Change, Contents

Chances = dict[tuple[str, str, str], float]
"""What was predicted for answers, by course, student and event id."""

_RUN_WORK = 2048  # A batch here has no commit to pay for, and small ones cost less CPU.
_Result = TypeVar("_Result")


class MemoryHost:
    """A journal in memory, under one processor that is never closed.

    >>> from learnstream.schemas.event_structs import ResponseStruct
    >>> answer = ResponseStruct(event_id="e1", student_id="s1", skills=("slope",), correct=True)
    >>> [outcome is None for _, outcome in MemoryHost(Engine()).run([answer, answer])]
    [False, True]
    """

    def __init__(self, engine: Engine, contents: Contents = NO_CONTENTS) -> None:
        self.engine, self.learner = engine, Learner(engine, contents=contents)
        self._processor, self._is_midway = Processor(engine, Loaded(contents=contents)), False
        self._reached: list[StudentKey] = []
        self._journal: defaultdict[Any, list[tuple[int, bytes, float | None]]] = defaultdict(list)
        self._places = count()

    @property
    def learnt(self) -> Learnt:
        return self.learner.learnt

    @property
    def states(self) -> Mapping[StudentKey, StudentState]:
        return self._whole(self._processor.changed)

    @property
    def contents(self) -> Contents:
        return self._processor.contents

    def change_courses(self, changes: Sequence[Change]) -> None:
        """Answers that were given before show the change only after `settle`."""
        new, students = self.contents.after(changes), self.states
        keys = retagged_keys(self.contents, new, {course for course, _ in students})
        self._reached += [
            key
            for key in (students if keys else ())
            if any(answer_key(read_canonical(json)) in keys for _, json, _ in self._journal[key])
        ]
        self._processor.contents = new
        self._whole(self.learner.follow, new)

    def run(
        self, log: Iterable[EventStruct], batch_work: int = _RUN_WORK, may_repeat: bool = True
    ) -> Iterator[tuple[EventStruct, EventOutcome]]:
        """Each event with its outcome. A log that repeats no id is not kept, so cannot `settle`."""

        def unkept(batch: Sequence[EventStruct]) -> Sequence[EventOutcome]:
            return self._whole(self._processor.step, batch, None, self.learner)

        step, batches = self.step if may_repeat else unkept, in_batches(log, work_of, batch_work)
        return chain.from_iterable(zip(batch, step(batch), strict=True) for batch in batches)

    def step(
        self, events: Sequence[EventStruct], arrived_at: float | None = None
    ) -> Sequence[EventOutcome]:
        """Apply one batch. Late events and corrections show only after `settle`."""
        records, texts = [], []
        for event in events:
            texts.append(json := within_limit(canonical_json(event)))
            key, content = (event.course, event.student_id), json_digest(json)
            records.append(EventRecord(event, key, (key, event.event_id), content, arrived_at, END))
        return self._whole(self._append, records, texts)

    def settle(self) -> list[Decision]:
        """Derive the unsettled students, and give the decisions that changed."""
        changed: list[Decision] = []
        if not (self._reached or self._processor.has_unsettled):
            return changed
        for key in dict.fromkeys(self._reached + self._whole(self._processor.unsettled)):
            history = [Arrival(read_canonical(json), at) for _, json, at in self._journal[key]]
            number = self._processor.pasts.get(key, NO_PAST).derivations + 1
            order = Derivation(key, number, key, history)
            (derived,) = self._whole(self._processor.run, [order], self.learnt)
            assert isinstance(derived, Derived)
            changed += derived.decisions
        for piece in self._processor.take_evidence():
            self._whole(self.learner.fold, piece)
        self._reached = []
        return changed

    def journal(self, course: str) -> list[Arrival]:
        """The course's events, in the order in which they came."""
        kept = sorted(one for key, own in self._journal.items() if key[0] == course for one in own)
        return [Arrival(read_canonical(json), at) for _, json, at in kept]

    def chances(self, log: Iterable[PlayStruct]) -> Chances:
        """Play the log, and keep what was predicted for each answer."""
        return {
            (event.course, event.student_id, event.event_id): outcome.record.response.predicted
            for event, outcome in self.run(log)
            if isinstance(outcome, Applied) and outcome.record.response
        }

    def _append(self, records: list[EventRecord], texts: list[bytes]) -> Sequence[EventOutcome]:
        outcomes = self._processor.apply(records, self.learner)
        for place, record in enumerate(records):
            if is_accepted(outcomes[place]):
                self._journal[record.student].append(
                    (next(self._places), texts[place], record.arrived_at)
                )
        return outcomes

    def _whole(self, change: Callable[..., _Result], *arguments: object) -> _Result:
        """Make a change. Nothing here can be rolled back, so one that is cut short is the last."""
        if self._is_midway:
            raise OperationError(
                "an earlier call was interrupted while it changed students, so their numbers "
                "would be wrong; start a new engine, and apply the events again"
            )
        self._is_midway = True
        result = change(*arguments)
        self._is_midway = False
        return result
