"""Held-out students through the serving engine, so that what is scored is what is served."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from learnstream.engine.bundle import Bundle
from learnstream.engine.engine import Engine
from learnstream.engine.forecast import FORECAST_HORIZON
from learnstream.engine.outcomes import Applied, Refused
from learnstream.engine.records import PostTestRecord, PredictionRecord
from learnstream.engine.replay import Replay
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event, Response
from learnstream.schemas.outputs import Reason

Plays = Mapping[str, Sequence[Event]]
"""Each student's events in order, without repeats."""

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

    answers: list[Response]
    predicted: list[float]
    pairs: list[Pair]


def by_student(events: Iterable[Event]) -> Plays:
    plays = defaultdict(list)
    for event in events:
        plays[event.student_id].append(event)
    return dict(plays)


def events_of(plays: Plays) -> Iterator[Event]:
    return chain.from_iterable(plays.values())


def serve_answers(engine: Engine, plays: Plays) -> Practised:
    """The order of the answers depends on the plays alone."""
    answers, predicted = [], []
    pairs: dict[tuple[str, str], Pair] = {}
    for event, prediction in _predictions(engine, plays):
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
    engine = Engine([bundle])
    assert bundle.posttest is not None
    (first,) = bundle.posttest.read(bundle.posttest.start()[None])
    unplayed = PostTestRecord(first.expected_score, first.interval, first.items)
    forecasts = {share: dict.fromkeys(plays, unplayed) for share in SHARES_OF_PLAY}
    due = {student_id: _shares_by_seq(events) for student_id, events in plays.items()}
    latest = dict.fromkeys(plays, unplayed)
    for event, prediction in _predictions(engine, plays):
        student_id = event.student_id
        latest[student_id] = prediction.posttest or latest[student_id]
        for share in due[student_id].get(prediction.seq, ()):
            forecasts[share][student_id] = latest[student_id]
    return forecasts


def _shares_by_seq(events: Sequence[Event]) -> dict[int, list[float]]:
    """A profile is not play: one that comes first has been seen at share 0."""
    playing = [seq for seq, event in enumerate(events) if event.type != "profile"]
    seen_before = [*playing, len(events)]
    shares = defaultdict(list)
    for share in SHARES_OF_PLAY:
        shares[seen_before[math.ceil(round(share * len(playing), 6))]].append(share)
    return shares


def _predictions(engine: Engine, plays: Plays) -> Iterator[tuple[Event, PredictionRecord]]:
    for event, outcome in Replay(engine).run(_in_turns(plays.values())):
        if isinstance(outcome, Refused):
            raise InputError(f"event {event.event_id!r} of {event.student_id!r}: {outcome.cause}")
        assert isinstance(outcome, Applied)
        yield event, outcome.record


def _in_turns(plays: Iterable[Sequence[Event]]) -> Iterator[Event]:
    """The engine steps different students together, so this order is its quickest."""
    turns = defaultdict(list)
    for events in plays:
        for turn, event in enumerate(events):
            turns[turn].append(event)
    return chain.from_iterable(turns.values())
