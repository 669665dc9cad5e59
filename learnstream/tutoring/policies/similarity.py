"""Predictive similarity."""

import numpy as np

from learnstream.models.arrays import Bools, Floats
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import SimilaritySettings
from learnstream.tutoring.outlook import Outlook
from learnstream.tutoring.policies.policy import Grounds, Policy, where

_PATHS_AT_ONCE = 8192


class PredictiveSimilarity(Policy):
    """Stop when more answers are unlikely to move the prediction (Rollinson and Brunskill, 2015).

    The paper looks one question ahead. A longer look-ahead weighs every sequence of that many
    answers by its chance, and so sees a slow drift that no single answer shows.
    """

    own_settings, declares_mastery, rests_on = SimilaritySettings, False, "p_correct"

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        return where(self.stops(outlook), "plateau")

    def explain(self, stop: Grounds) -> str:
        return "Further answers would hardly change what is expected. This is not mastery."

    def stops(self, outlook: Outlook) -> Bools:
        rows, at_once = np.arange(len(outlook.now)), _PATHS_AT_ONCE >> self.settings.lookahead
        if len(rows) <= at_once:
            return self._is_steady(outlook)
        parts = np.split(rows, range(at_once, len(rows), at_once))
        return np.concatenate([self._is_steady(outlook.take(part)) for part in parts])

    def _is_steady(self, outlook: Outlook) -> Bools:
        ahead, chance = outlook, np.ones_like(outlook.now)
        for _ in range(self.settings.lookahead):
            chance = np.concatenate([chance * ahead.now, chance * (1 - ahead.now)])
            ahead = ahead.branches()
        paths = (2**self.settings.lookahead, len(outlook.now))
        steady = abs(ahead.now.reshape(paths) - outlook.now) < self.settings.epsilon
        chance_of_steady: Floats = (chance.reshape(paths) * steady).sum(axis=0)
        return chance_of_steady > self.settings.delta
