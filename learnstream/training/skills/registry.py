"""How each model of `models.skills.registry` is fitted."""

from collections.abc import Callable
from pkgutil import resolve_name

from learnstream.models.skills.model import SkillModel
from learnstream.training.skills.task import Task

# Named rather than imported, so that torch is loaded only for a model that needs it.
FITTERS = {
    "bkt": "learnstream.training.skills.bkt:fit_bkt",
    "pfm": "learnstream.training.skills.pfm:fit_pfm",
    "logistic": "learnstream.training.skills.logistic:fit_logistic",
    "lstm": "learnstream.training.skills.lstm:fit_lstm",
}
NEED_SKILLS = {"bkt", "pfm"}
NEED_TORCH = {"lstm"}


def fitter(name: str) -> Callable[[Task], SkillModel]:
    """The function that fits the model of that name."""
    fit: Callable[[Task], SkillModel] = resolve_name(FITTERS[name])
    return fit
