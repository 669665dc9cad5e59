"""The post-test forecasts that the serving engine gives held-out students as they play."""

import math
from collections import defaultdict
from collections.abc import Sequence

from learnstream.engine.engine import Engine
from learnstream.evaluation.plays import Plays, events_of
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle import Bundle
from learnstream.schemas.event_structs import PlayStruct
from learnstream.schemas.output_structs import PostTestRecord, PredictionRecord
from learnstream.training.serving import predictions

SHARES_OF_PLAY = tuple(tenth / 10 for tenth in range(11))


def serve_posttest(bundle: Bundle, plays: Plays) -> dict[float, dict[str, PostTestRecord]]:
    """For each share of play, every student's forecast as it stood then."""
    assert bundle.posttest is not None
    (first,) = bundle.posttest.read(bundle.posttest.start()[None])
    unplayed = PostTestRecord(first.expected_score, first.interval, first.items)
    forecasts = {share: dict.fromkeys(plays, unplayed) for share in SHARES_OF_PLAY}
    due = {student_id: _shares_by_seq(events) for student_id, events in plays.items()}
    latest: dict[str, PredictionRecord] = {}
    for prediction in predictions(MemoryHost(Engine([bundle.for_forecasts()])), events_of(plays)):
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
