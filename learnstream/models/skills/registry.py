"""Every kind of skill model that a bundle can hold, under its `--predictor` name."""

from learnstream.models.parameters import Parameters
from learnstream.models.skills.bkt import BKT
from learnstream.models.skills.logistic import LogisticTracer
from learnstream.models.skills.lstm import LSTMTracer
from learnstream.models.skills.pfm import PFM

SKILL_MODELS: dict[str, type[Parameters]] = {
    "bkt": BKT,
    "pfm": PFM,
    "logistic": LogisticTracer,
    "lstm": LSTMTracer,
}
