"""Every student's play, encoded, with the points in it at which forecasts are trained."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, Ints, ints
from learnstream.models.posttest.encoding import FIRST_TOKEN, Encoded, Encoder
from learnstream.models.posttest.profile import ProfileEncoder
from learnstream.schemas.errors import InputError
from learnstream.training.posttest.vocabulary import FEWEST_STUDENTS, Play

WITHOUT_PROFILE, WITH_PROFILE = 0, 1
"""The two versions in which every prefix is fitted."""

_STAGE_SHARES = (0, 1 / 256, 1 / 64, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1)
_LONG_PLAY = 0.75
_STUDENTS_AT_ONCE = 256


class Prefixes(NamedTuple):
    """Each student's play up to each stage. The last prefix is always the whole play."""

    events: Encoded
    """All moves, student after student."""
    starts: Ints
    stages: Floats
    lengths: Ints
    """Students by stages: the moves in each prefix."""
    profiles: Floats
    """Students by stages by columns: the profile as it then stood, with 0 for what is missing."""
    completeness: Floats


def make_prefixes(plays: Sequence[Play], encoder: Encoder, profile: ProfileEncoder) -> Prefixes:
    """Encode the plays as the engine would, and space the stages to suit their lengths."""
    groups = range(0, len(plays), _STUDENTS_AT_ONCE)
    parts = [_encode(plays[first : first + _STUDENTS_AT_ONCE], encoder) for first in groups]
    events = Encoded(*map(np.concatenate, zip(*parts, strict=True)))
    edges = np.cumsum([0, *(len(play.moves) for play in plays)])
    known = events.tokens.max(axis=1) >= FIRST_TOKEN
    if not known.any():
        raise InputError(
            f"no action, target, location or answer occurs for {FEWEST_STUDENTS} students, "
            "so the post-test model has nothing to learn from"
        )
    seen = [known[start:stop].cumsum() for start, stop in pairwise(edges)]
    usual, long = np.quantile([own[-1] for own in seen if own[-1]], [0.5, _LONG_PLAY])
    stages = np.unique(np.ceil(usual * np.array(_STAGE_SHARES)))
    # Many a student who has reached a stage is in fact near the end, so it is fitted further on.
    ends = stages[:-1] * long / usual
    lengths = np.array([[*own.searchsorted(ends, "right"), len(own)] for own in seen])

    profiles = np.full((*lengths.shape, len(profile.columns)), np.nan, np.float32)
    for play, own_lengths, own in zip(plays, lengths, profiles, strict=True):
        current = own[0].copy()
        for moves_before, values in play.profiles:
            profile.update(current, values)
            own[own_lengths >= moves_before] = current
    given = (~np.isnan(profiles)).sum(-1, np.float32, keepdims=True)
    completeness = np.minimum(given / profile.usually_known, 1)
    return Prefixes(
        events, ints(edges[:-1]), stages, lengths, np.nan_to_num(profiles), completeness
    )


def _encode(plays: Sequence[Play], encoder: Encoder) -> Encoded:
    return encoder.encode(
        [move for play in plays for move in play.moves],
        ints(student for student, play in enumerate(plays) for _ in play.moves),
        np.array([gap for play in plays for gap in play.gaps]),
        np.zeros((len(plays), 1)),
    )
