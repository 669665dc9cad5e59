"""The engine with its journal, states and learner in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival, derive
from learnstream.engine.learning.learner import ItemPrior, Learner
from learnstream.engine.learning.learnt import Learnt
from learnstream.engine.once import is_unsettled, step_once
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.engine.workload import BATCH_WORK, in_batches, work_of
from learnstream.schemas.canonical import canonical_json, read_canonical
from learnstream.schemas.event_structs import AnyEvent
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision

Outcome = Applied | Refused | None
"""What became of an event. None is a repeat."""


class Replay:
    """Applies each event id once per student, as a host does. `items` are every course's priors.

    >>> from learnstream.schemas.events import Response
    >>> answer = Response(event_id="e1", student_id="s1", skills=("slope",), correct=True)
    >>> [outcome is None for _, outcome in Replay(Engine()).run([answer, answer])]
    [False, True]
    """

    def __init__(self, engine: Engine, items: Mapping[str, ItemPrior] | None = None) -> None:
        self.engine, self.learner = engine, Learner(engine, items=items)
        self.states: dict[StudentKey, StudentState] = {}
        self._journals: dict[StudentKey, dict[str, bytes]] = {}

    @property
    def learnt(self) -> Learnt:
        return self.learner.learnt

    def run(
        self, events: Iterable[AnyEvent], batch_work: int = BATCH_WORK
    ) -> Iterator[tuple[AnyEvent, Outcome]]:
        """Each event with its outcome."""
        for batch in in_batches(events, work_of, batch_work):
            yield from zip(batch, self.step(batch), strict=True)

    def step(self, events: Sequence[AnyEvent]) -> list[Outcome]:
        """Apply one batch. Late events and corrections show only after `settle`."""
        marks, seen = [], {}
        for event in events:
            key = event.course, event.student_id
            name = key, event.event_id
            marks.append((name, canonical_json(event)))
            if journal := self._journals.get(key):
                seen[name] = journal.get(event.event_id)
        step = step_once(self.engine, self.states, events, marks, seen, None, self.learner)
        self.states |= step.states
        for (key, event_id), content in step.seen.items():
            self._journals.setdefault(key, {})[event_id] = content
        return step.outcomes

    def settle(self, key: StudentKey) -> list[Decision]:
        """Derive the student again if they are unsettled, and give the decisions that changed."""
        state = self.states.get(key)
        if state is None or not is_unsettled(state):
            return []
        arrivals = (Arrival(read_canonical(content)) for content in self._journals[key].values())
        self.states[key], decisions = derive(self.engine, key, state, arrivals, self.learnt)
        return decisions
