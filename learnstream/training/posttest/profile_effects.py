"""How far each profile column can move a forecast, with all else about a student unchanged."""

from collections.abc import Sequence

import numpy as np

from learnstream.models.arrays import Floats, ints
from learnstream.models.posttest.model import PostTestModel
from learnstream.models.posttest.profile import folded
from learnstream.training.posttest.vocabulary import FEWEST_STUDENTS, Play

_STUDENTS_TRIED = 100


def profile_effects(model: PostTestModel, plays: Sequence[Play]) -> dict[str, tuple[float, float]]:
    """By column, largest first: the marks between its two furthest values, before and after play.

    Each is a mean over training students, who are given one value and then the other.
    """
    if not model.profile.columns:
        return {}
    tried = plays[:: max(len(plays) // _STUDENTS_TRIED, 1)]
    unplayed = np.tile(model.start(), (len(tried), 1))
    for play, profile in zip(tried, model.profiles(unplayed), strict=True):
        for _, values in play.profiles:
            model.profile.update(profile, values)
    played = unplayed.copy()
    for play, row in zip(tried, played, strict=True):
        students = ints([0] * len(play.moves))
        model.advance(row[None], students, play.moves, np.array(play.gaps), play.mastery)

    effects = {
        name: (_range(model, unplayed, name, values), _range(model, played, name, values))
        for name, values in _values_to_try(model, plays).items()
    }
    return dict(sorted(effects.items(), key=lambda effect: -max(effect[1])))


def _values_to_try(model: PostTestModel, plays: Sequence[Play]) -> dict[str, list[float | str]]:
    """Each text that the model knows, and a low and a high number that several students reach."""
    numbers: dict[str, list[float]] = {name: [] for name in model.profile.by_name}
    for play in plays:
        latest = dict(pair for _, values in play.profiles for pair in folded(values))
        for name, value in latest.items():
            if name in numbers and not isinstance(value, str):
                numbers[name].append(value)
    tried: dict[str, list[float | str]] = {}
    for name, columns in model.profile.by_name.items():
        texts, ranked = [text for _, text in columns if text is not None], sorted(numbers[name])
        # The empty text stands for all the texts that too few students gave.
        tried[name] = [*texts, ""] if len(texts) == 1 else [*texts]
        if len(ranked) >= FEWEST_STUDENTS:
            low, high = ranked[FEWEST_STUDENTS - 1], ranked[-FEWEST_STUDENTS]
            tried[name] += [low, high] if low < high else [ranked[0], ranked[-1]]
    return tried


def _range(model: PostTestModel, rows: Floats, name: str, values: list[float | str]) -> float:
    scores, rows = [], rows.copy()
    for value in values:
        for profile in model.profiles(rows):
            model.profile.update(profile, {name: value})
        scores.append(model.numbers(rows)[:, 0])
    return float(np.ptp(scores, axis=0).mean())
