"""Carrying what items have learnt over to the skills that they are given later.

An answer's logit has a part from its item's ease, plus a *base*: the mean ease of its skills, or
the weight of `no_skill`. An item that changes skills keeps that sum. Its row's `listed` says which
skills it learnt under, so that a change counts once, whichever process teaches it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from learnstream.models.arrays import Floats
from learnstream.models.online import rows
from learnstream.models.online.features import LARGEST_SQUARE, NAMES
from learnstream.models.online.parameters import SharedParameters
from learnstream.models.vocabulary import item_key

_NO_SKILL, _EASE, _SQUARE = map(NAMES.index, ["no_skill", "item_ease", "ease_squared"])
_STEPS = 8
"""Of the search for an ease, whose part in a logit is nearly linear."""
_INFORMATION = 0.1
"""About what one answer tells of a skill's ease."""

Tags = Mapping[str, Sequence[str]]
"""Items' skills."""


def listing(skills: Sequence[str], was: float) -> float:
    """The `listed` of an item that has these skills."""
    return 1 + sum(map(item_key, skills)) if skills or was in (0, 1) else rows.BARE


def former_skills(shared: SharedParameters, tags: Tags) -> dict[str, list[str]]:
    """Of each item that has learnt under other skills than these, if the keys tell which."""
    by_key, former = {item_key(name): name for name in shared.skills.rows if name}, {}
    table, places = shared.items.table, [shared.items.rows[item] for item in tags]
    learnt = table[["answers", "listed"]][places].tolist()
    for (item, skills), (answers, was) in zip(tags.items(), learnt, strict=True):
        if not answers or was in (0, 1, listing(skills, was)):
            continue
        if was == rows.BARE:
            former[item] = list[str]()
            continue
        for kept in ([], [*skills], *([x for x in skills if x != one] for one in skills)):
            rest = int(was) - 1 - sum(map(item_key, kept))
            if rest in by_key or not rest:
                former[item] = [*kept, by_key[rest]] if rest else kept
    return former


def carry_over(shared: SharedParameters, former: Tags, tags: Tags) -> None:
    """Move these items from their `former` skills. A skill with no answers starts from theirs."""
    items, skills = shared.items, shared.skills

    def base(names: Sequence[str]) -> float:
        eases = [skills.table["ease"][skills.rows.get(name, 0)] for name in names]
        return fmean(eases or [shared.weights["mean"][0, _NO_SKILL]])

    bases, brought = {item: base(own) for item, own in former.items()}, defaultdict(list)
    for item in former:
        for name in tags[item]:
            brought[name].append((bases[item], items.table["answers"][items.rows[item]]))
    for name, own in brought.items():
        if not (skill := skills.table[skills.rows[name]])["answers"]:
            eases, answers = zip(*own, strict=True)
            skill["ease"], skill["answers"] = fmean(eases, answers), sum(answers)
            skill["variance"] = 1 / (1 / skill["variance"] + _INFORMATION * sum(answers))
    places = [items.rows[item] for item in bases]
    ease = items.table["ease"][places]
    wanted = _part(shared, ease) + [was - base(tags[item]) for item, was in bases.items()]
    slope = 1 + abs(shared.weights["mean"][0, _EASE])
    for _ in range(_STEPS):
        ease += (wanted - _part(shared, ease)) / slope
    items.table["ease"][places] = ease


def remix(shared: SharedParameters, skill: str, items: Sequence[str]) -> None:
    """Make the skill's typical item the mean of these, each as often as it was answered."""
    own = shared.items.table[[shared.items.rows.get(item, 0) for item in items]]
    parts = own["prior"] + _part(shared, own["ease"])
    row = shared.skills.rows[skill]
    shared.skills.table["item_ease"][row] = np.average(parts, weights=own["answers"] + 1)


def _part(shared: SharedParameters, ease: Floats) -> Floats:
    """What items of these eases add to a logit, with the features that are made of the ease."""
    weights, square = shared.weights["mean"][0], np.minimum(ease**2, LARGEST_SQUARE)
    part: Floats = ease + weights[_EASE] * ease + weights[_SQUARE] * square
    return part
