import numpy as np
import pytest
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.hosts.memory import MemoryHost
from learnstream.models.practice import Practice
from learnstream.simulation.tutored import make_course, tutor_classes
from learnstream.training.answer_log import AnswerLog
from learnstream.training.blend import fit_blend
from learnstream.training.forecast import uncalibrated, with_margin
from learnstream.training.skills.pfm import fit_pfm
from learnstream.training.skills.task import Task
from learnstream.training.validation import HeldOut, folds, hold_out
from tests.engine.helpers import answers
from tests.training.answers import default_training, served, simulated_answers, trained


def test_every_student_is_held_out_whole_and_once():
    log = AnswerLog.read(simulated_answers(11))
    held = folds(log, seed=0)
    assert (np.sum(held, axis=0) == 1).all()
    for fold in held:
        assert not set(log.answers.students[fold]) & set(log.answers.students[~fold])


def test_the_answers_ahead_are_the_same_students_next_five_on_the_skill():
    log = AnswerLog.read(answers("1101111") + answers("01", student_id="s2"))
    held = hold_out({"pfm": fit_pfm(Task(log))}, log, log)
    assert held.answers_ahead.tolist() == [5, 5, 4, 3, 2, 1, 0, 1, 0]
    assert held.rights_ahead.tolist() == [4, 4, 4, 3, 2, 1, 0, 1, 0]
    assert held.lasts.tolist() == [6] * 7 + [8] * 2


def test_answers_that_are_pure_chance_validate_as_chance():
    random = np.random.default_rng(0)
    events = [
        replace(event, correct=random.random() < 0.5, item=f"q{random.integers(500)}")
        for event in simulated_answers(60)
    ]
    scores = trained(events, only="logistic").report.skills.validation.scores
    assert scores["best"].auc == pytest.approx(0.5, abs=0.04)


def test_the_blend_gives_no_weight_to_a_model_that_adds_nothing():
    random = np.random.default_rng(0)
    first, second, noise = random.normal(size=(3, 20_000))
    correct = random.logistic(size=20_000) < 0.7 * first + 0.3 * second
    logits = {"first": first, "second": second, "noise": noise, "backwards": -first}
    assert fit_blend(logits, correct).weights == pytest.approx(
        {"first": 0.7, "second": 0.3}, abs=0.05
    )


@pytest.mark.parametrize("predictor", ["best", "bkt", "pfm"])
def test_new_students_do_as_well_after_their_first_mastered_as_was_forecast(predictor):
    events, ahead = simulated_answers(250, seed=5), {}
    for event, record in zip(
        events, served(default_training().bundle, events, predictor), strict=True
    ):
        for skill in event.skills:
            pair = event.student_id, skill
            if pair in ahead:
                ahead[pair].append(event.correct)
            elif record.skills[skill].reason == "mastered":
                ahead[pair] = []
    assert len(ahead) > 250
    assert np.mean([right for rights in ahead.values() for right in rights[:5]]) >= 0.85


@pytest.mark.parametrize(("rights_of_borderline", "margin"), [(5, 0.0), (2, 0.2)])
def test_a_forecast_is_lowered_only_as_far_as_mastered_needs(rights_of_borderline, margin):
    """Half the students are forecast at 0.95 and do that well; the others at 0.865."""
    students, unused = np.arange(200), np.zeros(0)
    held = HeldOut(
        200,
        *(unused, unused, {}, {}),
        skills=np.zeros(200, int),
        pair_students=students,
        slots=students,
        practice=Practice(np.full(200, 4), np.full(200, 0b1111)),
        rights_ahead=np.tile([4.75, rights_of_borderline], 100),
        answers_ahead=np.full(200, 5.0),
        lasts=students,
    )
    chance = np.tile([0.95, 0.865], 100)
    assert with_margin(uncalibrated(1), chance, chance, held).offsets == [-margin]


def test_answers_that_a_stop_cut_off_are_not_read_as_wrong():
    """Everyone is right 9 times in 10, and is stopped at their first six in a row."""
    random, events = np.random.default_rng(0), []
    for student in range(600):
        marks = ""
        while not marks.endswith("111111"):
            marks += str(int(random.random() < 0.9))
        events += answers(marks, student_id=str(student))
    bundle, report = trained(events, only="logistic")
    records = served(bundle, events, "logistic")
    assert sum(record.skills["slope"].reason == "mastered" for record in records) > 0.7 * 600
    stops = report.skills.validation.stops
    assert stops.bundle.mastered >= 0.95 * stops.starter.mastered > 300


def test_training_on_a_log_made_under_the_starters_stops_keeps_its_true_masteries():
    starter = MemoryHost(Engine())

    def judge(batch):
        outcomes = starter.run(batch)
        return [done.record.skills[one.skills[0]].reason for one, done in outcomes]

    log, stops = tutor_classes(judge, make_course(skills=4), classes=3)
    bundle = trained(log, only="bkt,logistic").bundle
    assert bundle.variety == dict.fromkeys(make_course(skills=4), 5)
    replay = MemoryHost(Engine([bundle]))
    list(replay.run(log))
    kept = [
        replay.states["default", stop.student_id].skills[stop.skill].reason == "mastered"
        for stop in stops
        if stop.reason == "mastered" and stop.chance >= 0.7
    ]
    assert len(kept) > 100
    assert np.mean(kept) >= 0.7
