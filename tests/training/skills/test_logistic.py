import numpy as np
import pytest
from msgspec.structs import replace

from learnstream.models.skills.evidence import ITEM_EASE, ITEM_UNSEEN
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.training.answer_log import AnswerLog
from learnstream.training.skills.difficulty import fit_difficulty
from tests.engine.helpers import after
from tests.training.answers import changed, predicted, simulated_answers, trained


def test_item_terms_for_training_are_those_of_a_fit_without_the_student():
    log = AnswerLog.read(simulated_answers(40))
    own = log.answers.students == 0
    everyone, from_others = fit_difficulty(log)
    without = fit_difficulty(log.where(~own)).difficulty.item_terms[log.questions.items[own]]
    with_own = everyone.item_terms[log.questions.items[own]]
    assert abs(from_others[own] - without).max() < abs(with_own - without).max() / 2


def test_an_item_that_only_one_student_met_tells_training_nothing_of_its_answer():
    events = [replace(event, item=event.student_id + event.item) for event in simulated_answers(10)]
    from_others = fit_difficulty(AnswerLog.read(events)).from_others
    assert not from_others[:, ITEM_EASE].any()
    assert from_others[:, ITEM_UNSEEN].all()


def forgetful(students, seed):
    """Right nine times in ten after a minute, and four times in ten after a week."""
    random, events = np.random.default_rng(seed), []
    for student in range(students):
        rested = random.random(30) < 0.3
        times = np.where(rested, 7 * 24 * 3600.0, 60.0).cumsum()
        events += [
            ResponseStruct(
                event_id=f"e{turn}",
                student_id=f"s{student}",
                skills=("slope",),
                correct=bool(random.random() < (0.4 if rested[turn] else 0.9)),
                timestamp=after(times[turn]),
            )
            for turn in range(30)
        ]
    return events


def test_time_since_practice_is_learnt_and_unknown_time_gets_the_average():
    bundle, events = trained(forgetful(200, 0), only="logistic").bundle, forgetful(20, 1)
    low, high = np.quantile(predicted(bundle, events), [0.15, 0.65])
    assert (low, high) == pytest.approx((0.4, 0.9), abs=0.06)
    assert predicted(bundle, changed(events, timestamp=None)).mean() == pytest.approx(
        0.75, abs=0.05
    )


def test_a_bundle_trained_without_timestamps_ignores_time():
    bundle = trained(simulated_answers(10, timed=False), only="logistic").bundle
    events = simulated_answers(2, seed=1)
    untimed = changed(events, timestamp=None)
    assert (predicted(bundle, events, "logistic") == predicted(bundle, untimed, "logistic")).all()
