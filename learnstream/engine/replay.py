"""The engine with its states in memory."""

from collections.abc import Iterable, Iterator
from itertools import islice

from learnstream.engine.engine import Engine
from learnstream.engine.learning.learner import Learner
from learnstream.engine.once import step_once
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.state import StudentState
from learnstream.schemas.events import Event
from learnstream.schemas.identity import StudentKey, content_digest

BATCH_SIZE = 8192


class Replay:
    """Applies each event id once per student, as a worker does.

    >>> from learnstream.schemas.events import Response
    >>> answer = Response(event_id="e1", student_id="s1", skills=("slope",), correct=True)
    >>> [outcome is None for _, outcome in Replay(Engine()).run([answer, answer])]
    [False, True]
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.states: dict[StudentKey, StudentState] = {}
        self.learner = Learner(engine)
        self.learnt = self.learner.learnt
        self._seen: dict[tuple[str, str, str], bytes] = {}

    def run(
        self, events: Iterable[Event], batch_size: int = BATCH_SIZE
    ) -> Iterator[tuple[Event, Applied | Refused | None]]:
        """Each event with its outcome, which is None for a repeat."""
        remaining = iter(events)
        while batch := list(islice(remaining, batch_size)):
            marks = [
                ((event.course, event.student_id, event.event_id), content_digest(event))
                for event in batch
            ]
            step = step_once(self.engine, self.states, batch, marks, self._seen, None, self.learner)
            self.states |= step.states
            self._seen |= step.seen
            yield from zip(batch, step.outcomes, strict=True)
