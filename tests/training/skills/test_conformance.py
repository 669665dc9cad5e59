"""What every registered skill model, and their blend, must do."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.outlook import ModelOutlook
from learnstream.engine.state import dump_state, load_state
from learnstream.models.arrays import logit
from learnstream.models.bundle_files import load_bundle, save_bundle
from learnstream.models.practice import Practice
from learnstream.models.skills.model import Knowledge, Questions
from learnstream.models.skills.registry import SKILL_MODELS
from learnstream.training.answer_log import AnswerLog
from learnstream.training.regression import log_loss
from learnstream.training.skills.registry import FITTERS
from tests.engine.helpers import answers
from tests.models.online.classes import played
from tests.training.answers import (
    changed,
    default_training,
    predicted,
    served,
    simulated_answers,
    trained,
)

PLAY = simulated_answers(4, seed=1)


@pytest.fixture(params=[*SKILL_MODELS, "best"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def bundle():
    return default_training().bundle


def numbers(records):
    return np.array(
        [number for record in records for number in (record.response.predicted, *_chances(record))]
    )


def _chances(record):
    return [status.p_correct for status in (record.skills or {}).values()]


def test_every_model_that_can_be_served_can_be_fitted():
    assert FITTERS.keys() == SKILL_MODELS.keys()


def test_later_events_never_change_earlier_predictions(bundle, name):
    flipped = [replace(event, correct=not event.correct) for event in PLAY]
    original = predicted(bundle, PLAY, name)
    altered = predicted(bundle, PLAY[:10] + flipped[10:], name)
    assert altered[:11] == pytest.approx(original[:11], abs=2e-6)
    assert altered[11:] != pytest.approx(original[11:], abs=0.01)


def test_batching_changes_nothing(bundle, name):
    events = sorted(PLAY, key=lambda event: event.timestamp)
    expected = numbers(served(bundle, events, name))
    for batch_size in (1, 7):
        records = served(bundle, events, name, batch_size)
        assert numbers(records) == pytest.approx(expected, abs=2e-6)


def test_interleaving_changes_nothing_while_nothing_is_learnt(bundle, name):
    together = served(bundle, PLAY, name, learn=False)
    order = sorted(range(len(PLAY)), key=lambda place: PLAY[place].timestamp)
    records = served(bundle, [PLAY[place] for place in order], name, 7, learn=False)
    assert numbers(records) == pytest.approx(numbers([together[at] for at in order]), abs=2e-6)


def test_state_and_bundle_survive_a_round_trip(bundle, name, tmp_path):
    save_bundle(bundle, tmp_path)
    states, *_ = Engine([bundle], predictor=name).step({}, PLAY[:10])
    states = {key: load_state(dump_state(state)) for key, state in states.items()}
    _, later, _ = Engine([load_bundle(tmp_path)], predictor=name).step(states, PLAY[10:])
    expected = numbers(served(bundle, PLAY, name, learn=False)[10:])
    assert numbers([outcome.record for outcome in later]) == pytest.approx(expected, abs=2e-6)


def test_served_numbers_equal_those_of_training(bundle, name):
    events = simulated_answers(120)
    log, model = AnswerLog.read(events), bundle.skill_models.get(name) or bundle.predictor()
    in_training = model.predict(log.traced(model).before, log.questions)
    frozen = [one.response.predicted for one in served(bundle, events[:200], name, learn=False)]
    assert frozen == pytest.approx(in_training[:200], abs=2e-6)


def test_arguments_are_left_unchanged(bundle, name):
    model = bundle.skill_models.get(name) or bundle.predictor()
    typical = Questions.typical(np.arange(3))
    knowledge = model.start(3, typical.skills)
    kept = Knowledge(*map(np.copy, knowledge))
    for questions in (typical, typical._replace(particular=True)):
        model.predict(knowledge, questions)
        after = model.update(knowledge, questions, np.array([True, False, True]))
        assert [(part.shape, part.dtype) for part in after] == [
            (kept.students.shape, np.float32),
            (kept.skills.shape, np.float64),
        ]
    assert all(map(np.array_equal, knowledge, kept))


def test_no_questions_give_no_predictions(bundle, name):
    model, nothing = bundle.predictor(name), Questions.typical(np.arange(0))
    for questions in (nothing, nothing._replace(particular=True)):
        knowledge = model.update(model.start(0, nothing.skills), questions, np.zeros(0, bool))
        assert model.predict(knowledge, questions).shape == (0,)


def test_a_second_attempt_teaches_nothing(bundle, name):
    retry = replace(PLAY[4], event_id="retry", attempt=2)
    with_retry = predicted(bundle, [*PLAY[:5], retry, *PLAY[5:]], name)
    assert np.delete(with_retry, 5) == pytest.approx(predicted(bundle, PLAY, name), abs=2e-6)


def test_a_long_history_keeps_the_state_small_and_the_numbers_sound(bundle, name):
    model, skills = bundle.predictor(name), np.array([1, 1])
    questions = Questions.typical(skills)._replace(particular=True)
    knowledge = model.start(2, skills)
    for _ in range(1500):
        knowledge = model.update(knowledge, questions, np.array([True, False]))
    always_right, always_wrong = model.predict(knowledge, questions)
    assert 0 <= always_wrong < 0.6 < 0.8 < always_right <= 1
    assert knowledge.students[0].nbytes + 100 * knowledge.skills[0].nbytes < 9000


def with_new_skills(events):
    return [
        replace(event, item="new", skills=tuple(map(str.upper, event.skills))) for event in events
    ]


HIDINGS = {
    "nothing": list,
    "new items": partial(changed, item="new"),
    "no items": partial(changed, item=None),
    "no times": partial(changed, timestamp=None),
    "new skills": with_new_skills,
}


@pytest.mark.parametrize("unknown", HIDINGS)
def test_new_students_are_predicted_well_whatever_is_unknown(bundle, name, unknown):
    events = HIDINGS[unknown](simulated_answers(40, seed=2))
    chances, correct = predicted(bundle, events, name), np.array([e.correct for e in events])
    assert chances.mean() == pytest.approx(correct.mean(), abs=0.04)
    constant = log_loss(logit(correct.mean()), correct)
    assert log_loss(logit(chances), correct).mean() < constant.mean()


def test_p_correct_is_the_chance_of_the_skills_next_answer(bundle, name):
    events, latest, pairs = simulated_answers(80, seed=3), {}, []
    for event, record in zip(events, served(bundle, events, name), strict=True):
        for skill in event.skills:
            if (event.student_id, skill) in latest:
                pairs.append((latest[event.student_id, skill], event.correct))
            latest[event.student_id, skill] = record.skills[skill].p_correct
    for third in np.array_split(np.array(sorted(pairs)), 3):
        chance, share_right = third.mean(axis=0)
        assert chance == pytest.approx(share_right, abs=0.06)


def _of_students(*patterns, skill):
    return [
        event
        for number, pattern in enumerate(patterns)
        for event in answers(pattern, student_id=f"{skill}{number}", skills=(skill,))
    ]


AWKWARD_LOGS = {
    "all right": _of_students(*["11111"] * 8, skill="slope"),
    "all wrong": _of_students(*["00000"] * 8, skill="slope"),
    "one answer": _of_students("1", skill="slope"),
    "one answer among many": _of_students("0", skill="slope")
    + _of_students(*["0111"] * 9, skill="b"),
    "alternating": _of_students(*["10101010", "01010101"] * 8, skill="slope"),
    "getting worse": _of_students(*["11110000"] * 12, skill="slope"),
}


@pytest.fixture(scope="module", params=AWKWARD_LOGS)
def awkward(request):
    return trained(AWKWARD_LOGS[request.param], bkt_forgetting=True).bundle


def test_a_wrong_answer_never_counts_for_more_than_a_right_one(awkward, name, tmp_path):
    save_bundle(awkward, tmp_path)  # Refuses parameters that are not finite.
    patterns = ["".join(marks) for marks in product("01", repeat=4)]
    events, engine = _of_students(*patterns, skill="slope"), Engine([awkward], predictor=name)
    # Students are compared under the same parameters: the priors, then what they all taught.
    for learnt in None, played(events, engine).learnt:
        lasts = engine.step({}, events, learnt).outcomes[3::4]
        final = dict(zip(patterns, (one.record.skills["slope"] for one in lasts), strict=True))
        for pattern, place in product(patterns, range(4)):
            better = final[pattern[:place] + "1" + pattern[place + 1 :]]
            assert better.p_correct >= final[pattern].p_correct - 1e-6
            assert better.p_mastery >= final[pattern].p_mastery - 1e-6


def test_a_wrong_answer_never_raises_the_forecast(awkward, name):
    model, skills = awkward.predictor(name), np.array([awkward.skills.row("slope")])
    unpractised = Practice(np.zeros(1, int), np.zeros(1, int))
    outlook = ModelOutlook(
        model, awkward.forecasts.get(name), model.start(1, skills), skills, unpractised
    )
    for _ in range(4):
        outlook = outlook.branches()
    by_answers = outlook.forecast.reshape(2, 2, 2, 2)
    assert all((np.diff(by_answers, axis=answer) <= 1e-9).all() for answer in range(4))


@pytest.mark.parametrize("awkward", ["all right", "all wrong", "one answer"], indirect=True)
def test_without_variety_in_training_a_right_answer_still_raises_the_next_prediction(awkward, name):
    after_right, after_wrong = (predicted(awkward, answers(marks), name) for marks in ("11", "01"))
    assert after_right[1] > after_wrong[1]


@pytest.fixture(scope="module", params=[1, 30], ids=["one student", "a class"])
def with_warm_up(request):
    events = simulated_answers(request.param, timed=False)
    for student in dict.fromkeys(event.student_id for event in events):
        events += answers("1" * 8, start=1000, student_id=student, skills=("warm-up",))
    return trained(events).bundle


@pytest.mark.parametrize("pattern", ["001", "00101", "0" * 19 + "1", "0000000110"])
def test_a_mostly_wrong_student_has_not_mastered_a_skill_that_everyone_passed(
    with_warm_up, name, pattern
):
    records = served(with_warm_up, answers(pattern, skills=("warm-up",)), name)
    assert "mastered" not in [record.skills["warm-up"].reason for record in records]


# Not PFM, whose published formula falls by the same small step with each wrong answer.
@pytest.mark.parametrize("name", [name for name in (*SKILL_MODELS, "best") if name != "pfm"])
def test_many_wrong_answers_outweigh_a_skill_that_everyone_passed(with_warm_up, name):
    last = served(with_warm_up, answers("0" * 20, skills=("warm-up",)), name)[-1]
    assert max(last.response.predicted, last.skills["warm-up"].p_correct) < 0.7
