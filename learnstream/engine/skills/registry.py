"""Every kind of skill model that a bundle can hold, under its `--predictor` name."""

from learnstream.engine.parameters import Parameters
from learnstream.engine.skills.bkt import BKT
from learnstream.engine.skills.logistic import LogisticTracer
from learnstream.engine.skills.lstm import LSTMTracer
from learnstream.engine.skills.pfm import PFM

SKILL_MODELS: dict[str, type[Parameters]] = {
    "bkt": BKT,
    "pfm": PFM,
    "logistic": LogisticTracer,
    "lstm": LSTMTracer,
}
