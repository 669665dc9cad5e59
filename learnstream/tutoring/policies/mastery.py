"""The mastery threshold."""

from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import MasterySettings
from learnstream.tutoring.outlook import Outlook
from learnstream.tutoring.policies.policy import Grounds, Policy, where


class Mastery(Policy):
    """Stop when P(mastered) passes a threshold (Rollinson and Brunskill, 2015)."""

    own_settings, needs_mastery, rests_on = MasterySettings, True, "p_mastery"

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        assert outlook.mastery is not None
        return where(outlook.mastery > self.settings.mastery_threshold, "mastered")

    def explain(self, stop: Grounds) -> str:
        return f"The chance of mastery passed {self.settings.mastery_threshold:.0%}."
