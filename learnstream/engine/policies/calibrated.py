"""The default policy, which stops every student and says why."""

import numpy as np

from learnstream.engine.arrays import Bools
from learnstream.engine.outlook import Outlook
from learnstream.engine.policies.policy import Policy, Stop
from learnstream.engine.policies.similarity import PredictiveSimilarity
from learnstream.engine.practice import Practice
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import HISTORY_LENGTH

_FIRST_MATCH: tuple[Reason | None, ...] = ("mastered", "wheel_spinning", "plateau", "limit", None)
_RANK = {reason: rank for rank, reason in enumerate(_FIRST_MATCH)}


class Calibrated(Policy):
    """Stop for the first of four reasons that holds, and keep the stop through one odd answer."""

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        attempts = outlook.practice.attempts
        mastered, spinning = self._mastered(outlook), self._spinning(outlook.practice)
        plateau = (attempts >= self.settings.plateau_attempts) & ~mastered & ~spinning
        if plateau.any():
            plateau[plateau] = PredictiveSimilarity(self.settings).stops(outlook.take(plateau))
        at_limit = attempts >= self.settings.attempt_limit
        holds = np.array([mastered, spinning, plateau, at_limit, np.ones_like(at_limit)])
        return [_FIRST_MATCH[first] for first in holds.argmax(axis=0).tolist()]

    def settle(self, held: Stop, found: Reason | None, correct: bool) -> Stop:
        reason, contrary = held
        if _RANK[found] < _RANK[reason] or reason is None:
            return found, 0
        still_holds = found == reason
        if reason == "mastered":
            speaks_against = not correct
        elif reason == "wheel_spinning":
            speaks_against = correct
        else:
            speaks_against = not still_holds
        contrary = contrary + 1 if speaks_against else 0
        if contrary >= self.settings.withdraw_after and not still_holds:
            return found, 0
        return reason, contrary

    def _mastered(self, outlook: Outlook) -> Bools:
        practice, settings = outlook.practice, self.settings
        return self._telling_streak(outlook) | (
            (practice.attempts >= settings.mastered_attempts)
            & practice.ends_in_streak(1)
            & (outlook.forecast >= settings.mastered_forecast)
        )

    def _telling_streak(self, outlook: Outlook) -> Bools:
        """In long practice a streak also comes by luck, which a trained forecast can tell."""
        practice, settings = outlook.practice, self.settings
        streak = practice.ends_in_streak(settings.mastered_streak)
        if outlook.calibration is None:
            return streak
        longer = min(2 * settings.mastered_streak, HISTORY_LENGTH)
        flawless = practice.rights_in_last(longer) == np.minimum(practice.attempts, longer)
        telling: Bools = flawless | (outlook.forecast >= settings.mastered_streak_forecast)
        return streak & telling

    def _spinning(self, practice: Practice) -> Bools:
        window = self.settings.spinning_window
        return (
            (practice.attempts >= window)
            & (practice.rights_in_last(window) <= self.settings.spinning_rights)
            & ~practice.has_streak(self.settings.streak, within=window)
        )
