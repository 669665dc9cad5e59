"""The E-step of BKT, compiled. Parameters are in the order of `BKT_PARAMETERS`."""

from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.compiled import compiled, formula

PRIOR, LEARN, GUESS, SLIP, FORGET = range(5)
TINY = 1e-300

_RESCALE_BELOW = 1e-60


class Runs(NamedTuple):
    """A run is one student's answers on one skill: `correct[edges[n] : edges[n + 1]]`."""

    correct: Bools
    edges: Ints
    repeats: Floats
    """How many students gave each run."""


class Expectation(NamedTuple):
    """What the E-step finds, with one row for each fit."""

    log_likelihood: Floats
    happened: Floats
    """For each parameter, how often its event is expected to have happened."""
    did_not: Floats
    mastered: Floats
    """For each answer, P(mastered) given its whole run, under the last fit that read it."""


def expect(runs: Runs, spans: Ints, parameters: Floats, own: Floats | None = None) -> Expectation:
    """The expected counts of many fits at once.

    Each row of `parameters` is a fit to the runs from `spans[row, 0]` to before `spans[row, 1]`.
    `own` gives each answer a (guess, slip) in place of its fit's.
    """
    counts, mastered = np.zeros((2, len(spans), 5)), np.empty(len(runs.correct))
    likelihoods, ahead = np.zeros(len(spans)), np.empty((len(runs.correct), 2))
    # One memory layout for every call, so that the loops are compiled once.
    own = np.ascontiguousarray(np.empty((0, 2)) if own is None else own)
    parameters = np.ascontiguousarray(parameters)
    _expect(*runs, spans, parameters, own, ahead, likelihoods, counts, mastered)
    return Expectation(likelihoods, counts[0], counts[1], mastered)


@compiled
def _expect(
    correct: Bools,
    edges: Ints,
    repeats: Floats,
    spans: Ints,
    parameters: Floats,
    own: Floats,
    ahead: Floats,
    likelihoods: Floats,
    counts: Floats,
    mastered: Floats,
) -> None:
    for fit in range(len(spans)):
        values, found = parameters[fit], counts[:, fit]
        for run in range(spans[fit, 0], spans[fit, 1]):
            turns = slice(edges[run], edges[run + 1])
            likelihood = _forward(correct[turns], values, own[turns], ahead)
            likelihoods[fit] += repeats[run] * likelihood
            _backward(correct[turns], values, ahead, repeats[run], found, mastered[turns])


@formula
def _forward(correct: Bools, values: Floats, own: Floats, ahead: Floats) -> float:
    """The run's log-likelihood. `ahead` gets the weights of (unmastered, mastered) at each turn."""
    learn, guess, slip, forget = values[LEARN], values[GUESS], values[SLIP], values[FORGET]
    no, yes, log_scale = 1 - values[PRIOR], values[PRIOR], 0.0
    for turn in range(len(correct)):
        if len(own):
            guess, slip = own[turn, 0], own[turn, 1]
        no *= guess if correct[turn] else 1 - guess
        yes *= 1 - slip if correct[turn] else slip
        # Rescaling only now and then keeps slow divisions out of the loop.
        if no + yes < _RESCALE_BELOW:
            scale = no + yes + 2 * TINY
            no, yes, log_scale = (
                (no + TINY) / scale,
                (yes + TINY) / scale,
                log_scale + np.log(scale),
            )
        ahead[turn, 0], ahead[turn, 1] = no, yes
        no, yes = no * (1 - learn) + yes * forget, no * learn + yes * (1 - forget)
    return float(log_scale + np.log(no + yes))


@formula
def _backward(
    correct: Bools, values: Floats, ahead: Floats, repeats: float, found: Floats, mastered: Floats
) -> None:
    """Smooth from the run's end to its start, and add its expected counts to `found`."""
    learn, forget, last = values[LEARN], values[FORGET], len(correct) - 1
    total = ahead[last, 0] + ahead[last, 1]
    no, yes = ahead[last, 0] / total, ahead[last, 1] / total
    for turn in range(last, -1, -1):
        if turn < last:
            stay, rise = ahead[turn, 0] * (1 - learn), ahead[turn, 0] * learn
            fall, keep = ahead[turn, 1] * forget, ahead[turn, 1] * (1 - forget)
            to_no, to_yes = 1 / (stay + fall + TINY), 1 / (rise + keep + TINY)
            stay, fall = no * (stay * to_no), no * (fall * to_no)
            rise, keep = yes * (rise * to_yes), yes * (keep * to_yes)
            found[0, LEARN] += repeats * rise
            found[1, LEARN] += repeats * stay
            found[0, FORGET] += repeats * fall
            found[1, FORGET] += repeats * keep
            no, yes = stay + rise, fall + keep
        right = int(correct[turn])
        found[1 - right, GUESS] += repeats * no
        found[right, SLIP] += repeats * yes
        mastered[turn] = yes
    found[0, PRIOR] += repeats * yes
    found[1, PRIOR] += repeats * no
