"""The E-step of BKT without forgetting, in one pass, which takes about half the time.

Mastery that lasts begins at most once in a run. So each expected count can be carried forward
with the weight of the histories that have reached mastery, and nothing is smoothed backward.
"""

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.compiled import compiled, formula
from learnstream.training.skills.bkt_expectation import (
    GUESS,
    LEARN,
    PRIOR,
    RESCALE_BELOW,
    SLIP,
    TINY,
    Runs,
)


def expect_lasting(runs: Runs, spans: Ints, parameters: Floats) -> tuple[Floats, Floats, Floats]:
    """The first three parts of `expect`, for fits whose `forget` is 0. Its counts stay 0."""
    likelihoods, counts = np.zeros(len(spans)), np.zeros((2, len(spans), 5))
    _expect(*runs, spans, np.ascontiguousarray(parameters), likelihoods, counts)
    return likelihoods, counts[0], counts[1]


@compiled
def _expect(
    correct: Bools,
    edges: Ints,
    repeats: Floats,
    spans: Ints,
    parameters: Floats,
    likelihoods: Floats,
    counts: Floats,
) -> None:
    for fit in range(len(spans)):
        values, found = parameters[fit], counts[:, fit]
        for run in range(spans[fit, 0], spans[fit, 1]):
            answers = correct[edges[run] : edges[run + 1]]
            likelihoods[fit] += repeats[run] * _count(answers, values, repeats[run], found)


@formula
def _count(correct: Bools, values: Floats, repeats: float, found: Floats) -> float:
    """The run's log-likelihood. Its expected counts are added to `found`."""
    learn, guess, slip = values[LEARN], values[GUESS], values[SLIP]
    # The weights of three kinds of history: not yet mastered, mastered all along, and since.
    no, always, since = 1 - values[PRIOR], values[PRIOR], 0.0
    # Answers of each kind, summed over the weights of the histories that have reached mastery.
    guessed = missed = slipped = knew = 0.0
    rights = wrongs = log_scale = chance_to_learn = 0.0
    for answer in correct:
        # Arithmetic in place of branches, which the processor could not predict.
        right, wrong = 1.0 * answer, 1.0 - answer
        if_no, if_yes = right * guess + wrong * (1 - guess), right * (1 - slip) + wrong * slip
        rise = no * chance_to_learn
        no *= (1 - chance_to_learn) * if_no
        always, since = always * if_yes, (since + rise) * if_yes
        guessed, missed = (guessed + rise * rights) * if_yes, (missed + rise * wrongs) * if_yes
        yes = always + since
        knew, slipped = knew * if_yes + right * yes, slipped * if_yes + wrong * yes
        rights, wrongs, chance_to_learn = rights + right, wrongs + wrong, learn
        if no + yes < RESCALE_BELOW:
            scale = no + yes + 2 * TINY
            no, always, since = (no + TINY) / scale, (always + TINY) / scale, since / scale
            guessed, missed = guessed / scale, missed / scale
            knew, slipped, log_scale = knew / scale, slipped / scale, log_scale + np.log(scale)

    total = no + always + since
    weight, guessed, missed = repeats / total, guessed + no * rights, missed + no * wrongs
    found[0, PRIOR] += weight * always
    found[1, PRIOR] += weight * (no + since)
    found[0, LEARN] += weight * since
    found[1, LEARN] += weight * max(guessed + missed - no - since, 0.0)
    found[0, GUESS] += weight * guessed
    found[1, GUESS] += weight * missed
    found[0, SLIP] += weight * slipped
    found[1, SLIP] += weight * knew
    return float(log_scale + np.log(total))
