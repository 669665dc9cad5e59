"""The engine with its journal, states and learner in memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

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
from learnstream.schemas.events import within_limit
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
        """A later step may change a state that is taken from here."""
        self.unsettled: dict[StudentKey, None] = {}
        self._journals: defaultdict[StudentKey, dict[str, bytes]] = defaultdict(dict)

    @property
    def learnt(self) -> Learnt:
        return self.learner.learnt

    def run(
        self, events: Iterable[AnyEvent], batch_work: int = BATCH_WORK, may_repeat: bool = True
    ) -> Iterator[tuple[AnyEvent, Outcome]]:
        """Each event with its outcome. A log that repeats no id is not kept, so cannot `settle`."""
        step = self.step if may_repeat else self._step_new
        batches = in_batches(events, work_of, batch_work)
        return chain.from_iterable(zip(batch, step(batch), strict=True) for batch in batches)

    def step(self, events: Sequence[AnyEvent]) -> Sequence[Outcome]:
        """Apply one batch. Late events and corrections show only after `settle`."""
        marks, seen, journals = [], {}, self._journals
        for event in events:
            key, event_id = (event.course, event.student_id), event.event_id
            marks.append(((key, event_id), within_limit(canonical_json(event))))
            if event_id in journals[key]:
                seen[key, event_id] = journals[key][event_id]
        step = step_once(self.engine, self.states, events, marks, seen, None, self.learner, True)
        for (key, event_id), content in step.seen.items():
            journals[key][event_id] = content
        for key, state in step.states.items():
            self.states[key] = state
            if state.timeline and is_unsettled(state):
                self.unsettled[key] = None
        return step.outcomes

    def settle(self) -> list[Decision]:
        """Derive the unsettled students again, and give the decisions that changed."""
        changed, students, self.unsettled = [], self.unsettled, {}
        for key in students:
            arrivals = (Arrival(read_canonical(own)) for own in self._journals[key].values())
            self.states[key], news = derive(
                self.engine, key, self.states[key], arrivals, self.learnt
            )
            changed += news
        return changed

    def _step_new(self, events: Sequence[AnyEvent]) -> Sequence[Outcome]:
        step = self.engine.step(self.states, events, self.learner, journalled=True, reuses=True)
        self.states |= step.states
        return step.outcomes
