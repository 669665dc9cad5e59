"""The rule that needs no model."""

from learnstream.engine.outlook import Outlook
from learnstream.engine.policies.policy import Policy, where
from learnstream.schemas.outputs import Reason


class Streak(Policy):
    """Stop while the last few answers are all right."""

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        return where(outlook.practice.ends_in_streak(self.settings.streak), "mastered")
