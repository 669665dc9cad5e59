"""Every policy, under its `--policy` name."""

from learnstream.engine.policies.calibrated import Calibrated
from learnstream.engine.policies.mastery import Mastery
from learnstream.engine.policies.policy import Policy
from learnstream.engine.policies.similarity import PredictiveSimilarity
from learnstream.engine.policies.streak import Streak
from learnstream.schemas.errors import InputError
from learnstream.schemas.settings import PolicySettings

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
