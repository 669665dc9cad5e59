import csv
from itertools import pairwise, product

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.optimize import minimize
from scipy.special import softmax

from learnstream.formats.read import read_events
from learnstream.models.bundle import Bundle
from learnstream.models.skills.bkt import BKT
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.schemas.training import BKT_PARAMETERS, TrainSettings
from learnstream.training.answer_log import AnswerLog
from learnstream.training.skills.bkt import fit_bkt, rules_of, runs_by_skill
from learnstream.training.skills.bkt_em import em_step
from learnstream.training.skills.bkt_expectation import FORGET, Runs, expect
from learnstream.training.skills.bkt_wrong_runs import can_be_kept
from learnstream.training.skills.task import Task
from tests.engine.helpers import answers
from tests.shared_data import SHARED, needs_shared
from tests.training.answers import predicted

UNCONSTRAINED = {"bkt_constrained": False, "bkt_shrinkage": 0}


def simulated(students, prior, learn, guess, slip, forget=0.0, *, skill="slope", turns=12):
    """`guess` and `slip` may have a value for each of several items."""
    random, events = np.random.default_rng(0), []
    guess, slip = np.atleast_1d(guess, slip)
    for student in range(students):
        knows = random.random() < prior
        for turn in range(turns):
            item = random.integers(len(guess))
            right = random.random() < (1 - slip[item] if knows else guess[item])
            events.append(
                ResponseStruct(
                    event_id=f"{skill}{turn}",
                    student_id=f"s{student}",
                    item=f"q{item}",
                    skills=(skill,),
                    correct=bool(right),
                )
            )
            knows = random.random() < (1 - forget if knows else learn)
    return events


def fitted(events, **settings):
    return fit_bkt(Task(AnswerLog.read(events), TrainSettings(**settings)))


def values(model, row=1):
    return [getattr(model, name)[row] for name in BKT_PARAMETERS]


def reference(name):
    with (SHARED / "reference" / name).open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def tutor():
    return AnswerLog.read(list(read_events(SHARED / "data/cognitive-tutor/train.csv.gz").structs()))


@needs_shared
@pytest.mark.parametrize("steps", [1, 10, 1000])
@pytest.mark.parametrize("forgetting", [False, True])
def test_em_takes_the_same_steps_as_pybkt(tutor, steps, forgetting):
    rows = [
        row
        for row in reference("pybkt-em-steps.csv")
        if int(row["em_steps"]) == steps and (forgetting or not float(row["init_forget"]))
    ]
    runs, spans = runs_by_skill(tutor)
    spans = spans[[tutor.skills.row(row["skill"]) for row in rows]]
    parameters = np.array([[0.3, 0.1, 0.2, 0.1, float(row["init_forget"])] for row in rows])
    rules = rules_of(TrainSettings(bkt_forgetting=forgetting, **UNCONSTRAINED))
    for _ in range(steps):
        parameters, _ = em_step(runs, spans, parameters, rules)
    expected = np.array([[float(row[name]) for name in BKT_PARAMETERS] for row in rows])
    assert len(rows) == (24 if forgetting else 12)
    assert parameters == pytest.approx(expected, abs=1e-8)


def every_path(correct, prior, learn, guess, slip, forget):
    """Each sequence of hidden states: its joint chance with the answers, and its counts."""
    chances = np.array([prior, learn, guess, slip, forget])
    for path in product([False, True], repeat=len(correct)):
        counts = np.zeros((2, 5))
        counts[int(not path[0]), 0] += 1
        for knew, knows in pairwise(path):
            counts[int(knew == knows), 4 if knew else 1] += 1
        for knows, right in zip(path, correct, strict=True):
            counts[int(knows == right), 3 if knows else 2] += 1
        yield np.prod(chances ** counts[0] * (1 - chances) ** counts[1]), counts


@pytest.mark.parametrize("forget", [0.0, 0.1])
def test_em_takes_the_steps_that_listing_every_hidden_path_gives(forget):
    marks = ["0", "1", "01101", "01101", "100111", "0000", "1110"]
    log = AnswerLog.read(
        [e for n, own in enumerate(marks) for e in answers(own, student_id=f"{n}")]
    )
    runs, spans = runs_by_skill(log)
    rules = rules_of(TrainSettings(bkt_forgetting=forget > 0, **UNCONSTRAINED))
    expected = np.array([0.3, 0.1, 0.2, 0.1, forget])
    parameters = expected[None]
    for _ in range(5):
        counts, likelihood = 0, 0
        for own in marks:
            paths = list(every_path([mark == "1" for mark in own], *expected))
            total = sum(chance for chance, _ in paths)
            counts += sum(chance / total * counted for chance, counted in paths)
            likelihood += np.log(total)
        expected = counts[0] / counts.sum(axis=0)
        parameters, (score,) = em_step(runs, spans[1:], parameters, rules)
        assert score == pytest.approx(likelihood)
        assert parameters[0] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("truth", [(0.3, 0.2, 0.2, 0.15, 0.1), (0.6, 0.05, 0.1, 0.3, 0.0)])
def test_serving_predicts_what_listing_every_hidden_path_gives(truth):
    marks = [True, False, False, True, True, False, True]
    joint = [
        sum(chance for chance, _ in every_path(marks[:given], *truth))
        for given in range(1, len(marks) + 1)
    ]
    of_the_answer_given = np.array(joint) / [1, *joint[:-1]]
    bundle = Bundle(skill_models={"bkt": BKT(*np.array(truth)[:, None])})
    served = predicted(bundle, answers("1001101"), "bkt")
    assert np.where(marks, served, 1 - served) == pytest.approx(of_the_answer_given, abs=1e-6)


def counted_over_every_history(correct, prior, learn, guess, slip):
    """What happened and what did not, from each turn at which mastery could begin, in logs."""
    turn, rights = np.arange(len(correct) + 1), np.r_[0, correct.cumsum()]
    wrongs, never = turn - rights, turn == len(correct)
    happened = np.array([turn == 0, (turn > 0) & ~never, rights, wrongs[-1] - wrongs])
    did_not = np.array([turn > 0, np.maximum(turn - 1, 0), wrongs, rights[-1] - rights])
    chances = np.array([prior, learn, guess, slip])
    weights = softmax(np.log(chances) @ happened + np.log1p(-chances) @ did_not)
    return happened @ weights, did_not @ weights


@pytest.mark.parametrize("length", [1, 2, 30, 5000])
def test_the_e_step_counts_every_history(length):
    random = np.random.default_rng(length)
    for share_right in np.linspace(0, 1, 50):
        correct = random.random(length) < share_right
        chances = random.choice([1e-4, 0.02, 0.3, 0.499, 0.9, 1 - 1e-4], 4)
        given = Runs(correct, np.array([0, length]), np.array([3.0])), np.array([[0, 1]])
        parameters = np.array([[*chances, 0]])
        _, *counts, _ = expect(*given, parameters)
        expected = 3 * np.array(counted_over_every_history(correct, *chances))
        assert np.array(counts)[:, 0, :FORGET] == pytest.approx(expected, abs=1e-6)


@needs_shared
def test_every_skill_is_fitted_at_least_as_well_as_by_pybkt(tutor):
    model = fit_bkt(Task(tutor, TrainSettings(**UNCONSTRAINED)))
    parameters = np.array(values(model, slice(None))).T
    likelihoods = expect(*runs_by_skill(tutor), parameters).log_likelihood
    for row in reference("pybkt-fit.csv"):
        assert likelihoods[tutor.skills.row(row["skill"])] > float(row["train_loglik"]) - 0.01


@pytest.mark.parametrize("truth", [(0.2, 0.15, 0.25, 0.1, 0), (0.5, 0.25, 0.1, 0.15, 0.08)])
def test_known_parameters_are_recovered_from_simulated_students(truth):
    model = fitted(simulated(5000, *truth), bkt_forgetting=truth[-1] > 0)
    assert values(model) == pytest.approx(truth, abs=0.03)


def test_each_items_guess_and_slip_are_recovered_and_served():
    guess, slip = [0.05, 0.25, 0.45], [0.3, 0.15, 0.03]
    model = fitted(simulated(1500, 0.2, 0.15, guess, slip), bkt_per_item=True)
    assert model.by_item[1:] == pytest.approx(np.array([guess, slip]).T, abs=0.03)
    assert values(model) == pytest.approx([0.2, 0.15, 0.25, 0.16, 0], abs=0.03)

    log = AnswerLog.read(simulated(3, 0.2, 0.15, guess, slip, turns=1))
    questions = log.questions._replace(items=np.array([1, 3, 0]))
    chances = model.predict(model.start(3, questions.skills), questions)
    assert chances == pytest.approx([0.18, 0.554, 0.368], abs=0.03)


def test_the_likelihood_of_a_long_run_is_the_one_that_serving_gives():
    log = AnswerLog.read(simulated(2, 0.2, 0.1, 0.3, 0.2, 0.1, turns=1500))
    model = fit_bkt(Task(log, TrainSettings(bkt_forgetting=True)))
    chances = model.predict(log.traced(model).before, log.questions)
    likelihood = expect(*runs_by_skill(log), np.array([values(model)] * 2)).log_likelihood[1]
    assert likelihood == pytest.approx(np.log(np.where(log.correct, chances, 1 - chances)).sum())


def test_parameters_can_be_fixed_or_bounded():
    events = simulated(200, 0.2, 0.15, 0.25, 0.1)
    model = fitted(
        events, bkt_bound=["slip=0.2", "guess=0.05:0.1", "forget=0.01"], bkt_per_item=True
    )
    assert [*model.slip, *model.guess, *model.forget] == [0.2, 0.2, 0.1, 0.1, 0.01, 0.01]
    assert model.by_item[1].tolist() == [0.1, 0.2]


@pytest.mark.parametrize(
    "bounds",
    [["luck=0.1"], ["slip"], ["slip=0.3:0.1"], ["slip=2"], ["slip=nan"], ["guess=0.6", "slip=0.6"]],
)
def test_bounds_that_cannot_hold_are_refused(bounds):
    with pytest.raises(ValidationError, match="bkt_bound"):
        TrainSettings(bkt_bound=bounds)


def test_guess_and_slip_stay_under_a_half_unless_constraints_are_off():
    events = simulated(400, 0.1, 0.1, 0.7, 0.02)
    assert fitted(events).guess[1] < 0.5
    assert fitted(events, **UNCONSTRAINED).guess[1] > 0.6


def test_wider_bounds_still_keep_a_right_answer_the_better_evidence():
    events = [e for student in range(30) for e in answers("111000", student_id=f"s{student}")]
    model = fitted(events, bkt_bound=["guess=0:1", "slip=0:1"])
    assert (model.guess + model.slip <= 1 + 1e-12).all()


def test_a_skill_with_few_answers_stays_near_the_pooled_values():
    events = simulated(300, 0.2, 0.15, 0.25, 0.1, skill="common") + answers("11", skills=("rare",))
    shrunk, alone = fitted(events), fitted(events, bkt_shrinkage=0)
    assert values(shrunk, 2) == pytest.approx(values(shrunk, 0), abs=0.15)
    assert values(alone, 2) != pytest.approx(values(alone, 0), abs=0.15)


def mastery_along_wrong_answers(model, item, count):
    knowledge, found = model.start(1, np.array([1])), []
    log = AnswerLog.read(answers("0"))
    for _ in range(count):
        questions = log.questions._replace(items=np.array([item]))
        knowledge = model.update(knowledge, questions, log.correct)
        found.append(model.mastery(knowledge)[0])
    return np.array(found)


@pytest.mark.parametrize("option", [{}, {"bkt_forgetting": True}, {"bkt_per_item": True}])
@pytest.mark.parametrize(
    "truth",
    [
        (0.01, 0.99, [0.01, 0.02], [0.001, 0.01]),
        (0.41, 0.3, [0.45, 0.3], [0.35, 0.45]),
        (0.999, 0.1, [0.3, 0.3], [0.1, 0.4]),
        (0.9, 0.001, [0.49, 0.48], [0.48, 0.49]),
    ],
)
def test_wrong_answers_never_add_up_to_mastery(truth, option):
    model = fitted(simulated(150, *truth, turns=6), **option)
    for item in range(3):
        mastery = mastery_along_wrong_answers(model, item, 40)
        assert mastery.max() < 0.9
        assert mastery[9:].max() < 0.5


def test_the_fit_under_that_rule_is_as_likely_as_a_general_optimiser_finds():
    events = simulated(400, 0.4, 0.45, 0.35, 0.25, turns=8)
    runs, spans = runs_by_skill(AnswerLog.read(events))

    def misfit(four):
        parameters = np.array([[*four, 0]])
        allowed = min(four) > 0 and max(four[2:]) < 0.499 and max(four) < 1
        if not (allowed and can_be_kept(parameters[0])):
            return np.inf
        return -expect(runs, spans[1:], parameters).log_likelihood[0]

    assert misfit(values(fitted(events, **UNCONSTRAINED))[:4]) == np.inf
    found = minimize(misfit, [0.3, 0.1, 0.2, 0.1], method="Nelder-Mead")
    assert misfit(values(fitted(events, bkt_shrinkage=0))[:4]) < found.fun + 0.1


def test_a_bound_comes_before_that_rule():
    model = fitted(simulated(50, 0.1, 0.8, 0.2, 0.1), bkt_bound=["learn=0.8"])
    assert model.learn.tolist() == [0.8, 0.8]
