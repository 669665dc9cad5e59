"""Predictive similarity."""

import numpy as np

from learnstream.engine.arrays import Bools, Floats
from learnstream.engine.outlook import Outlook
from learnstream.engine.policies.policy import Policy, where
from learnstream.schemas.outputs import Reason


class PredictiveSimilarity(Policy):
    """Stop when more answers are unlikely to move the prediction (Rollinson and Brunskill, 2015).

    The paper looks one question ahead. A longer look-ahead weighs every sequence of that many
    answers by its chance, and so sees a slow drift that no single answer shows.
    """

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        return where(self.stops(outlook), "plateau")

    def stops(self, outlook: Outlook) -> Bools:
        ahead, chance = outlook, np.ones_like(outlook.now)
        for _ in range(self.settings.lookahead):
            chance = np.concatenate([chance * ahead.now, chance * (1 - ahead.now)])
            ahead = ahead.branches()
        paths = (2**self.settings.lookahead, len(outlook.now))
        steady = abs(ahead.now.reshape(paths) - outlook.now) < self.settings.epsilon
        chance_of_steady: Floats = (chance.reshape(paths) * steady).sum(axis=0)
        return chance_of_steady > self.settings.delta
