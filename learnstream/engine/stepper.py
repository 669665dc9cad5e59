"""Stepping students of any course forward, for one step or for many."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from learnstream.engine.batch import step_course
from learnstream.engine.course import Course
from learnstream.engine.learning.learner import Learner
from learnstream.engine.learning.learnt import Learnt
from learnstream.engine.ledger import Ledger
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.schemas.event_structs import AnyEvent
from learnstream.schemas.identity import StudentKey

if TYPE_CHECKING:
    from learnstream.engine.engine import Engine


class Stepper:
    """Keeps a ledger for each course that it has met since it was last closed."""

    def __init__(
        self, engine: "Engine", states: Mapping[StudentKey, StudentState], journalled: bool
    ) -> None:
        self._engine, self._states, self._journalled = engine, states, journalled
        self._open: dict[str, tuple[Course, Ledger]] = {}
        self.evidence: list[bytes] = []
        self.has_unsettled = False
        """Whether `close` will give a student who waits for a derivation."""

    def step(
        self,
        events: Sequence[AnyEvent],
        arrivals: Sequence[float | None] | None,
        learnt: Learnt | Learner | None,
    ) -> list[Applied | Refused]:
        """One outcome for each event. The arguments are those of `Engine.step`."""
        if len(events) != 1 and len({event.course for event in events}) != 1:
            return self._step_each_course(events, arrivals, learnt)
        name = events[0].course
        if name not in self._open:
            if not self._engine.serves(name):
                return [Refused("unknown_course", self._engine.why_not(name))] * len(events)
            course = self._engine.course(name)
            self._open[name] = course, course.ledger(name, self._states, self._journalled)
        course, ledger = self._open[name]
        outcomes = step_course(course, ledger, events, arrivals, learnt, self.evidence)
        self.has_unsettled |= ledger.has_unsettled
        return outcomes

    def close(self, reuses: bool = False) -> dict[StudentKey, StudentState]:
        """The states that changed. The next step reads its students from `states` again.

        A caller that gives the old states up says `reuses`, and is spared a copy of their skills.
        """
        ledgers, self._open, self.has_unsettled = self._open.values(), {}, False
        changed: dict[StudentKey, StudentState] = {}
        for _, ledger in ledgers:
            ledger.roster.close(changed, reuses)
        return changed

    def _step_each_course(
        self,
        events: Sequence[AnyEvent],
        arrivals: Sequence[float | None] | None,
        learnt: Learnt | Learner | None,
    ) -> list[Applied | Refused]:
        places: defaultdict[str, list[int]] = defaultdict(list)
        for place, event in enumerate(events):
            places[event.course].append(place)
        outcomes: dict[int, Applied | Refused] = {}
        for own in places.values():
            came = arrivals and [arrivals[place] for place in own]
            stepped = self.step([events[place] for place in own], came, learnt)
            outcomes.update(zip(own, stepped, strict=True))
        return [outcomes[place] for place in range(len(events))]
