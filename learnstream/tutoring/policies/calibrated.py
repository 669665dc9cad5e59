"""The default policy, which stops every student and says why. docs/stopping.md has its table."""

from typing import NamedTuple

import msgspec

from learnstream.models.arrays import ints
from learnstream.models.forecast import FORECAST_HORIZON
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import HISTORY_LENGTH, CalibratedSettings
from learnstream.tutoring.outlook import Outlook
from learnstream.tutoring.policies.policy import Grounds, Policy, Stop
from learnstream.tutoring.policies.similarity import PredictiveSimilarity
from learnstream.tutoring.recent import Recent

_FIRST_MATCH: tuple[Reason | None, ...] = ("mastered", "wheel_spinning", "plateau", "limit", None)
_RANK = {reason: rank for rank, reason in enumerate(_FIRST_MATCH)}
_WAIT_FOR_A_WRONG_ANSWER = ("wheel_spinning", "plateau")
"""A right answer may be the first of a student who has just understood."""
_JUDGED_AT_THE_LIMIT = 20
_ABOVE_A_GUESS = 0.15


class _Proof(NamedTuple):
    """What shows mastery in a run of some length."""

    sure: float
    """From this forecast, no streak is needed."""
    streak: int
    """Needed from `mastered_forecast`."""
    near: float
    near_streak: int
    """Needed where a calibrated forecast is at most `near` below that."""


# The longer the run, the more chances a guesser has had of a streak. But a slow learner levels off
# under the bar, and would stay while other skills wait.
_SHORT_RUN, _LONG_RUN = 8, 12
_SHORT, _MIDDLE, _LONG = _Proof(0.9, 4, 0.03, 5), _Proof(0.95, 6, 0, 6), _Proof(0.95, 5, 0.07, 6)


class _Pair(msgspec.Struct, gc=False):
    """One student on one skill: a row of an outlook."""

    outlook: Outlook
    row: int
    recent: Recent
    forecast: float


class Calibrated(Policy):
    """Stop for the first of four reasons that holds, and keep the stop through one odd answer."""

    own_settings, keeps_stops = CalibratedSettings, True

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        found: list[Reason | None] = []
        level = []
        for row, (recent, forecast) in enumerate(outlook.records()):
            pair = _Pair(outlook, row, recent, forecast)
            if self._is_mastered(pair):
                found.append("mastered")
            elif self._is_wheel_spinning(pair):
                found.append("wheel_spinning")
            else:
                found.append("limit" if self._is_at_limit(pair) else None)
                if self._has_levelled_off(pair):
                    level.append(row)
        # A plateau outranks the limit. It needs the model, so those rows are judged together.
        for row in self._plateaus(outlook, level) if level else ():
            found[row] = "plateau"
        return found

    # The four reasons

    def _is_mastered(self, pair: _Pair) -> bool:
        knows = (pair.recent.ends_right() and self._shows_mastery(pair)) or (
            self._is_at_limit(pair) and self._is_doing_well(pair)
        )
        return knows and pair.outlook.has_solved(pair.row, self.settings.mastered_items)

    def _is_wheel_spinning(self, pair: _Pair) -> bool:
        settings = self.settings
        if pair.recent.attempts < settings.spinning_window:
            return False
        recent = pair.recent.last(settings.spinning_window)
        return (
            recent.rights() <= settings.spinning_rights
            and not recent.has_streak(settings.streak)
            and not (recent.rights() and self._has_a_fair_forecast(pair))
        )

    def _has_levelled_off(self, pair: _Pair) -> bool:
        """The part of `plateau` that looks back. A student who is doing well goes on to mastery."""
        settings = self.settings
        return (
            pair.recent.attempts >= settings.plateau_attempts
            and not pair.outlook.has_moved(pair.row, settings.epsilon)
            and not pair.recent.is_going_well(pair.forecast)
        )

    def _plateaus(self, outlook: Outlook, level: list[int]) -> list[int]:
        """Those of the rows that have levelled off for which `similarity` holds too."""
        steady = PredictiveSimilarity(self.settings).stops(outlook.take(ints(level)))
        return [row for row, is_steady in zip(level, steady, strict=True) if is_steady]

    def _is_at_limit(self, pair: _Pair) -> bool:
        return pair.recent.attempts >= self.settings.attempt_limit

    # Their finer points

    def _shows_mastery(self, pair: _Pair) -> bool:
        """A high forecast that the last answers bear out, or else a streak."""
        settings, recent = self.settings, pair.recent
        attempts, gap = recent.attempts, settings.mastered_forecast - pair.forecast
        proof = _SHORT if attempts <= _SHORT_RUN else _MIDDLE if attempts < _LONG_RUN else _LONG
        if attempts >= settings.mastered_attempts:
            if gap <= 0:
                return recent.ends_in_streak(min(proof.streak, settings.mastered_streak)) or (
                    pair.forecast >= proof.sure and recent.last(FORECAST_HORIZON).mostly_right()
                )
            is_near = gap <= proof.near and pair.outlook.is_calibrated
            if is_near and recent.ends_in_streak(proof.near_streak):
                return True
        return recent.ends_in_streak(settings.mastered_streak) and not self._may_be_luck(pair)

    def _may_be_luck(self, pair: _Pair) -> bool:
        """In long practice a streak also comes by luck, which a calibrated forecast can tell."""
        twice_as_long = min(2 * self.settings.mastered_streak, HISTORY_LENGTH)
        return (
            pair.outlook.is_calibrated
            and pair.forecast < self.settings.mastered_streak_forecast
            and not pair.recent.last(twice_as_long).all_right()
        )

    def _is_doing_well(self, pair: _Pair) -> bool:
        """At the limit there are no more answers to wait for, so the bar is a little lower."""
        settings, recent = self.settings, pair.recent.last(_JUDGED_AT_THE_LIMIT)
        return recent.rights() / recent.attempts >= settings.mastered_forecast or (
            recent.mostly_right() and pair.forecast >= settings.mastered_streak_forecast
        )

    def _has_a_fair_forecast(self, pair: _Pair) -> bool:
        return (
            pair.outlook.is_calibrated
            and pair.forecast >= self.settings.spinning_forecast
            and pair.forecast >= pair.outlook.guess(pair.row) + _ABOVE_A_GUESS
        )

    # Keeping a stop, and explaining it

    def settle(self, held: Stop, found: Reason | None, correct: bool) -> Stop:
        reason, contrary = held
        if reason is None and correct and found in _WAIT_FOR_A_WRONG_ANSWER:
            return None, 0
        if reason is None or _RANK[found] < _RANK[reason]:
            return found, 0
        still_holds = found == reason
        if reason == "mastered":
            # The lower bar at the limit is for a run's end, and reviews are not part of a run.
            speaks_against, still_holds = not correct, False
        elif reason == "wheel_spinning":
            speaks_against = correct
        else:
            speaks_against = not still_holds
        contrary = contrary + 1 if speaks_against else 0
        if contrary >= self.settings.withdraw_after and not still_holds:
            return None if found == reason else found, 0
        return reason, contrary

    def explain(self, stop: Grounds) -> str:
        settings, forecast = self.settings, stop.forecast
        if stop.reason == "wheel_spinning":
            return "More of the same is unlikely to help."
        if stop.reason == "plateau":
            return PredictiveSimilarity(settings).explain(stop)
        if stop.reason == "limit":
            return f"Practice reached the limit of {settings.attempt_limit} answers in one run."
        if forecast is None:
            return "The answers showed mastery."
        return f"About {forecast:.0%} of the next answers were then expected to be right."
