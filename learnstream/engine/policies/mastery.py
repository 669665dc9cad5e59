"""The mastery threshold."""

from learnstream.engine.outlook import Outlook
from learnstream.engine.policies.policy import Policy, where
from learnstream.schemas.outputs import Reason


class Mastery(Policy):
    """Stop when P(mastered) passes a threshold (Rollinson and Brunskill, 2015)."""

    needs_mastery = True

    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        assert outlook.mastery is not None
        return where(outlook.mastery > self.settings.mastery_threshold, "mastered")
