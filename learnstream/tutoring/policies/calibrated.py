"""The default policy, which stops every student and says why."""

from learnstream.models.arrays import ints
from learnstream.models.forecast import FORECAST_HORIZON
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import HISTORY_LENGTH, CalibratedSettings
from learnstream.tutoring.outlook import Outlook
from learnstream.tutoring.policies.policy import Grounds, Policy, Stop
from learnstream.tutoring.policies.similarity import PredictiveSimilarity

_FIRST_MATCH: tuple[Reason | None, ...] = ("mastered", "wheel_spinning", "plateau", "limit", None)
_RANK = {reason: rank for rank, reason in enumerate(_FIRST_MATCH)}
_LONG_RECORD = 20
_ABOVE_A_GUESS = 0.15


class Calibrated(Policy):
    """Stop for the first of four reasons that holds, and keep the stop through one odd answer."""

    own_settings = CalibratedSettings

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        settings = self.settings
        found: list[Reason | None] = []
        open_rows = []
        for row, (count, answers, forecast) in enumerate(outlook.records()):
            trusted = forecast if outlook.is_calibrated else None
            if self._knows(count, answers, forecast, trusted) and outlook.has_solved(
                row, settings.mastered_items
            ):
                found.append("mastered")
            elif count >= settings.spinning_window and self._spins(
                answers, trusted, outlook.guess(row)
            ):
                found.append("wheel_spinning")
            else:
                found.append("limit" if count >= settings.attempt_limit else None)
                if count >= settings.plateau_attempts and not outlook.has_moved(
                    row, settings.epsilon
                ):
                    open_rows.append(row)
        if open_rows:
            steady = PredictiveSimilarity(settings).stops(outlook.take(ints(open_rows)))
            for row in ints(open_rows)[steady].tolist():
                found[row] = "plateau"
        return found

    def settle(self, held: Stop, found: Reason | None, correct: bool) -> Stop:
        reason, contrary = held
        if reason is None or _RANK[found] < _RANK[reason]:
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

    def explain(self, stop: Grounds) -> str:
        settings, forecast = self.settings, stop.forecast
        if stop.reason == "wheel_spinning":
            return (
                f"At most {settings.spinning_rights} of the last {settings.spinning_window} "
                "answers were right, and more of the same is unlikely to help."
            )
        if stop.reason == "plateau":
            return PredictiveSimilarity(settings).explain(stop)
        if stop.reason == "limit":
            return f"Practice reached the limit of {settings.attempt_limit} answers."
        if forecast is None:
            return "The answers showed mastery."
        if forecast >= settings.mastered_forecast:
            return f"About {forecast:.0%} of the next answers should be right."
        if stop.attempts >= settings.attempt_limit:
            return f"After {stop.attempts} answers, most of the latest ones were right."
        return f"The last {settings.mastered_streak} answers were right."

    def _knows(self, count: int, answers: int, forecast: float, trusted: float | None) -> bool:
        settings = self.settings
        if count >= settings.attempt_limit and self._does_well(count, answers, forecast):
            return True
        if not answers & 1:
            return False
        if count >= settings.mastered_attempts and forecast >= settings.mastered_forecast:
            return 2 * _rights(answers, FORECAST_HORIZON) > min(count, FORECAST_HORIZON)
        streak = settings.mastered_streak
        if _rights(answers, streak) < streak:
            return False
        # In long practice a streak also comes by luck, which a calibrated forecast can tell.
        longer = min(2 * streak, HISTORY_LENGTH)
        is_flawless = _rights(answers, longer) == min(count, longer)
        return trusted is None or is_flawless or trusted >= settings.mastered_streak_forecast

    def _does_well(self, count: int, answers: int, forecast: float) -> bool:
        """At the limit there are no more answers to wait for, so the bar is a little lower."""
        asked = min(count, _LONG_RECORD)
        share, settings = _rights(answers, asked) / asked, self.settings
        is_forecast = forecast >= settings.mastered_streak_forecast and share > 1 / 2
        return share >= settings.mastered_forecast or is_forecast

    def _spins(self, answers: int, trusted: float | None, guess: float) -> bool:
        settings = self.settings
        runs = answers & (1 << settings.spinning_window) - 1
        if runs.bit_count() > settings.spinning_rights:
            return False
        is_good = trusted is not None and trusted >= max(
            settings.spinning_forecast, guess + _ABOVE_A_GUESS
        )
        if runs and is_good:
            return False
        for _ in range(settings.streak - 1):
            runs &= runs >> 1
        return not runs


def _rights(answers: int, latest: int) -> int:
    return (answers & (1 << latest) - 1).bit_count()
