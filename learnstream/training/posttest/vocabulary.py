"""Choosing the tokens and columns that the model knows, and their scales.

Nothing that only a few students did or wrote gets in, so a bundle cannot give one of them away.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from learnstream.engine.timeline import Clock, advance
from learnstream.models.arrays import Floats
from learnstream.models.posttest.encoding import (
    IGNORED,
    NUMBER,
    TIME_COLUMNS,
    WIDEST,
    Encoder,
    Scale,
    numbers_of,
    tokens_of,
)
from learnstream.models.posttest.parts import Key
from learnstream.models.posttest.profile import Column, ProfileEncoder, folded, number_in
from learnstream.schemas.event_structs import ActionStruct, PlayStruct, ResponseStruct

FEWEST_STUDENTS = 5
MOST_TOKENS = 512
MOST_COLUMNS = 128

_SMALLEST_SPREAD = 1e-9
_SMALLEST_UNIT = 1e-30
_STRAY_SHARE = 0.01

Name = TypeVar("Name", bound=Hashable)
Values = dict[str, float | str]


class Play(NamedTuple):
    """One student's events as the model is given them."""

    moves: list[ActionStruct | ResponseStruct]
    gaps: list[float]
    profiles: list[tuple[int, Values]]
    """Each with the number of moves before it."""
    mastery: Floats
    """For each skill of each answer."""


def read_play(events: Iterable[PlayStruct], mastery: Floats) -> Play:
    """One student's events as a `Play`. Every event moves the clock, as in the engine."""
    play, clock = Play([], [], [], mastery), Clock()
    for event in events:
        clock, gap, _ = advance(clock, event.timestamp)
        if event.type == "profile":
            play.profiles.append((len(play.moves), event.values))
        elif event.type != "resume":
            play.moves.append(event)
            play.gaps.append(gap)
    return play


def fit_encoder(plays: Sequence[Play]) -> Encoder:
    """The commonest tokens and columns. Time is among them if the plays have timestamps."""
    token_students, column_students = Counter[Key](), Counter[Key]()
    numbers: dict[Key, list[float]] = defaultdict(list)
    for play in plays:
        token_students.update({token for move in play.moves for token in tokens_of(move)})
        own = [pair for move in play.moves for pair in numbers_of(move)]
        column_students.update({key for key, _ in own})
        for key, number in own:
            numbers[key].append(number)
    named = Counter({key: count for key, count in token_students.items() if key[1] is not None})
    samples = {key: np.array(numbers[key]) for key in common(column_students, MOST_COLUMNS)}

    usual_gap = None
    timed = [gaps for play in plays if np.nansum(gaps := np.array(play.gaps)) > 0]
    if len(timed) >= FEWEST_STUDENTS:
        gaps = np.concatenate(timed)
        gaps = gaps[~np.isnan(gaps)]
        usual_gap = float(gaps.clip(*_usual_range(gaps)).mean())
        elapsed = np.concatenate([np.nan_to_num(own, nan=usual_gap).cumsum() for own in timed])
        samples = dict(zip(TIME_COLUMNS, (gaps, elapsed), strict=True)) | samples

    # A column for a text or a skill is only ever given a 1; the zeros are implied.
    columns = [own if key[0] == NUMBER else np.array([0.0, 1.0]) for key, own in samples.items()]
    floor, ceiling = np.array([_usual_range(own) for own in columns]).reshape(-1, 2).T
    span = np.where(ceiling > floor, ceiling - floor, 1)
    tokens = common(named, MOST_TOKENS)
    return Encoder(tokens, list(samples), _fit_scale(columns), floor, span, usual_gap)


def fit_profile_encoder(plays: Sequence[Play]) -> ProfileEncoder:
    """A column for each common number, and for each common answer in text."""
    profiles = [
        dict(pair for _, values in play.profiles for pair in folded(values))
        for play in plays
        if play.profiles
    ]
    students = Counter[Column](
        (name, value if isinstance(value, str) else None)
        for profile in profiles
        for name, value in profile.items()
    )
    columns = common(students, MOST_COLUMNS)
    samples = []
    for name, text in columns:
        numbers = np.array([number_in(text, own[name]) for own in profiles if name in own])
        samples.append(numbers[~np.isnan(numbers)])
    usually_known = max(sum(map(len, samples)) / max(len(profiles), 1), 1.0)
    return ProfileEncoder(columns, _fit_scale(samples), usually_known)


def common(students: Counter[Name], most: int) -> list[Name]:
    """The names that most students have, of those that enough students have."""
    names = [name for name, count in students.items() if count >= FEWEST_STUDENTS]
    return sorted(names, key=lambda name: (-students[name], repr(name)))[:most]


def _fit_scale(samples: Sequence[Floats]) -> Scale:
    unit, centre, spread = np.array([_moments(numbers) for numbers in samples]).reshape(-1, 3).T
    return Scale(unit, centre, np.where(spread > _SMALLEST_SPREAD, spread, IGNORED))


def _moments(numbers: Floats) -> tuple[float, float, float]:
    """A scale's unit, centre and spread. Being averages, none is one student's own value."""
    sizes = np.maximum(np.abs(numbers[numbers != 0]), _SMALLEST_UNIT)
    unit = float(np.exp(np.log(sizes).mean())) if len(sizes) else 1.0
    compressed = np.arcsinh(numbers / unit)
    return unit, float(compressed.mean()), max(float(compressed.std()), _SMALLEST_SPREAD)


def _usual_range(numbers: Floats) -> tuple[float, float]:
    unit, centre, spread = _moments(numbers)
    floor, ceiling = unit * np.sinh(centre + spread * np.array([-WIDEST, WIDEST]))
    has_sign = (numbers < 0).mean() > _STRAY_SHARE
    return floor if has_sign else max(floor, 0.0), ceiling
