import numpy as np
import pytest

from learnstream.training.posttest import ridge
from learnstream.training.posttest.ridge import fit_ridge


def test_plenty_of_students_recover_the_weights():
    random = np.random.default_rng(0)
    features, truth = random.normal(3, 1, (2000, 4)), np.array([1, -2, 0, 0.5])
    weights, _ = fit_ridge(features, 7 + features @ truth + random.normal(size=2000), [np.ones(4)])
    assert weights == pytest.approx(truth, abs=0.07)


def test_held_out_predictions_are_those_of_a_fit_without_the_student(monkeypatch):
    # Higher powers shape the prior by everyone's features, though never by their scores.
    monkeypatch.setattr(ridge, "_POWERS", np.ones(1))
    random = np.random.default_rng(0)
    ability = random.normal(size=40)
    features = ability[:, None] + 3 * random.normal(size=(40, 80))
    scores, priors = ability + 0.5 * random.normal(size=40), [np.ones(80)]
    weights, held_out = fit_ridge(features, scores, priors)
    refitted = []
    for student in range(40):
        others = np.arange(40) != student
        own, _ = fit_ridge(features[others], scores[others], priors)
        refitted.append((features[student] - features[others].mean(axis=0)) @ own)
    in_sample = (features - features.mean(axis=0)) @ weights
    assert np.std(held_out - refitted) < 0.1 * np.std(in_sample - refitted)


def test_the_prior_that_fits_the_evidence_prevails():
    random = np.random.default_rng(0)
    features = random.normal(size=(50, 200))
    scores = features[:, 0] + 0.3 * random.normal(size=50)
    even, pointed = np.ones(200), np.array([1e4, *np.ones(199)])
    assert fit_ridge(features, scores, [even])[0][0] < 0.4
    assert fit_ridge(features, scores, [even, pointed])[0][0] == pytest.approx(1, abs=0.15)


def test_noise_does_not_look_predictable_in_a_small_class():
    random = np.random.default_rng(0)
    priors = [np.where(np.arange(60) == pointed, 100.0, 1) for pointed in range(12)]
    explained = []
    for _ in range(60):
        scores = random.normal(size=20)
        _, held_out = fit_ridge(random.normal(size=(20, 60)), scores, priors)
        from_others = (scores - scores.mean()) * 20 / 19
        explained.append(1 - np.mean((from_others - held_out) ** 2) / np.mean(from_others**2))
    assert np.mean(explained) < 0
