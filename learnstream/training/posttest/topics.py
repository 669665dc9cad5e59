"""Fitting the topic path: which skills bear on each test item, and how much a record on them tells.

Links come from the course where it gives them, and are otherwise learnt. One set of weights serves
all links, so that a class of ordinary size can fit them.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from learnstream.models.arrays import Bools, Floats, Ints, logit, sigmoid
from learnstream.models.posttest.parts import Key, TopicPath
from learnstream.models.posttest.topics import (
    ALL_ANSWERS,
    ANSWERS,
    LEVEL,
    RECORD_WIDTH,
    RIGHTS,
    WRONGS,
    Topics,
    note_contact,
    topics_of,
)
from learnstream.training.posttest.linear import LinearFit
from learnstream.training.posttest.prefixes import WITH_PROFILE, Prefixes
from learnstream.training.posttest.targets import Targets
from learnstream.training.posttest.vocabulary import Play, common
from learnstream.training.regression import Term, one_hot, regress

MOST_TOPICS = 256

_EFFECT, _EFFECT_SPREAD = 0.4, 0.2
"""Of a skill that bears on an item: logits for each standard deviation of the record on it."""
_WEAKEST_LINK = 0.2
_PENALTY = 10.0
_OVERALL_PENALTY = 1.0
_FACTOR_PENALTY = 2.0
_ITEM_PENALTY = 0.5
# With these, a right answer never counts for less than a wrong one.
_SIGNS = np.where(np.arange(RECORD_WIDTH) == WRONGS, -1, 1)
_FLOORS = np.where(np.isin(np.arange(RECORD_WIDTH), [RIGHTS, WRONGS, LEVEL]), 0.0, -np.inf)


class _Seen(NamedTuple):
    """What is known of each student at one stage, and their marks."""

    overall: Floats
    linked: Floats
    """For each item, the records of the topics that bear on it."""
    logits: Floats
    """From the linear path."""
    shares: Floats

    def of(self, students: Bools) -> "_Seen":
        return _Seen(*(part[students] for part in self))


class _Weights(NamedTuple):
    """The weights of one stage. The last two stretch and shift the linear path about `level`."""

    overall: Floats
    linked: Floats
    factor: Floats
    shifts: Floats

    def rescaled(self, logits: Floats, level: Floats) -> Floats:
        return level + self.shifts + self.factor * (logits - level)

    def logits(self, seen: _Seen, level: Floats) -> Floats:
        from_records = seen.linked @ self.linked + (seen.overall @ self.overall)[:, None]
        logits: Floats = self.rescaled(seen.logits, level) + from_records
        return logits


def fit_topics(
    plays: Sequence[Play],
    prefixes: Prefixes,
    targets: Targets,
    linear: LinearFit,
    folds: Ints,
    item_skills: Mapping[str, Sequence[str]],
) -> tuple[TopicPath | None, LinearFit]:
    """The path, if any topic bears on any item, and the linear path refitted beside it."""
    topics, given = _candidates(plays, targets.marking.items, item_skills)
    if len(topics) < 2 or not targets.marking.items:
        return None, linear
    records = records_of(plays, prefixes, topics)
    evidence = _link_evidence(records[:, -1], linear.held_out[WITH_PROFILE, :, -1], targets, folds)
    learnable = np.array([topic[0] == "skill" for topic in topics])
    links = _links(evidence.sum(axis=0), given, learnable)
    used = np.flatnonzero(links.any(axis=1))
    if not len(used):
        return None, linear
    # Each student is seen through links that were learnt without them, as a new one will be.
    by_fold = [_links(evidence.sum(axis=0) - own, given, learnable) for own in evidence]

    stages, used = len(prefixes.stages), np.append(0, used)
    weights = np.zeros((2, stages, len(used), RECORD_WIDTH), np.float32)
    usual = np.zeros(weights.shape[:-1], np.float32)
    intercepts = linear.path.intercepts.reshape(2, stages, -1).copy()
    slopes, held_out = linear.path.slopes.reshape(2, stages, -1).copy(), linear.held_out.copy()
    for stage in range(1, stages):
        means = records[:, stage].mean(axis=0)
        centred = records[:, stage] - means
        linked = np.empty((*targets.shares.shape, RECORD_WIDTH), np.float32)
        for fold, own in enumerate(by_fold):
            linked[folds == fold] = own.T @ centred[folds == fold]
        for version in range(2):
            seen = _Seen(centred[:, 0], linked, linear.held_out[version, :, stage], targets.shares)
            level = seen.logits.mean(axis=0)
            found = _weigh(seen, level)
            weights[version, stage] = [found.overall, *[found.linked] * (len(used) - 1)]
            usual[version, stage] = np.vecdot(weights[version, stage], means[used])
            intercepts[version, stage] = found.rescaled(intercepts[version, stage], level)
            slopes[version, stage] *= found.factor
            # The interval rests on these, so no student's own marks may have a say in them.
            for fold in range(len(by_fold)):
                others = _weigh(seen.of(folds != fold), level)
                held_out[version, folds == fold, stage] = others.logits(
                    seen.of(folds == fold), level
                )
    links[0] = 1
    path = TopicPath(
        [topics[row] for row in used],
        links[used].astype(np.float32),
        np.concatenate(weights),
        np.concatenate(usual),
    )
    refitted = replace(
        linear.path, intercepts=np.concatenate(intercepts), slopes=np.concatenate(slopes)
    )
    return path, linear._replace(path=refitted, held_out=held_out)


def _candidates(
    plays: Sequence[Play], items: Sequence[str], item_skills: Mapping[str, Sequence[str]]
) -> tuple[list[Key], Floats]:
    """`ALL_ANSWERS` and the topics that enough students answered, with the links that are given.

    A test item is linked to the skill and the item of its own name, and to that item's skills.
    """
    students: Counter[Key] = Counter()
    skills_of: defaultdict[str | None, set[str]] = defaultdict(set)
    for play in plays:
        answers = [move for move in play.moves if move.type == "response"]
        students.update({topic for answer in answers for topic in topics_of(answer)})
        for answer in answers:
            skills_of[answer.item].update(answer.skills)
    named: list[set[Key]] = [
        {("item", item), *(("skill", name) for name in item_skills.get(item) or skills_of[item])}
        | {("skill", item)}
        for item in items
    ]
    wanted = set().union(*named)
    known = [one for one in common(students, len(students)) if one in wanted or one[0] == "skill"]
    topics = [ALL_ANSWERS, *sorted(known, key=lambda one: one not in wanted)][:MOST_TOPICS]
    return topics, np.array([[topic in own for own in named] for topic in topics], float)


def records_of(plays: Sequence[Play], prefixes: Prefixes, topics: list[Key]) -> Floats:
    """Each student's record on each topic at each stage: students by stages by topics."""
    numbered = Topics(topics)
    records = np.zeros((*prefixes.lengths.shape, len(topics), RECORD_WIDTH), np.float32)
    for play, lengths, own in zip(plays, prefixes.lengths, records, strict=True):
        contacts = numbered.contacts(play.moves)
        for stage, part in enumerate(np.split(contacts, contacts[:, 0].searchsorted(lengths[:-1]))):
            own[stage] = own[stage - 1]
            for contact in part:
                note_contact(own[stage].reshape(-1), contact, play.mastery)
    return records


def _link_evidence(records: Floats, logits: Floats, targets: Targets, folds: Ints) -> Floats:
    """For each fold, the slope and the curvature of the log-likelihood of each possible link.

    A link is judged on what the topic says beyond the student's answers overall.
    """
    rights, answers = np.expm1(records[..., RIGHTS]), np.expm1(records[..., ANSWERS])
    usual = (rights.sum(axis=0) + 1) / (answers.sum(axis=0) + 2)
    lead = logit((rights + 2 * usual) / (answers + 2))
    lead -= lead.mean(axis=0)
    overall = lead[:, :1]
    lead = lead - overall * (overall.T @ lead) / (overall.T @ overall + 1e-9)
    lead /= np.maximum(lead.std(axis=0), 0.1)
    marked, chances = ~np.isnan(targets.shares), sigmoid(logits)
    errors, spread = np.nan_to_num(targets.shares - chances), marked * chances * (1 - chances)
    return np.array(
        [
            [lead[own].T @ errors[own], lead[own].T ** 2 @ spread[own]]
            for own in (folds == fold for fold in range(folds.max() + 1))
        ]
    )


def _links(evidence: Floats, given: Floats, learnable: Floats) -> Floats:
    """Topics by items: the chance that each link is real, scaled to at most one for an item."""
    slope, curvature = evidence
    precision = _EFFECT_SPREAD**-2
    sureness = (slope + precision * _EFFECT) / np.sqrt(curvature + precision)
    # The log Bayes factor of an effect above zero, then the prior odds: under one link an item.
    odds = (sureness**2 - precision * _EFFECT**2 - np.log1p(curvature / precision)) / 2
    odds += log_ndtr(sureness) - np.log(2 * learnable.sum() + 8)
    learnt = sigmoid(odds) * learnable[:, None]
    links = np.maximum(given, np.where(learnt < _WEAKEST_LINK, 0, learnt))
    scaled: Floats = links / np.maximum(links.sum(axis=0), 1)
    return scaled


def _weigh(seen: _Seen, level: Floats) -> _Weights:
    students, items = np.nonzero(~np.isnan(seen.shares))
    terms = [
        Term(seen.overall[students] * _SIGNS, _OVERALL_PENALTY, floor=_FLOORS),
        Term(seen.linked[students, items] * _SIGNS, _PENALTY, floor=_FLOORS),
        Term((seen.logits - level)[students, items, None], _FACTOR_PENALTY, 1.0, 0.0),
        Term(one_hot(items, len(level)), _ITEM_PENALTY),
    ]
    overall, linked, *rest = regress(terms, seen.shares[students, items], offset=level[items])
    return _Weights(overall * _SIGNS, linked * _SIGNS, *rest)
