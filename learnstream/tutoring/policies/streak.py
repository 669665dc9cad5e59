"""The rule that needs no model."""

from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import StreakSettings
from learnstream.tutoring.outlook import Outlook
from learnstream.tutoring.policies.policy import Grounds, Policy, where


class Streak(Policy):
    """Stop while the last few answers are all right."""

    own_settings = StreakSettings

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        return where(outlook.practice.ends_in_streak(self.settings.streak), "mastered")

    def explain(self, stop: Grounds) -> str:
        return f"The last {self.settings.streak} answers were right."
