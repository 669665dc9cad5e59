import pytest

from learnstream.evaluation.plays import events_of
from learnstream.evaluation.scores import score_policy
from learnstream.schemas.event_structs import ResumeStruct
from learnstream.training.metrics import Bootstrap
from learnstream.training.serving import practised, serve_log
from tests.engine.helpers import answers, engine_for


def scored(plays, **policy):
    served = serve_log(engine_for(**policy), list(events_of(plays)))
    return score_policy(practised(served).pairs, Bootstrap(resamples=0))


def test_the_next_five_follow_the_first_stop_and_are_pooled():
    patterns = {
        "long": "0111" + "01001" + "1111",
        "short": "111" + "1",
        "last": "111",
        "no": "1010",
    }
    plays = {name: answers(pattern, student_id=name) for name, pattern in patterns.items()}
    scores = scored(plays, policy="streak")
    assert (scores.pairs, scores.stopped.pairs, scores.stopped.share) == (4, 3, 0.75)
    assert (scores.stopped.next_answers, scores.stopped.next_five) == (6, 0.5)
    assert scores.stopped.attempts == pytest.approx(10 / 3)
    assert scores.attempts_used == pytest.approx(14 / 24)


def test_mastery_after_wheel_spinning_counts_under_both_reasons():
    scores = scored({"s1": answers("0" * 10 + "1" * 12)})
    assert scores.first_reasons == {"wheel_spinning": 1}
    assert scores.stopped.attempts == scores.reasons["wheel_spinning"].attempts == 10
    assert scores.reasons["mastered"].attempts > 10


def test_second_attempts_and_resumes_are_not_answers():
    retries = answers("000", start=3, attempt=2)
    resume = ResumeStruct(event_id="r", student_id="s1", skills=("slope",))
    scores = scored(
        {"s1": [*answers("111"), *retries, resume, *answers("1", start=6)]}, policy="streak"
    )
    assert (scores.stopped.next_answers, scores.stopped.next_five) == (1, 1)


def test_a_policy_that_stops_nobody_has_no_accuracy():
    stopped = scored({"s1": answers("1010")}, policy="streak").stopped
    assert (stopped.share, stopped.attempts, stopped.next_five) == (0, None, None)
