"""A student's recent path, folded from their predictions for the class page. It is bounded."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from learnstream.engine.records import PredictionRecord
from learnstream.schemas.outputs import Prediction, Reason

RECENT_EVENTS = 50
_OLDER_SCORE_BITS = 7
_STEPS_KEPT = 400


class Score(NamedTuple):
    """The expected post-test score after the student's `seq`th event."""

    seq: int
    expected_score: float


class Step(NamedTuple):
    """A skill just after a first attempt, or after a resume, where `correct` is None."""

    seq: int
    skill: str
    attempts: int
    correct: bool | None
    p_correct: float
    reason: Reason | None


class Trail(NamedTuple):
    """Stored by position: a new field goes last and has a default."""

    generation: int = 0
    scores: tuple[Score, ...] = ()
    steps: tuple[Step, ...] = ()

    def fall(self) -> float:
        """How far the expected score is below its highest of the recent events."""
        if not self.scores:
            return 0.0
        last, now = self.scores[-1]
        return max(score for seq, score in self.scores if seq > last - RECENT_EVENTS) - now


_DECODER = msgspec.msgpack.Decoder(Trail)


def load_trail(stored: bytes, generation: int) -> Trail:
    """A stored trail; an empty one if it is from before an erasure or a new model."""
    trail = _DECODER.decode(stored) if stored else Trail()
    return trail if trail.generation == generation else Trail(generation)


def extend_trail(
    stored: bytes, generation: int, predictions: Iterable[Prediction | PredictionRecord]
) -> bytes:
    """The stored trail after more of one student's predictions, in order and without repeats."""
    trail = load_trail(stored, generation)
    scores, steps = list(trail.scores), list(trail.steps)
    attempts = {step.skill: step.attempts for step in steps}
    for prediction in predictions:
        seq, response = prediction.seq, prediction.response
        if prediction.posttest:
            scores.append(Score(seq, prediction.posttest.expected_score))
        for name, skill in (prediction.skills or {}).items():
            # A second try at a question leaves the count as it was.
            if response is None or skill.attempts != attempts.get(name, 0):
                correct = response.correct if response else None
                steps.append(
                    Step(seq, name, skill.attempts, correct, skill.p_correct, skill.reason)
                )
            attempts[name] = skill.attempts
    return msgspec.msgpack.encode(Trail(generation, _thinned(scores), tuple(steps[-_STEPS_KEPT:])))


def _thinned(scores: list[Score]) -> tuple[Score, ...]:
    """The first score, every recent one, and at most 128 evenly spaced between them."""
    last = scores[-1].seq if scores else 0
    stride = 1 << max(last.bit_length() - _OLDER_SCORE_BITS, 0)
    return tuple(
        score
        for place, score in enumerate(scores)
        if place == 0 or score.seq % stride == 0 or score.seq > last - RECENT_EVENTS
    )
