"""Placement: which skills a student very likely knew already, and which to ask to find out.

A student is taken to know the first so many skills of some order that respects the prerequisites.
Bayes' rule weighs every cut of a fixed sample of such orders by the student's first answers on each
skill. So it is a function of the answers and the curriculum alone, and nothing is stored.
"""

from collections.abc import Mapping
from functools import lru_cache
from math import inf
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from learnstream.models.arrays import Floats
from learnstream.schemas.settings import HISTORY_LENGTH
from learnstream.tutoring import life
from learnstream.tutoring.curriculum import Curriculum

_PLACED_FROM, _ASKED_FROM = 0.85, 0.25
"""A skill is placed at this chance of having been known, and worth a question from that one."""
_BUILT_ON_FROM = 0.95
"""Under this chance, a placed skill is asked again before practice begins just above it."""
_RIGHT_IF_KNOWN, _RIGHT_IF_NOT, _LEARN = 0.92, 0.35, 0.1
_ABOVE_A_GUESS = 0.1
_EXCEPTIONS = 0.02
"""The chance that a skill goes against its student's place in the order."""
_BEGINNERS = 0.5
"""The prior chance of knowing nothing. So high, it makes the first probes easy ones."""
_FEWEST_KNOWN, _FEWEST_SHARE = 6, 1 / 8
"""One who knows less than both is a beginner too: luck can fake so little, and it saves little."""
_ANSWERS_WEIGHED = 6
_MOST_PROBES = 3
"""Of one skill. After those it is practised when its turn comes."""
_WRONG_IN_A_ROW = 4
"""Each run of so many wrong answers has the placed skills just beneath asked again."""
_CUTS = 25_000
"""Orders times skills, which sets the cost."""
_FEWEST_ORDERS = 16


class Answers(life.Life, Protocol):
    """A student's record on one skill."""

    attempts: int
    practised_at: float | None


class Placement(NamedTuple):
    """The skills that count as known, least sure first, and those to ask about, best first."""

    placed: list[str]
    probes: list[str]


NOTHING_PLACED = Placement([], [])


def place(curriculum: Curriculum, skills: Mapping[str, Answers]) -> Placement:
    """A mastered skill is not among the placed, nor is one whose own answers speak against it."""
    orders = _orders_of(curriculum)
    evidence = {
        name: _evidence(skill, orders.right_if_not.get(name, _RIGHT_IF_NOT))
        for name, skill in skills.items()
        if name in orders.rows
    }
    chances = orders.chances_of_knowing(evidence)
    # A likely skill must also have been shown, by itself or by one that builds on it.
    shown = set(curriculum.with_prerequisites(name for name in evidence if evidence[name] > 1))

    def may_ask(name: str) -> bool:
        return name not in skills or skills[name].attempts < _MOST_PROBES

    placed, probes = [], []
    for name in sorted(chances, key=lambda name: abs(chances[name] - 0.5)):
        skill = skills.get(name)
        if chances[name] < _ASKED_FROM or (skill and (life.is_met(skill) or skill.reason)):
            continue
        if chances[name] >= _PLACED_FROM and name in shown and not (skill and _is_failing(skill)):
            placed.append(name)
        elif may_ask(name):
            probes.append(name)
    doubted = _doubted(curriculum, skills)
    met = {*placed, *(name for name in skills if life.is_met(skills[name]))}
    for name in curriculum.requires.keys() - met - set(probes):
        if met.issuperset(needs := curriculum.requires[name]):
            doubted.update(one for one in needs if chances[one] < _BUILT_ON_FROM and may_ask(one))
    return Placement(placed, [name for name in placed if name in doubted] + probes)


def _doubted(curriculum: Curriculum, skills: Mapping[str, Answers]) -> set[str]:
    """What is required by a skill that keeps going wrong, and has not been asked since."""
    doubted = set()
    for name, above in skills.items():
        marked = above.history | 1 << min(above.attempts, HISTORY_LENGTH)
        wrong_in_a_row = (marked & -marked).bit_length() - 1
        if wrong_in_a_row and wrong_in_a_row % _WRONG_IN_A_ROW == 0:
            for needed in curriculum.requires.get(name, ()):
                skill = skills.get(needed)
                if not skill or (
                    skill.attempts < _ANSWERS_WEIGHED
                    and (skill.practised_at or 0) < (above.practised_at or 0)
                ):
                    doubted.add(needed)
    return doubted


def _is_failing(skill: Answers) -> bool:
    """Whether the latest answer is wrong, or two of the last five."""
    wrong = ~skill.history & ((1 << min(skill.attempts, 5)) - 1)
    return bool(wrong & 1) or wrong.bit_count() > 1


def _evidence(skill: Answers, right_if_not: float) -> float:
    kept = min(skill.attempts, HISTORY_LENGTH)
    weighed = min(kept, _ANSWERS_WEIGHED)
    return _likelihood_ratio(skill.history >> (kept - weighed), weighed, right_if_not)


@lru_cache(maxsize=1024)
def _likelihood_ratio(answers: int, count: int, right_if_not: float) -> float:
    """How much likelier these answers are if the skill was known than if it had to be learnt."""
    if_known = if_not = 1.0
    for age in range(count):
        is_right = answers >> age & 1
        if_not = (1 - _LEARN) * if_not + _LEARN * if_known
        if_not *= right_if_not if is_right else 1 - right_if_not
        if_known *= _RIGHT_IF_KNOWN if is_right else 1 - _RIGHT_IF_KNOWN
    return if_known / if_not


class _Orders:
    """Orders in which a course might have been learnt: from that of its table, to any at all."""

    def __init__(self, curriculum: Curriculum) -> None:
        self.rows = {name: n for n, name in enumerate(curriculum.bank | curriculum.chain_after)}
        self.right_if_not = {
            skill: fmean(
                max(_RIGHT_IF_NOT, 1 / (curriculum.choices.get(item) or inf) + _ABOVE_A_GUESS)
                for items in groups.values()
                for item in items
            )
            for skill, groups in curriculum.bank.items()
        }
        size = len(self.rows)
        count = max(_CUTS // max(size, 20), _FEWEST_ORDERS)
        # The legacy generator's stream is the same in every release of NumPy.
        times = np.random.RandomState(0).exponential(size=(size, count))
        delays, by_table = times.copy(), np.arange(count) % 2 * np.linspace(0, 0.5, count)
        times += np.arange(size)[:, None] * by_table
        for name in curriculum.order:
            row = self.rows[name]
            for needed in curriculum.requires.get(name, ()):
                times[row] = np.maximum(times[row], times[self.rows[needed]] + delays[row])
        self._orders = times.argsort(axis=0, kind="stable")
        self._prior = np.full((size + 1, 1), (1 - _BEGINNERS) / max(size, 1))
        self._prior[0] = _BEGINNERS
        self._fewest = min(_FEWEST_KNOWN, round(_FEWEST_SHARE * size))

    def chances_of_knowing(self, evidence: dict[str, float]) -> dict[str, float]:
        """Each skill's posterior chance, given the likelihood ratios of those with answers."""
        ratios = np.ones(len(self.rows))
        ratios[[self.rows[name] for name in evidence]] = list(evidence.values())
        inside = (1 - _EXCEPTIONS) * ratios + _EXCEPTIONS
        outside = _EXCEPTIONS * ratios + 1 - _EXCEPTIONS
        cuts = np.zeros((len(ratios) + 1, self._orders.shape[1]))
        np.log(inside / outside)[self._orders].cumsum(axis=0, out=cuts[1:])
        weights = np.exp(cuts - cuts.max()) * self._prior
        weights /= weights.sum()
        weights[: self._fewest] = 0
        beyond = weights[:0:-1].cumsum(axis=0)[::-1]
        within = np.bincount(self._orders.ravel(), beyond.ravel(), len(ratios))
        chances: Floats = ratios * (
            within * (1 - _EXCEPTIONS) / inside + (1 - within) * _EXCEPTIONS / outside
        )
        return dict(zip(self.rows, chances.round(6).tolist(), strict=True))


_orders_of = lru_cache(maxsize=8)(_Orders)
