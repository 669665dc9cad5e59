"""Expectation maximisation for many fits of BKT at once: one row of five parameters for each."""

from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, Ints
from learnstream.training.skills.bkt_expectation import (
    FORGET,
    GUESS,
    LEARN,
    SLIP,
    TINY,
    Runs,
    expect,
)
from learnstream.training.skills.bkt_wrong_runs import hold_to_rule, pull_back

_TOLERANCE = 1e-3
_FIRST_LEAP = 4.0
_LEFT_OF_THE_WAY = 1 / 8


class Rules(NamedTuple):
    """Bounds, and shrinkage toward `centre` with the weight of `strength` observations."""

    lowest: Floats
    highest: Floats
    centre: Floats
    strength: float
    ordered: bool
    """Keep guess + slip and learn + forget at most 1, so that a right answer never does harm."""
    doubting: bool = False
    """Keep the rule of `bkt_wrong_runs`, so that wrong answers never add up to mastery."""

    def allowed(self, parameters: Floats) -> Floats:
        """Nearby parameters that keep the rules."""
        parameters = self._bounded(parameters)
        if self.doubting:
            pull_back(parameters, self.lowest)
        return parameters

    def maximise(self, happened: Floats, did_not: Floats, parameters: Floats) -> Floats:
        """The parameters that the counts favour. One that no count bears on stays as it is."""
        chances = happened + did_not + self.strength
        happened = happened + self.strength * self.centre
        fitted = self._bounded(np.where(chances > 0, happened / (chances + TINY), parameters))
        if self.doubting:
            hold_to_rule(fitted, happened, chances, np.ascontiguousarray(parameters), self.lowest)
        return fitted

    def _bounded(self, parameters: Floats) -> Floats:
        parameters = np.clip(parameters, self.lowest, self.highest)
        if self.ordered:
            for both in ([GUESS, SLIP], [LEARN, FORGET]):
                excess = np.maximum(parameters[:, both].sum(axis=1, keepdims=True) - 1, 0)
                room = parameters[:, both] - self.lowest[both]
                parameters[:, both] -= excess * room / (room.sum(axis=1, keepdims=True) + TINY)
        return np.maximum(parameters, self.lowest)


def em_step(runs: Runs, spans: Ints, parameters: Floats, rules: Rules) -> tuple[Floats, Floats]:
    """The next parameters, and the score of those given: log-likelihood with shrinkage's prior."""
    likelihood, happened, did_not, _ = expect(runs, spans, parameters)
    prior = rules.centre * np.log(parameters + TINY)
    prior += (1 - rules.centre) * np.log(1 - parameters + TINY)
    score = likelihood + rules.strength * prior.sum(axis=1)
    return rules.maximise(happened, did_not, parameters), score


def climb(
    runs: Runs, spans: Ints, starts: Floats, rules: Rules, rounds: int
) -> tuple[Floats, Floats]:
    """EM until each fit stops gaining; the parameters and their scores.

    Each round takes two steps, then leaps along them if that gains more (SQUAREM, of Varadhan
    and Roland, 2008): plain EM crawls for hundreds of steps on a flat likelihood.
    """
    parameters = rules.allowed(starts)
    following, scores = em_step(runs, spans, parameters, rules)
    reach, going = np.full(len(spans), _FIRST_LEAP), np.arange(len(spans))
    for _ in range(rounds):
        own, first = spans[going], following[going]
        second, first_scores = em_step(runs, own, first, rules)
        leap = rules.allowed(_leap(parameters[going], first, second, reach[going]))
        landed, _ = em_step(runs, own, leap, rules)
        after, new_scores = em_step(runs, own, landed, rules)

        fell = new_scores < first_scores
        landed[fell] = second[fell]
        after[fell], new_scores[fell] = em_step(runs, own[fell], second[fell], rules)
        reach[going] = np.where(fell, np.maximum(reach[going] / 4, 1), reach[going] * 2)
        gains = new_scores - scores[going]
        parameters[going], following[going], scores[going] = landed, after, new_scores
        going = going[gains >= _TOLERANCE]
        if not len(going):
            break
    return parameters, scores


def _leap(start: Floats, first: Floats, second: Floats, reach: Floats) -> Floats:
    move, bend = first - start, second - 2 * first + start
    length = np.sqrt((move**2).sum(axis=1) / ((bend**2).sum(axis=1) + TINY)).clip(1, reach)[:, None]
    leap: Floats = start + 2 * length * move + length**2 * bend
    # EM can never leave 0 or 1, so a leap goes only most of the way there.
    return leap.clip(second * _LEFT_OF_THE_WAY, 1 - (1 - second) * _LEFT_OF_THE_WAY)
