"""The processor: what a journal's records do to students. It has no I/O and reads no clock.

A host loads what some records need, runs them, and commits the states and outputs that result.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.history import state_of
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.outcomes import AFTER_ACCEPTING, Applied, Refused, repeat_outcome
from learnstream.engine.state import StudentState, is_unsettled
from learnstream.engine.step import Stepper
from learnstream.engine.timeline import Timeline
from learnstream.journal.courses import tagged_history
from learnstream.journal.lives import Handover, inherit, lives_of, succeed
from learnstream.journal.records import NO_PAST, Derivation, EventRecord, Past
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey, content_digest
from learnstream.schemas.outputs import Decision
from learnstream.tutoring.contents import NO_CONTENTS, Contents

TRIMMED = Refused(
    "trimmed",
    "the journal was trimmed and lacks events of this student, "
    "so a late event or a correction of theirs does not count",
)


class Loaded(NamedTuple):
    """What a host has stored about the students and the event ids of some records."""

    states: Mapping[StudentKey, StudentState] = {}
    pasts: Mapping[Any, Past] = {}
    seen: Mapping[Any, bytes | None] = {}
    """By name, the content digest of each event that was accepted before."""
    switches: int = 0
    """How often the models have been switched."""
    contents: Contents = NO_CONTENTS


class Derived(NamedTuple):
    """The outcome of a derivation or a handover: the decisions that it changed."""

    decisions: Sequence[Decision]


EventOutcome = Applied | Refused | Literal["erased"] | None
"""None is a repeat."""
Outcome = EventOutcome | Derived
Standing = Literal["new", "erased"] | Refused | None
"""Only a new event reaches the models. Any other has this for its outcome."""
Parameters = Learnt | Learner
"""Under a `Learnt`, answers give evidence. A `Learner` instead learns from each before the next."""


def is_accepted(outcome: Outcome) -> bool:
    """Whether the event has used up its id, and so belongs to its student's history.

    An event of a course that is not served has not, so it can be sent again.
    """
    return isinstance(outcome, Applied) or (
        isinstance(outcome, Refused) and outcome.kind in AFTER_ACCEPTING
    )


def standing_of(
    record: EventRecord, past: Past, earlier: bytes | None, contents: Contents = NO_CONTENTS
) -> Standing:
    """What the event is, given the content digest that its id had before, if any."""
    if past.shuts_out(record):
        return "erased"
    if not earlier:
        return "new"
    if earlier != record.content and (event := record.event).type == "response":
        # With or without its item's skills it is one answer: files and 0.2.0 fill them in.
        forms = (bare := replace(event, skills=())), contents.tagged(bare)
        if event in forms and earlier in map(content_digest, forms):
            return None
    return repeat_outcome(earlier, record.content)


class Processor:
    """Applies records in their order, on top of what was loaded, which it never changes.

    Students stay open from one call to the next, so a host may run many records before it commits.
    """

    def __init__(self, engine: Engine, loaded: Loaded = Loaded(), forecasts: bool = True) -> None:  # noqa: B008
        self._engine, self._switches = engine, loaded.switches
        self._states, self._seen = dict(loaded.states), dict(loaded.seen)
        self._stepper = Stepper(engine, self._states, journalled=True)
        self._stepper.forecasts, self.teaches = forecasts, True
        """`teaches` is False while the events are ones that another host has learnt from."""
        self._changed: dict[StudentKey, StudentState] = {}
        self._unsettled: dict[StudentKey, None] = {}
        self.contents = loaded.contents
        """The courses. A host that sets others has the students whom that reaches derived."""
        self.pasts: dict[Hashable, Past] = dict(loaded.pasts)

    def run(
        self, records: Sequence[EventRecord | Derivation | Handover], parameters: Parameters
    ) -> list[Outcome]:
        """One outcome for each record."""
        learnt = parameters.learnt if isinstance(parameters, Learner) else parameters
        outcomes: list[Outcome] = []
        run: Any
        for kind, run in groupby(records, type):
            if kind is Derivation:
                outcomes += [self._derive(order, learnt) for order in run]
            elif kind is Handover:
                outcomes += [self._hand_over(order, learnt) for order in run]
            else:
                outcomes += self.apply([*run], parameters)
        return outcomes

    def apply(
        self, records: Sequence[EventRecord], parameters: Parameters
    ) -> Sequence[EventOutcome]:
        """One outcome for each event. Late ones and corrections show only after a derivation."""
        seen, pasts, serves = self._seen, self.pasts, self._engine.serves
        events, arrivals = [], []
        others: dict[int, Any] = {}
        for place, record in enumerate(records):
            past, event = pasts.get(record.student, NO_PAST), record.event
            earlier = seen.get(record.name)
            if (earlier or past.erasures) and (
                found := standing_of(record, past, earlier, self.contents)
            ) != "new":
                others[place] = found
                continue
            if serves(event.course):
                seen[record.name] = record.content
            if (self._switches or past.erasures or past.derivations) and (
                key := (event.course, event.student_id)
            ) not in self._states:
                self._states[key] = StudentState(past.generation(self._switches))
            events.append(event)
            arrivals.append(record.arrived_at)
        outcomes = self.step(events, arrivals, parameters) if events else []
        if not others:
            return outcomes
        stepped = iter(outcomes)
        return [others[at] if at in others else next(stepped) for at in range(len(records))]

    def step(
        self,
        events: Sequence[EventStruct],
        arrivals: Sequence[float | None] | None,
        parameters: Parameters,
    ) -> Sequence[Applied | Refused]:
        """As `apply`, for events that are known to hold no repeat and nothing erased."""
        if self.contents.courses:
            events = [*map(self.contents.tagged, events)]
        self._stepper.contents, self._stepper.teaches = self.contents, self.teaches
        return self._stepper.step(events, arrivals, parameters)

    @property
    def has_unsettled(self) -> bool:
        return self._stepper.has_unsettled or bool(self._unsettled)

    def changed(self) -> dict[StudentKey, StudentState]:
        """The states to commit: all that differ from those loaded."""
        self._keep(self._stepper.close())
        return self._changed

    def unsettled(self) -> list[StudentKey]:
        """Those of the changed students who wait for a derivation."""
        if self._stepper.has_unsettled:
            self.changed()
        return [*self._unsettled]

    def take_evidence(self) -> list[bytes]:
        """What the answers since the last call say about the shared parameters."""
        evidence, self._stepper.evidence = self._stepper.evidence, []
        return evidence

    def _derive(self, order: Derivation, learnt: Learnt) -> Derived | Refused | None:
        past, key, engine = self.pasts.get(order.student, NO_PAST), order.key, self._engine
        if order.number <= past.derivations:
            return None
        # A number that an export carried here can skip generations.
        past = self.pasts[order.student] = Past(past.erasures, order.number)
        if key is None:
            return None
        self.changed()
        old, generation = self._states.get(key, StudentState()), past.generation(self._switches)
        if order.history is None:
            timeline = old.timeline and replace(old.timeline, unsettled=0)
            self._keep({key: replace(old, generation=generation, timeline=timeline)})
            return TRIMMED
        history = tagged_history(self.contents, order.history)
        if (new := order.head_start) is None:
            new = state_of(engine, key, history, learnt, self.contents)
        elif history:
            events, arrivals = zip(*history, strict=True)
            step = engine.step({key: new}, events, learnt, arrivals, True, self.contents)
            new = step.states.get(key, new)
        results = dict(new.results)
        for test, one in new.results.items():
            if one.marked and old.timeline and test in old.timeline.untaught:
                self._stepper.teach(key[0], test, one.marked, None)
            else:
                results[test] = replace(one, marked=None)
        derivations = 1 + (old.timeline.derivations if old.timeline else 0)
        timeline = replace(new.timeline or Timeline(), derivations=derivations)
        new = replace(new, generation=generation, timeline=timeline, results=results)
        new = inherit(engine, key, new, lives_of(old), learnt)
        state, news = succeed(engine, key, old, new, learnt)
        self._keep({key: state})
        return Derived(news)

    def _hand_over(self, order: Handover, learnt: Learnt) -> Derived | Literal["erased"] | None:
        past, key = self.pasts.get(order.student, NO_PAST), order.key
        if order.number:
            if order.number <= past.derivations:
                return None
            past = self.pasts[order.student] = Past(past.erasures, order.number)
        if key is None:
            # An erasure can come between the reading of lives and their record.
            return "erased" if past.erasures and not order.number else None
        if not (order.number or order.lives):
            return None
        self.changed()
        old, news = self._states[key], list[Decision]()
        new = inherit(self._engine, key, old, order.lives, learnt, order.is_foreign)
        if order.number:
            new = replace(new, generation=past.generation(self._switches))
            new, news = succeed(self._engine, key, old, new, learnt)
        self._keep({key: new})
        return Derived(news)

    def _keep(self, states: Mapping[StudentKey, StudentState]) -> None:
        self._states |= states
        self._changed |= states
        for key, state in states.items():
            if is_unsettled(state):
                self._unsettled[key] = None
            elif self._unsettled:
                self._unsettled.pop(key, None)
