"""Held-out students through the serving engine, so that what is scored is what is served."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from learnstream.engine.engine import Engine
from learnstream.engine.learning import ItemPrior
from learnstream.engine.outcomes import Applied, Refused
from learnstream.evaluation.plays import Plays, events_of
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle import Bundle
from learnstream.models.forecast import FORECAST_HORIZON
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import PlayStruct, ResponseStruct
from learnstream.schemas.output_structs import PostTestRecord, PredictionRecord
from learnstream.schemas.outputs import Reason

Served = list[tuple[PlayStruct, PredictionRecord]]

SHARES_OF_PLAY = tuple(tenth / 10 for tenth in range(11))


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
    engine: Engine, events: Sequence[PlayStruct], items: Mapping[str, ItemPrior] | None = None
) -> Served:
    """One course's events with their predictions, as `replay` gives them."""
    order: Sequence[int] = range(len(events))
    if events and not (engine.learns and engine.course(events[0].course).online):
        # Where nothing is learnt students are independent, and are quickest stepped side by side.
        turns = defaultdict[str, Iterator[int]](count)
        order = sorted(order, key=[next(turns[one.student_id]) for one in events].__getitem__)
    records = _predictions(MemoryHost(engine, items), (events[place] for place in order))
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


def serve_posttest(bundle: Bundle, plays: Plays) -> dict[float, dict[str, PostTestRecord]]:
    """For each share of play, every student's forecast as it stood then."""
    assert bundle.posttest is not None
    (first,) = bundle.posttest.read(bundle.posttest.start()[None])
    unplayed = PostTestRecord(first.expected_score, first.interval, first.items)
    forecasts = {share: dict.fromkeys(plays, unplayed) for share in SHARES_OF_PLAY}
    due = {student_id: _shares_by_seq(events) for student_id, events in plays.items()}
    latest: dict[str, PredictionRecord] = {}
    for prediction in _predictions(MemoryHost(Engine([bundle.for_forecasts()])), events_of(plays)):
        student_id = prediction.student_id
        if prediction.posttest is not None:
            latest[student_id] = prediction
        for share in due[student_id].get(prediction.seq, ()):
            if student_id in latest:
                forecasts[share][student_id] = latest[student_id].posttest or unplayed
    return forecasts


def _shares_by_seq(events: Sequence[PlayStruct]) -> dict[int, list[float]]:
    """A profile is not play: one that comes first has been seen at share 0."""
    playing = [seq for seq, event in enumerate(events) if event.type != "profile"]
    seen_before = [*playing, len(events)]
    shares = defaultdict(list)
    for share in SHARES_OF_PLAY:
        shares[seen_before[math.ceil(round(share * len(playing), 6))]].append(share)
    return shares


def _predictions(replay: MemoryHost, events: Iterable[PlayStruct]) -> Iterator[PredictionRecord]:
    for event, outcome in replay.run(events):
        if isinstance(outcome, Refused):
            raise InputError(f"event {event.event_id!r} of {event.student_id!r}: {outcome.cause}")
        assert isinstance(outcome, Applied)
        yield outcome.record
