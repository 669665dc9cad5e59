import numpy as np
import pytest
from scipy.optimize import minimize

from learnstream.training.regression import Term, log_loss, one_hot, regress


@pytest.mark.parametrize("seed", range(8))
def test_weights_equal_those_of_a_general_optimiser(seed):
    random = np.random.default_rng(seed)
    dense = random.normal(size=(400, 6)) + 3 * random.normal(size=(400, 1))
    groups, importance = one_hot(random.integers(5, size=400), 5), random.random(400)
    outcome = random.logistic(size=400) < dense @ random.normal(0, 0.5, 6)
    terms = [Term(dense, 2.0, centre=0.3, floor=0.0), Term(groups, 1.0)]

    def loss(weights):
        logits = dense @ weights[:6] + groups @ weights[6:] - 0.5
        prior = ((weights[:6] - 0.3) ** 2).sum() + (weights[6:] ** 2).sum() / 2
        return importance @ log_loss(logits, outcome) + prior

    bounds = [(0, None)] * 6 + [(None, None)] * 5
    expected = minimize(loss, np.zeros(11), bounds=bounds, tol=1e-13).x
    found = np.concatenate(regress(terms, outcome, importance=importance, offset=-0.5))
    assert found == pytest.approx(expected, abs=2e-3)


def test_without_rows_the_weights_are_the_centre():
    (weights,) = regress([Term(np.zeros((0, 2)), 1.0, np.array([0.5, -1.0]))], np.zeros(0))
    assert weights.tolist() == [0.5, -1.0]
