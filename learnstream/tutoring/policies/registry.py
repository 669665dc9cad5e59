"""Every policy, under its `--policy` name."""

from learnstream.schemas.errors import InputError
from learnstream.schemas.settings import PolicySettings
from learnstream.tutoring.policies.calibrated import Calibrated
from learnstream.tutoring.policies.mastery import Mastery
from learnstream.tutoring.policies.policy import Policy
from learnstream.tutoring.policies.similarity import PredictiveSimilarity
from learnstream.tutoring.policies.streak import Streak

POLICIES: dict[str, type[Policy]] = {
    "calibrated": Calibrated,
    "mastery": Mastery,
    "similarity": PredictiveSimilarity,
    "streak": Streak,
}


def make_policy(settings: PolicySettings) -> Policy:
    """The policy that the settings name."""
    if settings.policy not in POLICIES:
        raise InputError(f"no policy {settings.policy!r}; choose from {', '.join(POLICIES)}")
    return POLICIES[settings.policy](settings)
