"""A log through the serving engine, so that what is scored is what is served."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Applied, Refused
from learnstream.hosts.memory import MemoryHost
from learnstream.models.forecast import FORECAST_HORIZON
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import PlayStruct, ResponseStruct
from learnstream.schemas.output_structs import PredictionRecord
from learnstream.schemas.outputs import Reason
from learnstream.tutoring.contents import Contents, CourseItem

Served = list[tuple[PlayStruct, PredictionRecord]]


@dataclass(slots=True)
class Pair:
    """One student's first attempts on one skill."""

    student_id: str
    answers: list[bool] = field(default_factory=list)
    stops: dict[Reason, int] = field(default_factory=dict)
    """How many answers had been given when each reason first held, earliest first."""

    def next_five(self, given: int) -> list[bool]:
        return self.answers[given : given + FORECAST_HORIZON]


class Practised(NamedTuple):
    """The first attempts, with what was predicted for them and decided after them."""

    answers: list[ResponseStruct]
    predicted: list[float]
    pairs: list[Pair]


def serve_log(
    engine: Engine, events: Sequence[PlayStruct], items: Mapping[str, CourseItem] | None = None
) -> Served:
    """One course's events with their predictions, as `replay` gives them."""
    order: Sequence[int] = range(len(events))
    if events and not (engine.learns and engine.course(events[0].course).online):
        # Where nothing is learnt students are independent, and are quickest stepped side by side.
        turns = defaultdict[str, Iterator[int]](count)
        order = sorted(order, key=[next(turns[one.student_id]) for one in events].__getitem__)
    records = predictions(
        MemoryHost(engine, Contents.listing(items)), (events[place] for place in order)
    )
    by_place = dict(zip(order, records, strict=True))
    return [(event, by_place[place]) for place, event in enumerate(events)]


def practised(served: Served) -> Practised:
    """The first attempts among served events."""
    answers, predicted = [], []
    pairs: dict[tuple[str, str], Pair] = {}
    for event, prediction in served:
        if event.type != "response" or event.attempt != 1:
            continue
        assert prediction.response is not None
        answers.append(event)
        predicted.append(prediction.response.predicted)
        for skill, status in (prediction.skills or {}).items():
            pair = pairs.setdefault((event.student_id, skill), Pair(event.student_id))
            pair.answers.append(event.correct)
            if status.reason:
                pair.stops.setdefault(status.reason, len(pair.answers))
    return Practised(answers, predicted, list(pairs.values()))


def predictions(replay: MemoryHost, events: Iterable[PlayStruct]) -> Iterator[PredictionRecord]:
    for event, outcome in replay.run(events):
        if isinstance(outcome, Refused):
            raise InputError(f"event {event.event_id!r} of {event.student_id!r}: {outcome.cause}")
        assert isinstance(outcome, Applied)
        yield outcome.record
