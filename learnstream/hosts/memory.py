"""The engine with its journal, states and learner in memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival, derive
from learnstream.engine.learning import ItemPrior, Learner, Learnt
from learnstream.engine.outcomes import Applied, Refused, repeat_outcome
from learnstream.engine.state import StudentState, is_unsettled
from learnstream.engine.step import Stepper
from learnstream.journal.processor import among_repeats
from learnstream.schemas.canonical import canonical_json, read_canonical
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import within_limit
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision
from learnstream.schemas.workload import BATCH_WORK, in_batches, work_of

Outcome = Applied | Refused | None
"""What became of an event. None is a repeat."""


class MemoryHost:
    """Applies each event id once per student, as a host does. `items` are every course's priors.

    >>> from learnstream.schemas.events import Response
    >>> answer = Response(event_id="e1", student_id="s1", skills=("slope",), correct=True)
    >>> [outcome is None for _, outcome in MemoryHost(Engine()).run([answer, answer])]
    [False, True]
    """

    def __init__(self, engine: Engine, items: Mapping[str, ItemPrior] | None = None) -> None:
        self.engine, self.learner = engine, Learner(engine, items=items)
        self._states: dict[StudentKey, StudentState] = {}
        self._stepper = Stepper(engine, self._states, journalled=True)
        self._unsettled: dict[StudentKey, None] = {}
        self._is_midway = False
        self._journals: defaultdict[StudentKey, dict[str, bytes]] = defaultdict(dict)

    @property
    def learnt(self) -> Learnt:
        return self.learner.learnt

    @property
    def states(self) -> dict[StudentKey, StudentState]:
        """Made when they are asked for. A later step may change a state that is taken from here."""
        self._begin()
        for key, state in self._stepper.close(reuses=True).items():
            self._states[key] = state
            if is_unsettled(state):
                self._unsettled[key] = None
        self._is_midway = False
        return self._states

    def run(
        self, events: Iterable[EventStruct], batch_work: int = BATCH_WORK, may_repeat: bool = True
    ) -> Iterator[tuple[EventStruct, Outcome]]:
        """Each event with its outcome. A log that repeats no id is not kept, so cannot `settle`."""
        step = self.step if may_repeat else self._step_new
        batches = in_batches(events, work_of, batch_work)
        return chain.from_iterable(zip(batch, step(batch), strict=True) for batch in batches)

    def step(self, events: Sequence[EventStruct]) -> Sequence[Outcome]:
        """Apply one batch. Late events and corrections show only after `settle`."""
        repeats: dict[int, Refused | None] = {}
        contents = []
        for event in events:
            contents.append(within_limit(canonical_json(event)))
        self._begin()
        for place, event in enumerate(events):
            journal = self._journals[event.course, event.student_id]
            if earlier := journal.get(event.event_id):
                repeats[place] = repeat_outcome(earlier, contents[place])
            elif journal or self.engine.serves(event.course):
                journal[event.event_id] = contents[place]
        if repeats:
            events = [event for place, event in enumerate(events) if place not in repeats]
        outcomes = self._stepper.step(events, None, self.learner)
        self._is_midway = False
        return among_repeats(outcomes, repeats) if repeats else outcomes

    def settle(self) -> list[Decision]:
        """Derive the unsettled students again, and give the decisions that changed."""
        changed: list[Decision] = []
        if self._unsettled or self._stepper.has_unsettled:
            states = self.states
            self._begin()
            students, self._unsettled = self._unsettled, {}
            for key in students:
                arrivals = (Arrival(read_canonical(own)) for own in self._journals[key].values())
                states[key], news = derive(self.engine, key, states[key], arrivals, self.learnt)
                changed += news
            self._is_midway = False
        return changed

    def _step_new(self, events: Sequence[EventStruct]) -> Sequence[Outcome]:
        self._begin()
        outcomes = self._stepper.step(events, None, self.learner)
        self._is_midway = False
        return outcomes

    def _begin(self) -> None:
        """Students are changed in place, so an interruption leaves some of them half changed."""
        if self._is_midway:
            raise OperationError(
                "an earlier call was interrupted while it changed students, so their numbers "
                "would be wrong; start a new engine, and apply the events again"
            )
        self._is_midway = True
